//! Why a repository is or is not visible, stage by stage, by the same code that decides it for a call.

use std::{fmt, net::SocketAddr, sync::Arc};

use codeindex_crds::{Access, Manifest};
use codeindex_search::Searcher;
use codeindex_volume::{Catalog, HiddenBecause, Index, Repo, Volume, VolumeError};
use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    access::{Gates, Policy},
    auth::{Caller, Claims, Principal},
    state::{Admission, Basis, Loaded, Snapshot, State, Withheld},
};

#[derive(Debug, thiserror::Error)]
pub enum ExplainError {
    #[error(transparent)]
    Volume(#[from] VolumeError),
    #[error("cannot tell who is meant: {0}")]
    Caller(String),
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
enum Stage {
    Listing,
    Filter,
    Fetch,
    Index,
    Grant,
    Host,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

type Stop = (Stage, String);

/// What [`explain`] takes, for a running server.
#[derive(Clone, Serialize, Deserialize)]
pub struct Question {
    repo: String,
    #[serde(rename = "as")]
    caller: Option<String>,
}

/// Its `Display` is the text for a terminal.
#[derive(Debug, Serialize, Deserialize)]
pub struct Explanation {
    repo: String,
    caller: Option<String>,
    passed: Vec<(Stage, String)>,
    stopped: Option<Stop>,
    /// The catalog has the repository, if only as one that is left out.
    is_known: bool,
}

impl Explanation {
    pub fn is_visible(&self) -> bool {
        self.stopped.is_none()
    }

    /// The one among those of all partitions that tells most.
    pub(crate) fn best(mut all: Vec<Self>) -> Result<Self, String> {
        let names = all.iter().filter(|it| it.is_known).map(|it| &it.repo).unique().collect_vec();
        // A whole name stands, even if it is also the ending of another.
        let is_ending =
            |name: &&&String| names.iter().all(|other| other == *name || other.ends_with(&format!("/{name}")));
        let meant = names.iter().find(is_ending).map(|name| String::clone(name));
        if meant.is_none() && !names.is_empty() {
            return Err(format!("several repositories end so: {}", names.iter().join(", ")));
        }
        all.retain(|it| meant.as_ref().is_none_or(|name| *name == it.repo));
        all.into_iter().max_by_key(|it| (it.is_known, it.passed.len())).ok_or_else(|| "no cell answers".to_owned())
    }

    pub(crate) fn is_known(&self) -> bool {
        self.is_known
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.stopped, &self.caller) {
            (Some((stage, why)), _) => writeln!(f, "{} is hidden by {stage}: {why}", self.repo),
            (None, Some(caller)) => writeln!(f, "{} is visible to {caller}", self.repo),
            (None, None) => writeln!(f, "{} is searchable; add --as to check one caller", self.repo),
        }?;
        self.passed.iter().try_for_each(|(stage, detail)| writeln!(f, "  {stage:<8} ok  {detail}"))
    }
}

/// `caller` is a token's claims as JSON, or pairs such as `sub=ann,groups=a,groups=b`, `token=ci` or
/// `serviceAccount=agents/reviewer`. Without `zoekt`, a build counts as loaded if its shards are on the volume.
pub async fn explain(
    manifest: &Manifest,
    volume: &Volume,
    zoekt: Option<SocketAddr>,
    repo: &str,
    caller: Option<&str>,
) -> Result<Explanation, ExplainError> {
    let spec = &manifest.index.spec;
    let catalog = Arc::new(Catalog::load(volume)?.unwrap_or_default());
    let mut gates = Gates::default();
    gates.follow(manifest);
    let admission = Arc::new(Admission::new(manifest, &gates));
    let loaded = match zoekt {
        Some(address) => Searcher::builds_loaded_at(address).await.unwrap_or_default(),
        None => on_disk(volume, &catalog),
    };
    let basis = Basis { catalog: catalog.clone(), admission: admission.clone(), loaded: Arc::new(loaded) };
    let snapshot = Snapshot::new(volume, basis, Timestamp::now());
    let policy = Policy::new(spec, snapshot.served.clone(), &gates, Default::default(), None);
    let name = &full_name(repo, &catalog);
    Trace { name, manifest, catalog: &catalog, admission: &admission, passed: Vec::new() }
        .explain(&policy, caller)
        .await
}

impl Question {
    pub(crate) async fn answer(&self, state: &State) -> Result<Explanation, ExplainError> {
        let State { manifest, catalog, admission, policy, .. } = state;
        let name = &full_name(&self.repo, catalog);
        Trace { name, manifest, catalog, admission, passed: Vec::new() }.explain(policy, self.caller.as_deref()).await
    }
}

struct Trace<'a> {
    name: &'a str,
    manifest: &'a Manifest,
    catalog: &'a Catalog,
    admission: &'a Admission,
    passed: Vec<(Stage, String)>,
}

impl Trace<'_> {
    async fn explain(mut self, policy: &Policy, caller: Option<&str>) -> Result<Explanation, ExplainError> {
        let access = &self.manifest.index.spec.access;
        let caller = caller.map(|text| parse_caller(text, access)).transpose().map_err(ExplainError::Caller)?;
        let stopped = self.run(policy, caller.as_ref()).await.err();
        let (source, path) = self.name.split_once('/').unwrap_or_default();
        let mut left_out = self.catalog.sources.get(source).into_iter().flat_map(|state| state.left_out.values());
        let is_known =
            left_out.any(|it| it.path == path) || self.catalog.repos.values().any(|it| it.name() == self.name);
        let caller = caller.as_ref().map(Caller::describe);
        Ok(Explanation { repo: self.name.to_owned(), caller, passed: self.passed, stopped, is_known })
    }

    async fn run(&mut self, policy: &Policy, caller: Option<&Caller>) -> Result<(), Stop> {
        let all = policy.served.repos();
        let position = all.iter().position(|served| served.name == self.name).ok_or_else(|| self.why_withheld())?;
        let repo = &all[position].repo;
        let time = |at: Option<Timestamp>| at.map(|at| format!("{at:.0}")).unwrap_or_default();
        self.passed.push((Stage::Listing, format!("confirmed at {}", time(repo.confirmed_at))));
        self.passed.push((Stage::Filter, "the source's filters select it".to_owned()));

        let published = self.catalog.repos.get(&repo.number).unwrap_or(repo);
        let fetched = match (&published.error, &published.index) {
            (Some(error), None) if published.fetched.is_none() => return Err((Stage::Fetch, error.clone())),
            (Some(error), None) => return Err((Stage::Index, error.clone())),
            (None, None) if published.checked_at.is_none() => {
                return Err((Stage::Fetch, "its turn has not come".into()));
            }
            (Some(error), Some(_)) => format!("an earlier index serves, but the last sync failed: {error}"),
            (None, _) => format!("refs checked at {}", time(published.checked_at)),
        };
        self.passed.push((Stage::Fetch, fetched));
        let index = repo.index.as_ref().ok_or_else(|| {
            let why = if repo.is_empty() { "it has no commits on a selected ref" } else { "its shards are not loaded" };
            (Stage::Index, why.to_owned())
        })?;
        let refs = index.refs.iter().map(|indexed| indexed.short_name()).join(", ");
        self.passed.push((Stage::Index, format!("{} files on {refs}", index.stats.files)));

        match caller {
            Some(caller) => self.check_caller(policy, caller, position as u32).await,
            None => self.list_grants(policy, position as u32),
        }
    }

    fn list_grants(&mut self, policy: &Policy, position: u32) -> Result<(), Stop> {
        let grants = policy.grants.giving(None, policy.served.repos(), position);
        if grants.is_empty() {
            return Err((Stage::Grant, "no sound grant selects it".to_owned()));
        }
        self.passed.push((Stage::Grant, format!("{} may give it", grant_fields(&grants))));
        Ok(())
    }

    async fn check_caller(&mut self, policy: &Policy, caller: &Caller, position: u32) -> Result<(), Stop> {
        let scope = policy.scope(caller).await.map_err(|shut_out| (Stage::Grant, shut_out.to_string()))?;
        let stop = |stage, why: String| Err((stage, [why].iter().chain(scope.notices()).join(" ")));
        let grants = policy.grants.giving(Some(caller), policy.served.repos(), position);
        if grants.is_empty() {
            return stop(Stage::Grant, format!("none of the grants to {} selects it.", caller.describe()));
        }
        self.passed.push((Stage::Grant, grant_fields(&grants)));
        if scope.repo(self.name).is_none() {
            let causes = policy.host_errors().map(|error| format!(" ({error})")).join("");
            return stop(Stage::Host, format!("the host did not confirm that this caller can read its code{causes}."));
        }
        let source = self.manifest.index.spec.source(&policy.served.repos()[position as usize].repo.source);
        let detail = match source.and_then(|source| source.permissions.as_ref()) {
            None => "the source has no permissions, so grants alone decide",
            Some(permissions) if permissions.exempt.iter().any(|who| caller.is(who)) => "the caller is exempt",
            Some(_) => "the host confirms it",
        };
        self.passed.push((Stage::Host, detail.to_owned()));
        Ok(())
    }

    fn why_withheld(&self) -> Stop {
        let known = self.catalog.repos.values().filter(|repo| repo.name() == self.name);
        let withheld = known
            .max_by_key(|repo| repo.confirmed_at)
            .and_then(|repo| self.admission.admit(self.catalog, repo, Timestamp::now()).err());
        let Some(withheld) = withheld else { return self.why_unknown() };
        let stage = match &withheld {
            Withheld::Broken(problem) if problem.field.contains(".permissions") => Stage::Host,
            Withheld::Broken(_) | Withheld::Filtered(_) | Withheld::Hidden(HiddenBecause::Deselected) => Stage::Filter,
            Withheld::Hidden(HiddenBecause::Denied | HiddenBecause::Outdated) => Stage::Fetch,
            _ => Stage::Listing,
        };
        (stage, withheld.to_string())
    }

    fn why_unknown(&self) -> Stop {
        let (source, path) = self.name.split_once('/').unwrap_or_default();
        let Some((_, selection)) = self.admission.sources().find(|(name, _)| *name == source) else {
            let sources = self.admission.sources().map(|(name, _)| name).sorted().join(", ");
            return (Stage::Listing, format!("a name is <source>/<path on the host>, and the sources are {sources}"));
        };
        let state = self.catalog.sources.get(source).cloned().unwrap_or_default();
        let by_path =
            selection.map_err(ToString::to_string).and_then(|it| it.admits_path(path).map_err(|e| e.to_string()));
        let by_facts = state.left_out.values().find(|left_out| left_out.path == path);
        match (by_path, by_facts, state.error, state.listed_at) {
            (Err(why), ..) => (Stage::Filter, why),
            (_, Some(left_out), ..) => (Stage::Filter, left_out.reason.clone()),
            (.., Some(error), _) => (Stage::Listing, format!("the last listing failed: {error}")),
            (.., None) => (Stage::Listing, "the source has not been listed yet".to_owned()),
            (.., Some(at)) => {
                let why = "either it does not exist, or the service account cannot read it";
                let likeness = |name: &String| strsim::osa_distance(&name.to_lowercase(), &self.name.to_lowercase());
                let nearest = self.catalog.repos.values().map(|repo| repo.name()).min_by_key(likeness);
                let is_near = |name: &String| likeness(name) <= 1 || self.name.strip_suffix(".git") == Some(name);
                let hint = nearest.filter(is_near).map(|name| format!(". Did you mean {name}?")).unwrap_or_default();
                (Stage::Listing, format!("the host did not list it at {at:.0}: {why}{hint}"))
            }
        }
    }
}

fn grant_fields(positions: &[usize]) -> String {
    positions.iter().map(|position| format!("spec.access.grants[{position}]")).join(", ")
}

/// Takes an ending that only one repository has, as the tools do.
fn full_name(given: &str, catalog: &Catalog) -> String {
    let names = || catalog.repos.values().map(|repo| repo.name());
    let ending = names().filter(|name| name.ends_with(&format!("/{given}"))).unique().exactly_one().ok();
    ending.filter(|_| !names().contains(given)).unwrap_or_else(|| given.to_owned())
}

pub(crate) fn on_disk(volume: &Volume, catalog: &Catalog) -> Loaded {
    let builds = catalog.repos.values().flat_map(|repo: &Arc<Repo>| repo.index.iter().flat_map(Index::builds));
    let whole_shards = builds.map(|build| {
        let is_whole = |(number, bytes): &(usize, &u64)| {
            volume.shard(build.id, *number).metadata().is_ok_and(|shard| shard.len() == **bytes)
        };
        (build.id, build.shard_bytes.iter().enumerate().filter(is_whole).count())
    });
    whole_shards.collect()
}

fn parse_caller(text: &str, access: &Access) -> Result<Caller, String> {
    let claims: Claims = if text.trim_start().starts_with('{') {
        serde_json::from_str(text).map_err(|error| format!("the claims are not JSON: {error}"))?
    } else {
        let pairs: Option<Vec<_>> = text.split(',').map(|pair| pair.trim().split_once('=')).collect();
        let grouped =
            pairs.ok_or("write JSON, or pairs such as sub=ann,groups=a,groups=b")?.into_iter().into_group_map();
        let value = |values: Vec<&str>| if let [one] = values[..] { Value::from(one) } else { Value::from(values) };
        grouped.into_iter().map(|(name, values)| (name.to_owned(), value(values))).collect()
    };
    let text = |name: &str| claims.get(name).and_then(Value::as_str);
    let named = text("issuer").or(text("iss"));
    let issuer = match named {
        Some(named) => access.issuers.iter().find(|issuer| issuer.name == named || issuer.url.as_str() == named),
        None => access.issuers.iter().exactly_one().ok(),
    };
    let subject = text("sub").unwrap_or_default();
    let of_cluster = Principal::of_service_account(subject).filter(|_| named.and(issuer).is_none());
    let principal = match (text("token"), text("serviceAccount"), of_cluster, issuer) {
        (Some(name), ..) if access.tokens.iter().any(|token| token.name == name) => Principal::Token(name.to_owned()),
        (Some(name), ..) => {
            let tokens = access.tokens.iter().map(|token| &token.name).join(", ");
            return Err(format!("access.tokens has no {name:?}, only [{tokens}]"));
        }
        (_, Some(name), ..) => Principal::ServiceAccount(name.to_owned()),
        (.., Some(account), _) => account,
        (.., Some(issuer)) => Principal::User { issuer: issuer.name.clone(), subject: subject.to_owned() },
        (.., None) => {
            let issuers = access.issuers.iter().map(|issuer| &issuer.name).join(", ");
            return Err(format!("give token=NAME, serviceAccount=NAMESPACE/NAME, or iss= with one of [{issuers}]"));
        }
    };
    Ok(Caller::new(principal, claims))
}
