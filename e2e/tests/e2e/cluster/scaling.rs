//! Changing the cells of an index while agents search it.

use std::{
    collections::BTreeSet,
    fs,
    sync::mpsc::{RecvTimeoutError, channel},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use codeindex_crds::RepoKey;
use codeindex_e2e::{
    cluster::{Namespace, Org, TOKEN},
    local::{call, files_in},
    programs::eventually,
};
use reqwest::{Method, blocking::Client};
use serde_json::{Value, json};

use super::{NAME, SEARCH_PODS, scenario};

const SEARCH_PAUSE: Duration = Duration::from_millis(100);

/// An index over enough repositories that each of three partitions has one.
struct Scaled<'a> {
    namespace: &'a Namespace,
    org: Org,
    index: Value,
    /// Their names, and their owners among three.
    repos: Vec<(String, u32)>,
}

impl<'a> Scaled<'a> {
    fn start(namespace: &'a Namespace) -> Result<Self> {
        let (org, mut repos) = (Org::create(namespace)?, Vec::new());
        while repos.iter().map(|(_, owner)| *owner).collect::<BTreeSet<u32>>().len() < 3 {
            let name = format!("repo-{:02}", repos.len());
            org.repo(&name)?;
            let id = org.gitea.api(Method::GET, &format!("/repos/{}", org.path(&name)), Value::Null)?["id"].to_string();
            repos.push((name, RepoKey::of("git", &org.gitea.url(), &id).owner(3)));
        }
        let mut index = org.index(NAME);
        index["spec"]["semantic"] = json!({"enabled": false});
        namespace.apply(&index)?;
        namespace.wait_ready(NAME)?;
        Ok(Self { namespace, org, index, repos })
    }

    fn edit(&self, fields: Value) -> Result<()> {
        let mut index = self.index.clone();
        fields.as_object().into_iter().flatten().for_each(|(field, value)| index["spec"][field] = value.clone());
        self.namespace.apply(&index)
    }

    fn wait_scaled(&self) -> Result<()> {
        let scaled = self.namespace.wait_for(NAME, "Scaled=True", "")?;
        ensure!(scaled["status"]["repositories"]["searchable"] == self.repos.len(), "{}", scaled["status"]);
        Ok(())
    }

    fn in_cell(&self, cell: &str, command: &str) -> Result<String> {
        self.namespace.kubectl(&format!("exec deployment/{NAME}-{cell} -c server -- codeindex {command}"))
    }

    /// Does `work`, and fails if any search meanwhile fails, has a notice, or lacks or repeats a repository.
    fn under_load(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let expected: Vec<_> = self.repos.iter().map(|(name, _)| self.org.served(&format!("{name} main.rs"))).collect();
        let endpoint = self.namespace.endpoint(NAME)?;
        // With a new connection each time, every cell gets calls.
        let (http, url) = (Client::builder().no_proxy().pool_max_idle_per_host(0).build()?, endpoint.url());
        let (working, ended) = channel::<()>();
        let search = move || {
            let mut searches = 0;
            while ended.recv_timeout(SEARCH_PAUSE) == Err(RecvTimeoutError::Timeout) {
                let text = call(&http, &url, TOKEN, "search_code", json!({"query": "hello", "limit": 50}))?.text;
                ensure!(files_in(&text) == expected && !text.contains("partial"), "search {searches} gives {text}");
                searches += 1;
            }
            ensure!(searches > 0, "nothing was searched");
            Ok(())
        };
        thread::scope(|scope| {
            let (load, working) = (scope.spawn(search), working);
            let worked = work();
            drop(working);
            load.join().unwrap().context("under load").and(worked)
        })
    }
}

#[test]
fn partitions_rise_and_fall_while_every_answer_has_each_repository_once() {
    scenario(|namespace| {
        let scaled = Scaled::start(namespace)?;
        let Scaled { org, repos, .. } = &scaled;
        let moving = &repos.iter().find(|(_, owner)| *owner == 2).unwrap().0;
        scaled.under_load(|| {
            // The host still lists the repository and its refs, and cannot send its objects.
            let objects = org.gitea.folder_of(&org.path(moving)).join("objects");
            let blob =
                org.gitea.api(Method::GET, &format!("/repos/{}/contents/main.rs", org.path(moving)), Value::Null)?;
            let (folder, file) = blob["sha"].as_str().unwrap().split_at(2);
            let (blob, aside) = (objects.join(folder).join(file), objects.join("aside"));
            fs::rename(&blob, &aside)?;
            scaled.edit(json!({"partitions": 3}))?;
            let held_up = namespace.wait_for(NAME, "Scaled=False Moving", "acme-2-0 lacks 1 of the repositories")?;
            ensure!(held_up["status"]["topology"]["serving"] == 1);
            namespace.wait_for(NAME, "Ready=True", "")?;

            fs::rename(&aside, &blob)?;
            namespace.kubectl("annotate codeindex/acme codeindex.dev/requestedAt=now")?;
            scaled.wait_scaled()?;
            eventually(|| {
                let kept = scaled.in_cell("0-0", "status --here")?;
                ensure!(!kept.contains(moving), "the old copy is still there: {kept}");
                Ok(())
            })?;
            let status = scaled.in_cell("1-0", "status")?;
            ensure!(repos.iter().all(|(name, _)| status.matches(name).count() == 1), "{status}");
            ensure!(scaled.in_cell("0-0", &format!("explain {moving}"))?.contains("is searchable"));

            scaled.edit(json!({"partitions": 2, "storage": {"retain": false}}))?;
            scaled.wait_scaled()
        })?;
        let kinds = "pvc,serviceaccounts,roles,rolebindings,configmaps,services,deployments,jobs,pods";
        namespace.wait_until_none(&format!("{kinds} -l codeindex.dev/cell=acme-2-0"))
    });
}

#[test]
fn replicas_are_added_lost_evicted_in_turn_and_removed_while_every_search_succeeds() {
    scenario(|namespace| {
        let scaled = Scaled::start(namespace)?;
        let pod_of = |cell| {
            Ok::<_, anyhow::Error>(namespace.names(&format!("{SEARCH_PODS},codeindex.dev/cell={cell}"))?.remove(0))
        };
        scaled.under_load(|| {
            scaled.edit(json!({"replicas": 2}))?;
            scaled.wait_scaled()?;
            let ready = |index: &Value| {
                index["status"]["conditions"].as_array()?.iter().find(|it| it["type"] == "Ready").cloned()
            };
            let before = ready(&namespace.wait_for(NAME, "Ready=True", "")?);

            // The pod that goes cannot be replaced for now.
            namespace.kubectl("create quota no-pods --hard=pods=0")?;
            eventually(|| {
                namespace.get("quota/no-pods")?["status"]["hard"].as_object().map(drop).context("not in force")
            })?;
            let (first, second) = (pod_of("acme-0-0")?, pod_of("acme-0-1")?);
            eventually(|| namespace.evict(&first))?;
            let refusal = namespace.evict(&second).unwrap_err().to_string();
            ensure!(refusal.contains("disruption budget"), "{refusal}");
            namespace.wait_for(NAME, "Scaled=False CellDown", "acme-0-0")?;
            namespace.kubectl(&format!("wait pod/{first} --for=delete --timeout=120s"))?;
            namespace.kubectl("delete quota no-pods")?;
            scaled.wait_scaled()?;

            namespace.kubectl(&format!("delete pod {second} --timeout=120s"))?;
            scaled.wait_scaled()?;
            ensure!(ready(&namespace.get("codeindex/acme")?) == before, "Ready was lost on the way");

            scaled.edit(json!({"replicas": 1}))?;
            scaled.wait_scaled()
        })?;
        assert_eq!(namespace.names("services,poddisruptionbudgets,deployments")?, [NAME, "acme-0-0"]);
        assert_eq!(namespace.names("pvc")?, ["acme-0-0", "acme-0-1"]);
        Ok(())
    });
}
