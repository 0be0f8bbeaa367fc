//! The search pod's side: it follows its CodeIndex, reports through its cell's ConfigMap, and asks for the keys that
//! sign service-account tokens.

use std::{path::PathBuf, pin::pin, sync::Arc, time::Duration};

use codeindex_crds::{Cell, CodeIndex, Manifest, Place, Report, Secrets};
use futures::{Stream, StreamExt};
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use crate::{Error, children::Kind, observe};

/// Short and constant: while a watch is down, an edit that narrows access does not arrive.
const RETRY: Duration = Duration::from_secs(1);
/// A connection that died silently is noticed when the watch is due for renewal.
const WATCH_SECONDS: u32 = 30;
/// A quiet watch cannot be told from one that is cut off, so the index is also asked for this often.
const HEARTBEAT: Duration = Duration::from_mins(1);
/// Outlasts an upgrade of the control plane. An issuer's keys are kept for as long.
const LONGEST_SILENCE: Duration = Duration::from_hours(1);
/// The least time between two reports, and between two that differ only in their numbers.
const URGENT_PAUSE: Duration = Duration::from_millis(50);
const ROUTINE_PAUSE: Duration = Duration::from_secs(1);
/// A report that lists its holdings is large, and so is written more rarely.
const BYTES_PER_PAUSE: usize = 20_000;

/// On the ConfigMap of reports: the part that outlives its pod, and tells the next one if the volume is an old copy.
const LISTED_AT: &str = "codeindex.dev/listed-at";

/// A connection to the API server, with the rights of the pod's service account.
#[derive(Clone)]
pub struct Cluster {
    client: Client,
    namespace: String,
}

/// What service-account tokens are verified against.
#[derive(Clone, Debug)]
pub struct TokenKeys {
    /// Their `iss`.
    pub issuer: String,
    pub jwks: Value,
}

impl Cluster {
    pub async fn connect(namespace: &str) -> Result<Self, Error> {
        Ok(Self { client: Client::try_default().await.map_err(Error::Connect)?, namespace: namespace.to_owned() })
    }

    /// The CodeIndex as it is now, and then every edit of its spec and of its topology. Waits for the API server, and
    /// for the operator to record the cell, if it has to.
    pub async fn follow(
        &self,
        name: &str,
        place: Place,
        secrets: PathBuf,
    ) -> Result<watch::Receiver<Arc<Manifest>>, Error> {
        let unusable = |problem: String| Error::UnusableIndex { name: name.to_owned(), problem };
        let mut versions = versions(observe::indexes(&self.client, &self.namespace), name).boxed();
        let (first, cell) = loop {
            let version = versions.next().await.flatten().ok_or_else(|| unusable("does not exist".to_owned()))?;
            match recorded_cell(&version, place) {
                Some(cell) => break (version, cell),
                None => tracing::info!("waiting for the status to list cell {place}"),
            }
        };
        let index = observe::decode(&first).map_err(|problem| unusable(format!("is invalid: {problem}")))?;
        let (sender, receiver) = watch::channel(Arc::new(Manifest { index, secrets: Secrets::Mounted(secrets), cell }));
        tokio::spawn(async move {
            while let Some(version) = versions.next().await {
                let served = Arc::clone(&sender.borrow());
                let index = successor(&served.index, version.as_ref());
                let ours = version.filter(|object| object.uid() == served.index.uid());
                let cell = ours.and_then(|object| recorded_cell(&object, place)).filter(|cell| *cell != served.cell);
                if index.is_some() || cell.is_some() {
                    sender.send_replace(Arc::new(Manifest {
                        index: index.unwrap_or_else(|| served.index.clone()),
                        secrets: served.secrets.clone(),
                        cell: cell.unwrap_or_else(|| served.cell.clone()),
                    }));
                }
            }
        });
        Ok(receiver)
    }

    /// Returns once the CodeIndex has been unreadable for so long that its grants must not be honoured any more.
    pub async fn cut_off(&self, name: &str) {
        let api = observe::indexes(&self.client, &self.namespace);
        long_silence(async || api.get_metadata_opt(name).await.is_ok()).await;
    }

    /// What is left of the reports of earlier pods. Waits for the API server if it has to.
    pub async fn earlier_report(&self, config_map: &str) -> Report {
        let stored = versions(Kind::ConfigMap.api(&self.client, &self.namespace), config_map).boxed().next().await;
        let listed_at = stored.flatten().and_then(|it| serde_json::from_str(it.annotations().get(LISTED_AT)?).ok());
        Report { listed_at: listed_at.unwrap_or_default(), ..Report::default() }
    }

    /// Keeps the key `pod` of `config_map` equal to the latest report, until the sender is dropped. Each pod has its
    /// own key, so that the two of a rollout do not overwrite each other.
    pub async fn publish(self, config_map: String, pod: String, mut reports: watch::Receiver<Report>) {
        let api = Kind::ConfigMap.api(&self.client, &self.namespace);
        // Watching it brings the report back if the ConfigMap is edited or made anew.
        let mut versions = pin!(versions(api.clone(), &config_map));
        let mut stored = None;
        loop {
            let report = reports.borrow_and_update().clone();
            let text = json!(report).to_string();
            let pause = ROUTINE_PAUSE * (1 + (text.len() / BYTES_PER_PAUSE) as u32);
            let wanted = Value::from(text);
            if stored.as_ref().is_some_and(|stored| *stored != wanted) {
                let listed_at = json!(report.listed_at).to_string();
                let patch =
                    Patch::Merge(json!({"metadata": {"annotations": {LISTED_AT: listed_at}}, "data": {&pod: wanted}}));
                match api.patch_metadata(&config_map, &PatchParams::default(), &patch).await {
                    Ok(_) => stored = Some(wanted),
                    Err(cause) => tracing::warn!("{}", Error::during("write the report")(cause)),
                }
                sleep(URGENT_PAUSE).await;
                let urgent = reports.wait_for(|newer| is_urgent(&report, newer));
                if timeout(pause, urgent).await.is_ok_and(|waited| waited.is_err()) {
                    return;
                }
                continue;
            }
            tokio::select! {
                changed = reports.changed() => if changed.is_err() { return },
                Some(version) = versions.next() => stored = version.map(|object| object.data["data"][&pod].clone()),
            }
        }
    }

    /// Asks the API server itself: the issuer's URL need not be reachable from a pod.
    pub async fn token_keys(&self) -> Result<TokenKeys, Error> {
        #[derive(Deserialize)]
        struct Discovery {
            issuer: String,
        }
        let (Discovery { issuer }, jwks) =
            tokio::try_join!(self.get("/.well-known/openid-configuration"), self.get("/openid/v1/jwks"))?;
        Ok(TokenKeys { issuer, jwks })
    }

    async fn get<T: serde::de::DeserializeOwned>(&self, path: &'static str) -> Result<T, Error> {
        let mut request = http::Request::new(Vec::new());
        *request.uri_mut() = http::Uri::from_static(path);
        self.client.request(request).await.map_err(Error::during(format!("read {path}")))
    }
}

async fn long_silence(answers: impl AsyncFn() -> bool) {
    let mut heard_at = Instant::now();
    while heard_at.elapsed() < LONGEST_SILENCE {
        sleep(HEARTBEAT).await;
        if timeout(HEARTBEAT, answers()).await == Ok(true) {
            heard_at = Instant::now();
        }
    }
}

/// Each version of one object, or `None` while there is none. It never ends.
fn versions(api: Api<DynamicObject>, name: &str) -> impl Stream<Item = Option<DynamicObject>> + use<> {
    let config = watcher::Config::default().fields(&format!("metadata.name={name}")).timeout(WATCH_SECONDS);
    let events = watcher::watcher(api, config).modify(|object| object.metadata.managed_fields = None);
    let mut listed = None;
    events.filter_map(move |event| {
        let version = event.map(|event| match event {
            Event::Init => listed.take().and(None),
            Event::InitApply(object) => listed.replace(object).and(None),
            Event::InitDone => Some(listed.take()),
            Event::Apply(object) => Some(Some(object)),
            Event::Delete(_) => Some(None),
        });
        async move {
            if let Err(error) = &version {
                tracing::warn!("cannot watch the API server: {error}");
                sleep(RETRY).await;
            }
            version.ok().flatten()
        }
    })
}

fn recorded_cell(index: &DynamicObject, place: Place) -> Option<Cell> {
    let (status, name) = (observe::status_of(index), place.name(&index.name_any()));
    let joined = status.cells.iter().find(|cell| cell.name == name)?.joined;
    Some(Cell { place, topology: status.topology?, joined, ..Cell::default() })
}

/// What to serve from now on, if that is not `served`. A CodeIndex that is gone, replaced by a namesake or unreadable
/// grants nothing.
fn successor(served: &CodeIndex, version: Option<&DynamicObject>) -> Option<CodeIndex> {
    let ours = version.filter(|object| object.uid() == served.uid() && object.metadata.deletion_timestamp.is_none());
    let decoded = ours.and_then(|object| {
        observe::decode(object).inspect_err(|problem| tracing::error!("granting nothing: {problem}")).ok()
    });
    let next = decoded.unwrap_or_else(|| {
        let mut closed = served.clone();
        closed.spec.access.grants.clear();
        closed
    });
    // Most versions differ only in their status.
    (next.spec != served.spec || next.metadata.generation != served.metadata.generation).then_some(next)
}

/// Whether the operator has something to decide, rather than a number to show.
fn is_urgent(written: &Report, newer: &Report) -> bool {
    let gist = |report: &Report| (report.generation, report.searchable, report.pass.clone(), report.inbox.waiting > 0);
    gist(written) != gist(newer) || written.topology != newer.topology
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{dynamic, index};

    #[test]
    fn edits_are_followed_and_anything_doubtful_grants_nothing() {
        let served = index();
        let grants_after = |edit: fn(&mut Value)| {
            let mut object = json!(served);
            edit(&mut object);
            successor(&served, Some(&dynamic(object))).map(|next| next.spec.access.grants.len())
        };
        assert_eq!(grants_after(|object| object["status"] = json!({"observedGeneration": 1})), None);
        assert_eq!(grants_after(|object| object["metadata"]["generation"] = 2.into()), Some(1));
        assert_eq!(grants_after(|object| object["metadata"]["uid"] = "namesake".into()), Some(0));
        assert_eq!(grants_after(|object| object["spec"]["interval"] = "soon".into()), Some(0));
        assert_eq!(
            grants_after(|object| object["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into()),
            Some(0)
        );
        assert_eq!(successor(&served, None).unwrap().spec.access.grants, []);
    }

    #[tokio::test(start_paused = true)]
    async fn only_an_hour_without_any_answer_cuts_a_server_off() {
        let began = Instant::now();
        let minutes = || began.elapsed().as_secs() / 60;
        long_silence(async || match minutes() {
            ..50 => false,
            50..=55 => true,
            _ => std::future::pending().await,
        })
        .await;
        assert!((115..=117).contains(&minutes()), "{}", minutes());
    }

    #[test]
    fn a_first_push_is_urgent_and_progress_is_not() {
        let report = |waiting, searchable| {
            let mut report = Report::default();
            (report.inbox.waiting, report.repositories.searchable) = (waiting, searchable);
            report
        };
        assert!(is_urgent(&report(0, 1), &report(1, 1)));
        assert!(is_urgent(&report(1, 1), &report(0, 1)));
        assert!(!is_urgent(&report(1, 1), &report(2, 5)));
    }
}
