//! A Zoekt that somebody else fills. Its list stands in for the catalog, and its shards for the mirrors.

use std::sync::Arc;

use codeindex_volume::{
    Build, BuildId, Facts, Index, IndexStats, IndexedRef, Repo, RepoHandle, RepoNumber, Scope, Served, ServedRepo,
    Volume,
};
use codeindex_zoekt::{Address, Client, ListedRepo, query::Query};
use jiff::Timestamp;

use super::{
    Searcher,
    found::File,
    narrow::listing,
    selection::{Filters, Selection},
};
use crate::{
    Error,
    files::{Content, Outliner},
    paths, repos,
};

/// What Zoekt held when it was asked.
pub struct ForeignIndex {
    pub scope: Scope,
    pub searcher: Searcher,
    without_symbols: Vec<String>,
}

impl ForeignIndex {
    pub async fn list(address: Address, outliner: Outliner) -> Result<Self, codeindex_zoekt::Error> {
        let (zoekt, listed) = Client::connect(address).adopt().await?;
        let without_symbols = listed.iter().filter(|repo| !repo.has_symbols).map(|repo| repo.name.clone()).collect();
        let repos: Vec<_> = listed.into_iter().map(served).map(Arc::new).collect();
        let all = Arc::new((0..repos.len() as u32).collect());
        let served = Served::new(Volume::at("/nonexistent"), repos, Default::default());
        let scope = Scope::new(Arc::new(served), all, Vec::new());
        Ok(Self { scope, searcher: Searcher::over(zoekt, outliner), without_symbols })
    }

    /// For a search of symbols in the repositories that `repo` selects.
    pub fn notice_of_missing_symbols(&self, repo: Option<&str>) -> Option<String> {
        let selected = repos::select(&self.scope, repo).ok()?;
        let names = selected.iter().map(RepoHandle::name);
        let lacking: Vec<_> =
            names.filter(|name| self.without_symbols.binary_search_by(|it| (**it).cmp(name)).is_ok()).collect();
        listing("Indexed without symbols, so use search_code for its definitions", &lacking)
    }
}

fn served(listed: ListedRepo) -> ServedRepo {
    let as_ref = |(position, (name, commit)): (usize, (String, String))| {
        let commit = if commit.is_empty() { "unknown".to_owned() } else { commit };
        IndexedRef { name, commit, is_default: position == 0 }
    };
    let refs: Vec<_> = listed.branches.into_iter().enumerate().map(as_ref).collect();
    let index = Index {
        base: Build { id: BuildId(listed.id), shard_bytes: Vec::new(), documents: listed.files, refs: refs.clone() },
        refs,
        overlay: None,
        settings: String::new(),
        indexed_at: Timestamp::from_second(listed.indexed_at).unwrap_or_default(),
        stats: IndexStats { files: listed.files, text_bytes: listed.text_bytes, ..IndexStats::default() },
    };
    let is_set = |key: &str| listed.settings.get(key).is_some_and(|value| value == "1");
    let facts = Facts {
        fork: is_set("fork"),
        archived: is_set("archived"),
        visibility: if is_set("public") { "public" } else { "private" }.to_owned(),
        web_url: Some(listed.url).filter(|url| !url.is_empty()),
        ..Facts::default()
    };
    let repo = Repo { number: RepoNumber(listed.id), facts, index: Some(index), ..Repo::default() };
    ServedRepo { name: listed.name, repo: Arc::new(repo), caveat: None }
}

impl Searcher {
    /// A file as the index holds it.
    pub async fn read_indexed<'a>(
        &self,
        scope: &'a Scope,
        repo: RepoHandle<'a>,
        git_ref: Option<&str>,
        path: &str,
    ) -> Result<(File<'a>, Content), Error> {
        let (path, filters) =
            (paths::normalized(path), Filters { repo: Some(repo.name()), git_ref, ..Filters::default() });
        let selection = Selection::new(self, scope, &filters, false).await?;
        let hit = self.whole(&selection, &Query::Paths(vec![path.to_owned()])).await?.hits.pop();
        let advice = "search_code with `file:` finds files by name";
        let hit = hit.ok_or_else(|| Error::Invalid(format!("{} has no file `{path}`; {advice}.", repo.name())))?;
        match hit.matched.content.strip_prefix(b"NOT-INDEXED: ").filter(|reason| !reason.contains(&b'\n')) {
            Some(reason) => Err(Error::Invalid(format!(
                "The index lacks the text of `{path}`: {}.",
                String::from_utf8_lossy(reason)
            ))),
            None => Ok((hit.file, Content::of_file(hit.matched.content.into()))),
        }
    }
}
