use std::net::TcpListener;

use anyhow::ensure;
use codeindex_e2e::{
    cluster::{HOOK_SECRET, TOKEN},
    programs::eventually,
};
use serde_json::json;

use super::{NAME, SEARCH_PODS, add, scenario, small_org, wait_until_served};

#[test]
fn giteas_own_webhooks_bring_pushes_new_repositories_and_deletions() {
    scenario(|namespace| {
        let (org, index) = small_org(namespace)?;
        namespace.apply(&index)?;
        wait_until_served(namespace, &org, NAME)?;
        let pass = namespace.wait_idle(NAME)?;
        let endpoint = namespace.endpoint(NAME)?;
        org.gitea.create_webhook(&org.name, &format!("{}/hooks/git", endpoint.base), HOOK_SECRET)?;

        org.push("api", "pushed.rs", "fn pushed() {}\n")?;
        namespace.wait_for_files(NAME, TOKEN, "pushed", &[org.served("api pushed.rs")])?;
        let job = namespace.get(&format!("job/acme-0-0-sync-{}", pass + 1))?;
        assert!(job["spec"]["template"].to_string().contains("--pushes-only"));

        org.repo("new")?;
        org.push("new", "pushed.rs", "fn pushed() {}\n")?;
        namespace.wait_for_files(NAME, TOKEN, "pushed", &[org.served("api pushed.rs"), org.served("new pushed.rs")])?;
        org.gitea.delete_repo(&org.path("api"))?;
        namespace.wait_for_files(NAME, TOKEN, "pushed", &[org.served("new pushed.rs")])
    });
}

#[test]
fn annotations_start_a_pass_unless_suspended() {
    scenario(|namespace| {
        let (org, mut index) = small_org(namespace)?;
        namespace.apply(&index)?;
        let last_indexed =
            || Ok::<_, anyhow::Error>(namespace.get("codeindex/acme")?["status"]["lastIndexedTime"].clone());
        namespace.wait_idle(NAME)?;
        let pods = namespace.names(SEARCH_PODS)?;

        let first_built = last_indexed()?;
        namespace.kubectl("annotate codeindex/acme codeindex.dev/rebuildAt=1")?;
        eventually(|| {
            ensure!(last_indexed()?.as_str() > first_built.as_str(), "nothing was rebuilt");
            Ok(())
        })?;
        namespace.wait_idle(NAME)?;

        org.push("api", "asked.rs", "fn asked() {}\n")?;
        namespace.kubectl("annotate codeindex/acme codeindex.dev/requestedAt=1")?;
        namespace.wait_for_files(NAME, TOKEN, "asked", &[org.served("api asked.rs")])?;
        let last_job = namespace.wait_idle(NAME)?;

        org.push("api", "held.rs", "fn held() {}\n")?;
        index["spec"]["suspend"] = true.into();
        index["metadata"]["annotations"] = json!({"codeindex.dev/requestedAt": "2"});
        namespace.apply(&index)?;
        assert_eq!(namespace.wait_for(NAME, "Ready=True", "")?["status"]["sync"], "Suspended");
        assert!(namespace.get(&format!("job/acme-0-0-sync-{}", last_job + 1)).is_err());

        index["spec"]["suspend"] = false.into();
        namespace.apply(&index)?;
        namespace.wait_for_files(NAME, TOKEN, "held", &[org.served("api held.rs")])?;
        assert_eq!(namespace.names(SEARCH_PODS)?, pods, "an edit restarted the search pod");
        Ok(())
    });
}

#[test]
fn progress_shows_and_an_edit_stops_a_job_that_hangs() {
    scenario(|namespace| {
        let (org, index) = small_org(namespace)?;
        // It accepts connections and never answers.
        let silent_host = TcpListener::bind((namespace.cluster.host_ip, 0))?;
        let mut hanging = index.clone();
        let git = json!({"url": format!("http://{}", silent_host.local_addr()?), "repos": ["slow"]});
        add(&mut hanging["spec"]["sources"], json!({"name": "silent", "git": git}));
        namespace.apply(&hanging)?;
        eventually(|| {
            let table = namespace.kubectl("get codeindex acme")?;
            ensure!(table.contains("Syncing 1/2"), "{table}");
            Ok(())
        })?;

        namespace.apply(&index)?;
        wait_until_served(namespace, &org, NAME)?;
        let events = namespace.kubectl("events --for codeindex/acme")?;
        assert!(["SyncStarted", "SyncStopped", "Searchable"].iter().all(|reason| events.contains(reason)), "{events}");
        Ok(())
    });
}
