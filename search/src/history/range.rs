//! The `ref`, `base` and `since` arguments: which part of history is meant.

use codeindex_volume::mirror::{Baseline, Commit, Mirror, MirrorError, Since};
use jiff::Timestamp;

use crate::Error;

#[derive(Debug, PartialEq)]
pub struct Range {
    /// `None` is the default branch.
    pub(super) tip: Option<String>,
    pub(super) start: Option<Since>,
    /// Whether the start was given as `since`, and so might have been meant as a time.
    is_since: bool,
    /// Whether to compare from where the tip left the start's line, as `base...tip` does.
    from_fork: bool,
}

/// Two commits to compare.
#[derive(Debug)]
pub struct Comparison {
    /// `None` if every file is new.
    pub old: Option<Commit>,
    pub new: Commit,
    /// Whether this is one commit's own change.
    pub is_one_commit: bool,
    /// Whether `old` is newer than was asked, because the mirror is shallow.
    pub is_cut: bool,
}

impl Range {
    /// `reference` may also be `base..tip` or `base...tip`.
    pub fn new(reference: Option<&str>, base: Option<&str>, since: Option<&str>) -> Result<Self, Error> {
        let or_head = |name: &str| if name.is_empty() { "HEAD".to_owned() } else { name.to_owned() };
        let (left, tip, from_fork) = match reference.and_then(|text| text.split_once("..")) {
            Some((left, right)) => (Some(left), Some(right.trim_start_matches('.')), right.starts_with('.')),
            None => (None, reference, false),
        };
        let revisions = left.into_iter().chain(base).map(|name| Since::Revision(or_head(name)));
        let mut starts = revisions.chain(since.map(|text| Since::parse(text, Timestamp::now())));
        match (starts.next(), starts.next()) {
            (start, None) => Ok(Self { tip: tip.map(or_head), start, is_since: since.is_some(), from_fork }),
            _ => Err(Error::Invalid("Give only one of `base`, `since` and a range in `ref`.".into())),
        }
    }

    pub(super) fn baseline(&self, mirror: &Mirror, tip: &Commit, start: &Since) -> Result<Baseline, MirrorError> {
        match start {
            Since::Revision(name) if !self.is_since => {
                Ok(Baseline { commit: Some(mirror.resolve(Some(name))?), is_cut: false })
            }
            _ => mirror.baseline(tip, start),
        }
    }

    /// Without a start, the tip is compared with its first parent.
    pub fn comparison(&self, mirror: &Mirror) -> Result<Comparison, Error> {
        let new = mirror.resolve(self.tip.as_deref())?;
        let Some(start) = &self.start else {
            if new.is_cut() {
                return Err(MirrorError::BeyondMirror(format!("{}^", new.id().to_hex_with_len(10))).into());
            }
            return Ok(Comparison { old: mirror.first_parent(&new)?, new, is_one_commit: true, is_cut: false });
        };
        let baseline = self.baseline(mirror, &new, start)?;
        let old = match baseline.commit {
            Some(base) if self.from_fork => Some(mirror.merge_base(&base, &new)?.ok_or_else(|| {
                Error::Invalid("The two share no mirrored commit. Compare them directly with two dots.".into())
            })?),
            commit => commit,
        };
        Ok(Comparison { old, new, is_one_commit: false, is_cut: baseline.is_cut })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_in_ref_is_a_base_and_a_tip() {
        let range = |reference, base| Range::new(Some(reference), base, None);
        assert_eq!(range("v1..main", None).unwrap(), range("main", Some("v1")).unwrap());
        assert_eq!(range("v1..", None).unwrap(), range("HEAD", Some("v1")).unwrap());
        assert_eq!(range("v1...main", None).unwrap(), Range { from_fork: true, ..range("v1..main", None).unwrap() });
        assert!(range("v1..main", Some("v2")).is_err());
    }
}
