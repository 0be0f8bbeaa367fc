//! The `repo` argument. Everything here, suggestions included, is drawn from the caller's scope alone.

use codeindex_volume::{RepoHandle, Scope};
use itertools::Itertools;

use crate::{Error, globs};

/// How many names a message offers.
const SUGGESTIONS: usize = 5;

/// The repositories that a list of names, unique endings, clone URLs and globs selects, by name. `None` selects all.
pub fn select<'a>(scope: &'a Scope, list: Option<&str>) -> Result<Vec<RepoHandle<'a>>, Error> {
    if let Some(repo) = list.and_then(|name| scope.repo(name)) {
        return Ok(vec![repo]);
    }
    let parts = globs::split(list.unwrap_or_default())?;
    if parts.is_empty() {
        return Ok(scope.repos().collect());
    }
    let mut selected = Vec::new();
    for part in parts {
        selected.extend(if globs::has_wildcard(part) { matching(scope, part)? } else { named(scope, part)? });
    }
    selected.sort_by_key(RepoHandle::name);
    selected.dedup_by_key(|repo| repo.name());
    Ok(selected)
}

/// The one repository that `name` selects.
pub fn one<'a>(scope: &'a Scope, name: &str) -> Result<RepoHandle<'a>, Error> {
    match select(scope, Some(name))?[..] {
        [repo] => Ok(repo),
        [] => Err(missing(scope, name)),
        ref several => Err(ambiguous(name, several)),
    }
}

/// The caller's repositories whose names are most like `name`.
pub fn similar<'a>(scope: &'a Scope, name: &str) -> Vec<&'a str> {
    let wanted: String = name.trim_matches(['*', '/']).to_lowercase().chars().take(200).collect();
    let last = wanted.rsplit('/').next().unwrap_or_default();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        // Compares as many trailing parts as were typed, and then the last part alone.
        let start = name.rmatch_indices('/').nth(wanted.matches('/').count()).map_or(0, |(slash, _)| slash + 1);
        let whole = strsim::normalized_damerau_levenshtein(&wanted, &name[start..]);
        whole.max(if !last.is_empty() && name[start..].contains(last) { 0.6 } else { 0.0 })
    };
    let scored = scope.repos().map(|repo| (likeness(repo.name()), repo.name())).filter(|(score, _)| *score >= 0.6);
    scored.sorted_by(|a, b| b.0.total_cmp(&a.0)).take(SUGGESTIONS).map(|(_, name)| name).collect()
}

/// A glob of whole names, or failing that of their endings.
fn matching<'a>(scope: &'a Scope, glob: &str) -> Result<Vec<RepoHandle<'a>>, Error> {
    for candidate in [glob.to_owned(), format!("**/{glob}")] {
        let matcher = globs::compile(&candidate)?.compile_matcher();
        let found = scope.repos().filter(|repo| matcher.is_match(repo.name())).collect_vec();
        if !found.is_empty() {
            return Ok(found);
        }
    }
    Err(missing(scope, glob))
}

fn named<'a>(scope: &'a Scope, given: &str) -> Result<Vec<RepoHandle<'a>>, Error> {
    if let Some(repo) = scope.repo(given) {
        return Ok(vec![repo]);
    }
    let name = given.trim_matches('/').trim_end_matches(".git");
    let lowered = name.to_lowercase();
    let all = |keep: &dyn Fn(&RepoHandle) -> bool| scope.repos().filter(keep).collect_vec();
    let mut found = all(&|repo| ends_with_parts(repo.name(), name));
    if found.is_empty() {
        found = all(&|repo| ends_with_parts(&repo.name().to_lowercase(), &lowered));
    }
    if found.is_empty() {
        found = at_url(scope, &lowered);
    }
    match found.len() {
        1 => Ok(found),
        0 => {
            // The name of a source or an owner stands for all below it.
            let folder = format!("/{name}/");
            let below = all(&|repo| repo.name().starts_with(&folder[1..]) || repo.name().contains(&folder));
            if below.is_empty() { Err(missing(scope, given)) } else { Ok(below) }
        }
        _ => Err(ambiguous(given, &found)),
    }
}

/// Hosts put their own prefixes before a repository's path, and clone URLs may name another origin than the spec,
/// so the longest path that ends the URL wins, and the host only breaks ties.
fn at_url<'a>(scope: &'a Scope, url: &str) -> Vec<RepoHandle<'a>> {
    let host = host_of(url);
    if !url.contains(':') && !host.contains('.') {
        return Vec::new();
    }
    let path = url.replace(':', "/");
    let candidates = scope.repos().filter(|repo| ends_with_parts(&path, &repo.repo().path.to_lowercase()));
    candidates.max_set_by_key(|repo| (repo.repo().path.len(), host_of(&repo.repo().origin).eq_ignore_ascii_case(host)))
}

fn host_of(url: &str) -> &str {
    let authority = url.split_once("://").map_or(url, |(_, rest)| rest).split('/').next().unwrap_or_default();
    authority.rsplit('@').next().unwrap_or_default().split(':').next().unwrap_or_default()
}

fn ends_with_parts(path: &str, ending: &str) -> bool {
    path.strip_suffix(ending).is_some_and(|before| before.is_empty() || before.ends_with('/'))
}

fn missing(scope: &Scope, name: &str) -> Error {
    let advice = match similar(scope, name)[..] {
        [] => "list_repos shows the ones you can search.".to_owned(),
        ref names => format!("Did you mean: {}?", names.join(", ")),
    };
    Error::Invalid(format!("No repository matches `{name}`. {advice}"))
}

fn ambiguous(name: &str, found: &[RepoHandle]) -> Error {
    let names = found.iter().take(SUGGESTIONS).map(RepoHandle::name).join(", ");
    let more = if found.len() > SUGGESTIONS { ", …" } else { "" };
    Error::Invalid(format!("`{name}` matches {} repositories: {names}{more}. Give a full name.", found.len()))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use codeindex_volume::{HiddenFiles, Repo, Served, ServedRepo, Volume};

    use super::*;

    /// All but the last are visible.
    fn scope() -> Scope {
        let names = ["git/pay/api", "git/pay/ledger", "git/web/api", "hub/pay/api", "hub/zecret/apis"];
        let repos = names.map(|name| {
            let (source, path) = name.split_once('/').unwrap();
            let repo = Repo { path: path.into(), origin: format!("https://{source}.example"), ..Repo::default() };
            ServedRepo { name: name.into(), repo: Arc::new(repo), caveat: None }
        });
        let served = Served::new(Volume::at("unused"), repos.map(Arc::new).into(), HiddenFiles::default());
        Scope::new(Arc::new(served), Arc::new((0..4).collect()), Vec::new())
    }

    fn selected(list: &str) -> String {
        match select(&scope(), Some(list)) {
            Ok(repos) => repos.iter().map(RepoHandle::name).join(" "),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn resolves_the_ways_people_name_repositories() {
        for (list, expected) in [
            ("ledger", "git/pay/ledger"),
            ("Web/API", "git/web/api"),
            ("git/*/api", "git/pay/api git/web/api"),
            ("web/*, ledger, git/web/api", "git/pay/ledger git/web/api"),
            ("git/pay", "git/pay/api git/pay/ledger"),
            ("https://hub.example/pay/api.git", "hub/pay/api"),
            ("git@git.example:pay/api.git", "git/pay/api"),
            ("ssh://git@other.example:7999/scm/pay/ledger.git", "git/pay/ledger"),
            ("pay/api", "`pay/api` matches 2 repositories: git/pay/api, hub/pay/api. Give a full name."),
            ("legder", "No repository matches `legder`. Did you mean: git/pay/ledger?"),
        ] {
            assert_eq!(selected(list), expected);
        }
    }

    #[test]
    fn a_hidden_repository_is_neither_found_nor_suggested() {
        for list in ["hub/zecret/apis", "zecret", "zecret/*", "hub/zecret/api", "https://hub.example/zecret/apis"] {
            let answer = selected(list);
            assert!(answer.starts_with("No repository matches"), "{answer}");
            assert!(!answer.replace(&format!("`{list}`"), "").contains("zecret"), "{answer}");
        }
    }
}
