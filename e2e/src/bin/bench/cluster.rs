//! The operator and its pods on a real cluster, with a real Gitea.

mod footprint;

use std::{
    env, fs,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use aws_lc_rs::hmac;
use codeindex_e2e::{
    cluster::{Cluster, Endpoint, HOOK_SECRET, Namespace, Org, TOKEN, on_test_bed, project},
    corpus,
    local::call,
    programs::{codeindex, eventually},
    table::{Table, quantile},
};
use reqwest::Method;
use serde_json::{Value, json};

const NAME: &str = "bench";
const OPERATOR_COMMAND: &str = "codeindex\0operator\0";
const SMALL_CRATES: [&str; 10] =
    ["anyhow", "either", "fnv", "hex", "httpdate", "itoa", "ryu", "semver", "strsim", "walkdir"];
const SINGLE_PUSHES: usize = 5;
const BUSY_REPOS: usize = 100;
const PUSHES_EACH: usize = 10;
const SENDERS: usize = 10;
const STORM: Duration = Duration::from_secs(10);

pub fn run(table: &mut Table) -> Result<()> {
    let Some(cluster) = Cluster::from_env()? else { return run_beside_a_cluster() };
    cluster.install(&[])?;
    let namespace = Namespace::create(&cluster)?;
    let org = Org::create(&namespace)?;
    let measured = (|| {
        let index = first_sync(table, &namespace, &org)?;
        memory(table)?;
        footprint::requests(table, &namespace)?;
        pushes(table, &namespace, &org)?;
        revocation(table, &namespace, &org, index)
    })();
    measured.with_context(|| namespace.diagnosis())?;
    drop((org, namespace));
    footprint::many_indexes(table, &cluster)
}

/// Runs this suite again under `cluster-test.sh`, and passes on its rows.
fn run_beside_a_cluster() -> Result<()> {
    let mut script = Command::new(project().join("e2e/cluster-test.sh"));
    script.arg("--").arg(env::current_exe()?).arg("cluster").env("CODEINDEX_BIN", codeindex());
    let done = script.stderr(Stdio::inherit()).output()?;
    let text = String::from_utf8_lossy(&done.stdout);
    text.lines().skip_while(|line| !line.starts_with("|---")).skip(1).for_each(|row| println!("{row}"));
    ensure!(done.status.success(), "cluster-test.sh failed");
    Ok(())
}

fn first_sync(table: &mut Table, namespace: &Namespace, org: &Org) -> Result<Value> {
    let crates = corpus::crate_sources()?;
    for name in SMALL_CRATES {
        org.real_repo(name, &crates.iter().find(|(found, ..)| found == name).context(name)?.2)?;
    }
    let index = org.index(NAME);
    let start = Instant::now();
    namespace.apply(&index)?;
    namespace.wait_ready(NAME)?;
    table.under("Apply to Ready, ten small repositories", start.elapsed(), Duration::from_secs(20));

    let manifests = SMALL_CRATES.map(|name| org.served(&format!("{name} Cargo.toml")));
    namespace.wait_for_files(NAME, TOKEN, r"file:^Cargo\.toml$", &manifests)?;
    namespace.wait_idle(NAME)?;
    Ok(index)
}

fn memory(table: &mut Table) -> Result<()> {
    ensure!(on_test_bed(), "memory can be read only on the test bed");
    for (what, command) in [("Operator", OPERATOR_COMMAND), ("Idle server", "codeindex\0serve\0")] {
        let megabytes = megabytes(command, "VmRSS:")?;
        table.row(&format!("{what}, resident"), format!("{megabytes:.1} MB"), "", "under 40 MB", megabytes < 40.0);
    }
    Ok(())
}

/// A `field` of the status of the process whose command line has `command`. The test bed's `/proc` shows only its own.
fn megabytes(command: &str, field: &str) -> Result<f64> {
    let mut processes = fs::read_dir("/proc")?.flatten().map(|entry| entry.path());
    let runs_it = |process: &std::path::PathBuf| {
        fs::read_to_string(process.join("cmdline")).is_ok_and(|line| line.contains(command))
    };
    let status = fs::read_to_string(processes.find(runs_it).context("no such process")?.join("status"))?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
    Ok(kibibytes.context("no such field")?.parse::<f64>()? * 1024.0 / 1e6)
}

/// A repository whose later commits are on the host already, so that a push is one moved ref and its webhook. Gitea
/// takes seconds over a real push and its delivery, which are not ours to measure.
struct Busy<'a> {
    org: &'a Org,
    name: String,
    commits: &'a [String],
    on_host: Value,
}

impl Busy<'_> {
    fn push(&self, endpoint: &Endpoint, version: usize) -> Result<()> {
        let folder = self.org.gitea.folder_of(&self.org.path(&self.name));
        fs::write(folder.join("main.new"), format!("{}\n", self.commits[version]))?;
        fs::rename(folder.join("main.new"), folder.join("refs/heads/main"))?;
        let body = json!({"ref": "refs/heads/main", "repository": self.on_host}).to_string();
        let signature =
            hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, HOOK_SECRET.as_bytes()), body.as_bytes()));
        let request = endpoint.http.post(format!("{}/hooks/git", endpoint.base)).header("X-Gitea-Event", "push");
        request.header("X-Gitea-Signature", signature).body(body).send()?.error_for_status()?;
        Ok(())
    }
}

fn word(version: usize) -> String {
    format!("pushed_{version:02}")
}

fn pushes(table: &mut Table, namespace: &Namespace, org: &Org) -> Result<()> {
    let template = org.local_repo("template")?;
    let versions = 0..=SINGLE_PUSHES + PUSHES_EACH;
    let commits = versions.map(|version| template.commit(&[("lib.rs", format!("fn {}() {{}}\n", word(version)))]));
    let commits = &commits.collect::<Result<Vec<_>>>()?;
    template.git(["branch", "later"])?;
    template.git(["reset", "--quiet", "--hard", &commits[0]])?;
    let import = |number| {
        let name = format!("busy-{number}");
        org.import(&name, &template)?;
        let on_host = org.gitea.api(Method::GET, &format!("/repos/{}", org.path(&name)), Value::Null)?;
        Ok(Busy { org, name, commits, on_host })
    };
    let repos = (0..BUSY_REPOS).map(import).collect::<Result<Vec<_>>>()?;
    namespace.kubectl(&format!("annotate codeindex/{NAME} codeindex.dev/requestedAt=now"))?;
    let endpoint = namespace.endpoint(NAME)?;
    wait_until_all_have(&endpoint, 0)?;

    let mut times = Vec::new();
    for version in 1..=SINGLE_PUSHES {
        let last_job = namespace.wait_idle(NAME)?;
        thread::sleep(Duration::from_secs(1));
        let start = Instant::now();
        repos[0].push(&endpoint, version)?;
        eventually(|| endpoint.expect_files(TOKEN, &word(version), &[org.served("busy-0 lib.rs")]))?;
        times.push(start.elapsed());
        namespace.get(&format!("job/{NAME}-0-0-sync-{}", last_job + 1)).context("no Job had to start")?;
    }
    table.under("Webhook to searchable when a Job must start, median", quantile(&times, 0.5), Duration::from_secs(3));

    let (jobs_before, start) = (namespace.wait_idle(NAME)?, Instant::now());
    let send = |share: &[Busy<'_>]| {
        let total = share.len() * PUSHES_EACH;
        (0..total).try_for_each(|sent| {
            thread::sleep(STORM.mul_f64(sent as f64 / total as f64).saturating_sub(start.elapsed()));
            share[sent % share.len()].push(&endpoint, SINGLE_PUSHES + 1 + sent / share.len())
        })
    };
    in_parallel(repos.chunks(BUSY_REPOS / SENDERS), send)?;
    let sent_in = start.elapsed();
    wait_until_all_have(&endpoint, SINGLE_PUSHES + PUSHES_EACH).context("a push was lost")?;
    let behind = start.elapsed() - sent_in;
    let jobs = namespace.wait_idle(NAME)? - jobs_before;
    let what = format!("1,000 webhooks in {sent_in:.1?} over 100 repositories");
    let ours = format!("none lost, Jobs: {jobs}, all searchable {behind:.1?} after the last");
    table.row(&what, ours, "", "none lost, at most 3 Jobs", jobs <= 3);
    Ok(())
}

fn in_parallel<T: Send>(items: impl Iterator<Item = T>, work: impl Fn(T) -> Result<()> + Sync) -> Result<()> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.map(|item| scope.spawn(|| work(item))).collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

fn wait_until_all_have(endpoint: &Endpoint, version: usize) -> Result<()> {
    eventually(|| {
        let answer = call(&endpoint.http, &endpoint.url(), TOKEN, "search_code", json!({"query": word(version)}))?;
        ensure!(answer.text.contains(&format!("in {BUSY_REPOS} repos")), "{}", answer.text);
        Ok(())
    })
}

fn revocation(table: &mut Table, namespace: &Namespace, org: &Org, mut index: Value) -> Result<()> {
    let endpoint = namespace.endpoint(NAME)?;
    let query = r#""pub struct VersionReq""#;
    endpoint.expect_files(TOKEN, query, &[org.served("semver src/lib.rs")])?;
    let spec = &mut index["spec"];
    spec["access"]["grants"] = json!([]);
    let broken = json!({"name": "broken", "gitea": {"url": org.gitea.url()}, "include": ["("]});
    spec["sources"] = json!([spec["sources"][0], broken]);
    spec["access"]["tokens"] = json!([spec["access"]["tokens"][0], {"name": "new", "secretRef": {"name": "absent"}}]);
    let start = Instant::now();
    namespace.apply(&index)?;
    eventually(|| endpoint.expect_files(TOKEN, query, &[""; 0]))?;
    let what = "Grant removed by `kubectl apply` until denied, with a bad regex and a missing Secret";
    table.under(what, start.elapsed(), Duration::from_secs(5));
    Ok(())
}
