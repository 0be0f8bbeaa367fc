//! Shards that another indexer wrote often have no ids, and call their default branch anything. Queries and results
//! are translated at the wire, so that the rest of the code can treat them as our own.

use std::collections::{BTreeMap, HashMap};

use roaring::RoaringBitmap;

use crate::wire::{FileMatch, Q, RepoListEntry};

const DEFAULT_BRANCH: &str = "HEAD";

/// A repository of a foreign index.
#[derive(Clone, Debug)]
pub struct ListedRepo {
    /// Ours, from 1.
    pub id: u32,
    pub name: String,
    pub url: String,
    /// Names and commits, the default first. Never empty.
    pub branches: Vec<(String, String)>,
    pub has_symbols: bool,
    pub files: u32,
    pub text_bytes: u64,
    /// In seconds of Unix time.
    pub indexed_at: i64,
    /// Such as `fork`, `archived` and `public`.
    pub settings: HashMap<String, String>,
}

/// By name, and so by id: each repository, with its default branch if it has branches at all.
#[derive(Debug)]
pub(crate) struct Names(Vec<(String, Option<String>)>);

impl Names {
    pub fn of(entries: Vec<RepoListEntry>) -> (Self, Vec<ListedRepo>) {
        let by_name: BTreeMap<_, _> = entries.into_iter().map(|entry| (entry.repository.name.clone(), entry)).collect();
        let each = (1..).zip(by_name).map(|(id, (name, RepoListEntry { repository, metadata, stats }))| {
            let mut branches: Vec<_> = repository.branches.into_iter().map(|it| (it.name, it.version)).collect();
            let known_as = (name.clone(), branches.first().map(|(branch, _)| branch.clone()));
            branches.extend(branches.is_empty().then(|| (DEFAULT_BRANCH.to_owned(), String::new())));
            let listed = ListedRepo {
                id,
                name,
                url: repository.url,
                branches,
                has_symbols: repository.has_symbols,
                files: stats.documents,
                text_bytes: stats.content_bytes,
                indexed_at: metadata.index_time.seconds as i64,
                settings: repository.raw_config,
            };
            (known_as, listed)
        });
        let (names, listed) = each.unzip();
        (Self(names), listed)
    }

    fn each<'a>(&'a self, ids: &'a RoaringBitmap) -> impl Iterator<Item = &'a (String, Option<String>)> {
        ids.iter().filter_map(|id| self.0.get((id as usize).checked_sub(1)?))
    }

    pub fn repos(&self, ids: &RoaringBitmap) -> Q {
        Q::named(self.each(ids).map(|(name, _)| name.as_str()), None)
    }

    pub fn branches(&self, branches: &[(String, RoaringBitmap)]) -> Q {
        let mut by_branch = BTreeMap::<_, Vec<_>>::new();
        for (branch, ids) in branches {
            for (name, default) in self.each(ids) {
                let theirs = if branch == DEFAULT_BRANCH { default.as_deref() } else { Some(branch.as_str()) };
                by_branch.entry(theirs).or_default().push(name.as_str());
            }
        }
        Q::any(by_branch.into_iter().map(|(branch, names)| Q::named(names.into_iter(), branch)).collect())
    }

    /// A repository that came after the list gets id 0, which nothing has.
    pub fn translate(&self, file: &mut FileMatch) {
        let position = self.0.binary_search_by(|(name, _)| name.as_bytes().cmp(&file.repository)).ok();
        file.repo_id = position.map_or(0, |position| position as u32 + 1);
        let default = position.and_then(|position| self.0[position].1.as_ref());
        if default.is_none_or(|default| file.branches.contains(default)) {
            file.branches.push(DEFAULT_BRANCH.to_owned());
        }
    }
}
