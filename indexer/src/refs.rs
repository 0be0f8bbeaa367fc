//! Which of a host's refs are fetched, and which of those are indexed. No I/O.

use std::cmp::Reverse;

use aws_lc_rs::digest::{Context, SHA256};
use codeindex_crds::Selection;
use codeindex_hosts::{Advertised, is_object_id};
use codeindex_volume::{Index, IndexedRef};

pub const BRANCHES: &str = "refs/heads/";

/// A selected ref, as the host advertises it.
#[derive(Clone, Debug, PartialEq)]
pub struct Tip {
    pub name: String,
    /// A commit, or a tag object.
    pub object: String,
    pub is_default: bool,
}

/// The default branch first, then the others by name.
pub fn select(advertised: Advertised, selection: &Selection) -> Vec<Tip> {
    let Advertised { head, refs } = advertised;
    // Some servers tell only where HEAD points, not the branch that it names.
    let head = head.unwrap_or_else(|| "HEAD".to_owned());
    let mut tips: Vec<_> = refs
        .into_iter()
        // A host lists only the refs that were asked for, so the default branch may be there only as HEAD.
        .map(|(name, object)| (if name == "HEAD" { head.clone() } else { name }, object))
        .map(|(name, object)| Tip { is_default: name == head, name, object })
        .filter(|tip| (tip.is_default || selection.admits_ref(&tip.name)) && is_object_id(&tip.object))
        .collect();
    tips.sort_by(|a, b| (!a.is_default, &a.name).cmp(&(!b.is_default, &b.name)));
    tips.dedup_by(|a, b| a.name == b.name);
    tips
}

/// The branch to take for the default where `HEAD` names none that exists, as after a first push to a bare repository.
pub fn likeliest_default(advertised: &Advertised) -> Option<String> {
    let branches = advertised.refs.iter().filter_map(|(name, _)| Some((name.strip_prefix(BRANCHES)?, name)));
    branches.min_by_key(|(short, _)| (!matches!(*short, "main" | "master"), *short)).map(|(_, name)| name.clone())
}

/// Equal exactly when there is nothing new to fetch.
pub fn fingerprint(tips: &[Tip], depth: Option<u32>) -> String {
    let mut hash = Context::new(&SHA256);
    hash.update(&depth.unwrap_or(0).to_be_bytes());
    for tip in tips {
        hash.update(format!("{} {} {}\n", tip.is_default, tip.object, tip.name).as_bytes());
    }
    hex::encode(&hash.finish().as_ref()[..16])
}

/// Of refs with their commit times: the default branch and the newest others that fit, and how many do not.
pub fn newest(mut refs: Vec<(IndexedRef, i64)>) -> (Vec<IndexedRef>, u32) {
    refs.sort_by_key(|(indexed, time)| (!indexed.is_default, Reverse(*time)));
    let left_out = refs.len().saturating_sub(Index::MAX_REFS) as u32;
    let mut kept: Vec<_> = refs.into_iter().take(Index::MAX_REFS).map(|(indexed, _)| indexed).collect();
    // An order that pushes do not disturb lets an overlay reuse its base.
    kept.sort_by(|a, b| (!a.is_default, &a.name).cmp(&(!b.is_default, &b.name)));
    (kept, left_out)
}

/// Reads the output of `git ls-remote --symref`.
pub fn parse_ls_remote(output: &str) -> Advertised {
    let mut advertised = Advertised { head: None, refs: Vec::new() };
    for (value, name) in output.lines().filter_map(|line| line.split_once('\t')) {
        match value.strip_prefix("ref: ") {
            Some(target) if name == "HEAD" => advertised.head = Some(target.to_owned()),
            None if !name.ends_with("^{}") => advertised.refs.push((name.to_owned(), value.to_owned())),
            _ => {}
        }
    }
    advertised
}

#[cfg(test)]
mod tests {
    use codeindex_crds::Source;

    use super::*;

    #[test]
    fn the_default_branch_leads_and_only_selected_refs_follow() {
        let id = "a".repeat(40);
        let output = format!(
            "ref: refs/heads/trunk\tHEAD\n{id}\tHEAD\n{id}\trefs/heads/other\n{id}\trefs/heads/trunk\n\
             {id}\trefs/tags/v1\n{id}\trefs/tags/v1^{{}}\n../../x\trefs/tags/v2\n"
        );
        let selection = Selection::new(&Source { tags: vec!["v*".into()], ..Source::default() }).unwrap();
        let tips = select(parse_ls_remote(&output), &selection);
        let found: Vec<_> = tips.iter().map(|tip| (tip.name.as_str(), tip.is_default)).collect();
        assert_eq!(found, [("refs/heads/trunk", true), ("refs/tags/v1", false)]);
    }

    #[test]
    fn an_old_default_branch_outlasts_newer_refs() {
        let dated = |time: i64| {
            (IndexedRef { name: format!("refs/heads/{time:03}"), commit: String::new(), is_default: time == 0 }, time)
        };
        let (kept, left_out) = newest((0..70).map(dated).collect());
        assert_eq!((kept.len(), left_out), (64, 6));
        assert_eq!([&kept[0].name, &kept[1].name], ["refs/heads/000", "refs/heads/007"]);
    }
}
