//! Fixtures for unit tests.

use std::sync::Arc;

use codeindex_crds::{CodeIndex, Manifest, Secrets};
use codeindex_volume::{HiddenFiles, Repo, RepoNumber, Served, ServedRepo, Volume};
use jiff::Timestamp;
use serde_json::{Value, json};

/// Fills in the sources `git` and `vendor`, and empty access, where `spec` has none.
pub fn manifest(mut spec: Value) -> Manifest {
    let sources = ["git", "vendor"].map(|name| json!({"name": name, "gitea": {"url": "https://git.example"}}));
    for (field, default) in [("sources", json!(sources)), ("access", json!({}))] {
        spec.as_object_mut().unwrap().entry(field).or_insert(default);
    }
    Manifest {
        index: CodeIndex::new("acme", serde_json::from_value(spec).unwrap()),
        secrets: Secrets::inline([]),
        cell: Default::default(),
    }
}

/// Confirmed just now. Its one topic is the last part of its name.
pub fn repo(number: u32, name: &str) -> Repo {
    let (source, path) = name.split_once('/').unwrap();
    let mut repo = Repo {
        number: RepoNumber(number),
        source: source.into(),
        origin: "https://git.example".into(),
        host_id: format!("id-{number}"),
        path: path.into(),
        confirmed_at: Some(Timestamp::now()),
        ..Repo::default()
    };
    repo.facts.topics = name.rsplit('/').take(1).map(str::to_owned).collect();
    repo
}

pub fn served(names: &[&str]) -> Arc<Served> {
    let served = |(number, name): (u32, &&str)| ServedRepo {
        name: name.to_string(),
        repo: Arc::new(repo(number, name)),
        caveat: None,
    };
    Arc::new(Served::new(
        Volume::at("unused"),
        (0..).zip(names).map(served).map(Arc::new).collect(),
        HiddenFiles::default(),
    ))
}
