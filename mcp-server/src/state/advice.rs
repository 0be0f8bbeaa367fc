//! What the catalog shows that works, but that an operator would want to know.

use std::collections::BTreeSet;

use codeindex_crds::{CodeIndexSpec, Problem, Report, Source, Span};
use codeindex_volume::{Catalog, Index, Repo};

use crate::access::reaches;

/// Nothing until a pass has run for this spec, since what an earlier one found may no longer hold.
pub fn advice<'a>(spec: &CodeIndexSpec, catalog: &Catalog, crowded: impl Iterator<Item = &'a Repo>) -> Vec<Problem> {
    let Some(pass) = catalog.pass.as_ref().filter(|pass| pass.fingerprint == spec.sync_fingerprint()) else {
        return Vec::new();
    };
    let lag = pass.lag_seconds.filter(|lag| *lag > 0).map(Span::from_secs).map(|lag| {
        Problem::new("spec.interval", format!("the request budget leaves some repositories unchecked for {lag}"))
    });
    let of_sources = spec.sources.iter().filter_map(|source| {
        let throttled = catalog.sources.get(&source.name).map(|state| state.throttled_seconds);
        throttled
            .filter(|seconds| *seconds > 0)
            .map(Span::from_secs)
            .map(|wait| Problem::new(&source.name, format!("the host's rate limit made the last sync wait {wait}")))
    });
    let crowded = crowded.map(|repo| {
        let (limit, rest) = (Index::MAX_REFS, repo.refs_left_out);
        Problem::new(repo.name(), format!("only {limit} refs can be indexed, which leaves out the {rest} oldest"))
    });
    let shut_out = tokens_without_account(spec);
    lag.into_iter().chain(shut_out).chain(of_sources).chain(crowded).take(Report::MAX_LISTED).collect()
}

/// Only an issuer's users have accounts on a host, so `permissions` takes from other callers what a grant gives them.
fn tokens_without_account(spec: &CodeIndexSpec) -> impl Iterator<Item = Problem> {
    let grants = spec.access.grants.iter().enumerate().filter(|(_, grant)| grant.to.issuer.is_none());
    grants.filter_map(|(position, grant)| {
        let source = spec.sources.iter().find(|source| {
            source.permissions.as_ref().is_some_and(|permissions| !permissions.exempt.contains(&grant.to))
                && grant.repos.iter().any(|glob| reaches(glob, &source.name))
        })?;
        let message = format!("it gives nothing of source {} until permissions.exempt names its caller", source.name);
        Some(Problem::new(format!("spec.access.grants[{position}]"), message))
    })
}

/// The sources and owners of which this cell has no repository.
pub fn unmatched_owners(spec: &CodeIndexSpec, catalog: &Catalog) -> Vec<Problem> {
    let of_sources = spec.sources.iter().enumerate().flat_map(|(position, source)| {
        idle_owners(source, catalog).into_iter().map(move |owner| {
            let message = format!("the service account can read no repository of {:?}", source.owners[owner]);
            Problem::new(format!("spec.sources[{position}].owners[{owner}]"), message)
        })
    });
    let empty = spec.sources.iter().enumerate().filter(|(_, source)| lists_nothing(source, catalog));
    let empty = empty.map(|(position, source)| {
        let why = if source.secret_ref.is_none() { "; without secretRef, only public ones are listed" } else { "" };
        Problem::new(format!("spec.sources[{position}]"), format!("the host lists no repository{why}"))
    });
    empty.chain(of_sources).collect()
}

/// With `owners`, each of those is named instead.
fn lists_nothing(source: &Source, catalog: &Catalog) -> bool {
    let state = catalog.sources.get(&source.name).filter(|_| source.owners.is_empty() && source.folders.is_none());
    state.is_some_and(|state| state.error.is_none() && state.listed_at.is_some() && state.left_out.is_empty())
        && source.include.is_empty()
        && source.exclude.is_empty()
        && !catalog.repos.values().any(|repo| repo.source == source.name && repo.hidden.is_none())
}

/// The positions of the owners under which the last listing, if it succeeded, had nothing.
fn idle_owners(source: &Source, catalog: &Catalog) -> Vec<usize> {
    let listed = catalog.sources.get(&source.name).filter(|state| state.error.is_none() && !source.owners.is_empty());
    let Some(state) = listed else { return Vec::new() };
    let mirrored = catalog.repos.values().filter(|repo| repo.source == source.name && repo.hidden.is_none());
    let as_folder = |path: &str| format!("{}/", path.trim_matches('/').to_ascii_lowercase());
    let paths = mirrored.map(|repo| &repo.path).chain(state.left_out.values().map(|repo| &repo.path));
    let paths: BTreeSet<_> = paths.map(|path| as_folder(path)).collect();
    let is_idle = |owner: String| paths.range(owner.clone()..).next().is_none_or(|path| !path.starts_with(&owner));
    (0..source.owners.len()).filter(|position| is_idle(as_folder(&source.owners[*position]))).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use codeindex_volume::{Pass, SourceState};
    use jiff::Timestamp;
    use serde_json::json;

    use super::*;
    use crate::testing::{manifest, repo};

    #[test]
    fn a_source_that_lists_nothing_and_a_token_that_permissions_shut_out_are_named() {
        let permissions =
            json!({"secretRef": {"name": "admin"}, "identity": {"issuer": "sso"}, "exempt": [{"token": "ci"}]});
        let grants = ["ci", "bot"].map(|token| json!({"to": {"token": token}, "repos": ["**"]}));
        let sources = json!([{"name": "git", "github": {}, "permissions": permissions}]);
        let spec = manifest(json!({"sources": sources, "access": {"grants": grants}})).index.spec;
        let mut catalog = Catalog::default();
        catalog.sources.insert("git".into(), SourceState { listed_at: Some(Timestamp::now()), ..Default::default() });
        assert!(unmatched_owners(&spec, &catalog)[0].message.contains("without secretRef"));
        let fields: Vec<_> = tokens_without_account(&spec).map(|problem| problem.field).collect();
        assert_eq!(fields, ["spec.access.grants[1]"]);
    }

    #[test]
    fn lag_throttling_idle_owners_and_surplus_refs_are_named() {
        let source = json!({"name": "git", "github": {}, "owners": ["PAY", "pa"]});
        let spec = manifest(json!({"sources": [source]})).index.spec;
        let mut catalog = Catalog::default();
        let crowded = Repo { refs_left_out: 2, ..repo(1, "git/pay/api") };
        catalog.repos.insert(crowded.number, Arc::new(crowded.clone()));
        catalog.sources.insert("git".into(), SourceState { throttled_seconds: 90, ..SourceState::default() });
        assert_eq!(advice(&spec, &catalog, [&crowded].into_iter()), []);

        let (fingerprint, finished_at) = (spec.sync_fingerprint(), Timestamp::now());
        catalog.pass = Some(Pass { fingerprint, held: [1].into(), finished_at, lag_seconds: Some(600) });
        let fields: Vec<_> = [advice(&spec, &catalog, [&crowded].into_iter()), unmatched_owners(&spec, &catalog)]
            .concat()
            .into_iter()
            .map(|problem| problem.field)
            .collect();
        assert_eq!(fields, ["spec.interval", "git", "git/pay/api", "spec.sources[0].owners[1]"]);
    }
}
