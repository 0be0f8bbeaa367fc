//! Lists files as a tree or by glob.

use std::ops::ControlFlow;

use codeindex_volume::mirror::{Commit, Entry, EntryKind, Mirror};

use super::behind_link;
use crate::{Error, PathFilter, paths};

/// Without a depth, a tree is opened as far as it stays within this many entries.
const COMFORTABLE_ENTRIES: usize = 100;

/// Bounds the memory of a listing.
const MAX_ENTRIES: usize = 200_000;

#[derive(Debug, Default)]
pub struct Listing {
    /// By path. A folder stands here only if it was not opened.
    pub entries: Vec<(String, EntryKind)>,
    /// Whether it stopped at its limit of entries.
    pub is_cut: bool,
    /// Whether `path` matched nothing from the root, and was tried at any depth.
    pub is_widened: bool,
}

/// If `path` is a folder, what it holds down to `depth` levels. Otherwise the files that it selects.
pub fn list(mirror: &Mirror, commit: &Commit, path: &str, depth: Option<usize>) -> Result<Listing, Error> {
    let plain = paths::normalized(path);
    match mirror.entry(commit, plain)? {
        Some(entry) if entry.kind() == EntryKind::Folder => return tree(mirror, plain, entry, depth),
        Some(entry) => return Ok(Listing { entries: vec![(plain.to_owned(), entry.kind())], ..Listing::default() }),
        None => behind_link(mirror, commit, plain)?.map_or(Ok(()), Err)?,
    }
    let filter = PathFilter::new(Some(path), None)?;
    let listing = matching(mirror, commit, &filter, depth)?;
    match filter.at_any_depth().filter(|_| listing.entries.is_empty()) {
        Some(wider) => Ok(Listing { is_widened: true, ..matching(mirror, commit, &wider, depth)? }),
        None => Ok(listing),
    }
}

fn tree(mirror: &Mirror, path: &str, folder: Entry, depth: Option<usize>) -> Result<Listing, Error> {
    let most = if depth.is_some() { MAX_ENTRIES } else { COMFORTABLE_ENTRIES };
    let mut entries = mirror.children(path, folder)?;
    let mut is_cut = false;
    for _ in 1..depth.unwrap_or(usize::MAX) {
        if entries.iter().all(|(_, entry)| entry.kind() != EntryKind::Folder) {
            break;
        }
        let Some(deeper) = opened(mirror, &entries, most)? else {
            is_cut = depth.is_some();
            break;
        };
        entries = deeper;
    }
    let entries = entries.into_iter().map(|(path, entry)| (path, entry.kind())).collect();
    Ok(Listing { entries, is_cut, is_widened: false })
}

/// `entries` with each folder replaced by what it holds, unless that makes more than `most`.
fn opened(mirror: &Mirror, entries: &[(String, Entry)], most: usize) -> Result<Option<Vec<(String, Entry)>>, Error> {
    let mut deeper = Vec::new();
    for (path, entry) in entries {
        match entry.kind() {
            EntryKind::Folder => deeper.extend(mirror.children(path, *entry)?),
            _ => deeper.push((path.clone(), *entry)),
        }
        if deeper.len() > most {
            return Ok(None);
        }
    }
    Ok(Some(deeper))
}

/// Here `depth` counts from the root.
fn matching(mirror: &Mirror, commit: &Commit, filter: &PathFilter, depth: Option<usize>) -> Result<Listing, Error> {
    let mut entries = Vec::new();
    let is_cut = mirror.each_change(None, commit, filter, &mut |change| {
        if depth.is_none_or(|depth| change.path.matches('/').count() < depth) {
            entries.extend(change.new.map(|entry| (change.path, entry.kind())));
        }
        if entries.len() < MAX_ENTRIES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    Ok(Listing { entries, is_cut, is_widened: false })
}
