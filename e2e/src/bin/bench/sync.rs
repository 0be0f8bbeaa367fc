//! Mirroring from a real Gitea, and the time from a webhook to a search that finds the push.

use std::{
    fs,
    path::Path,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use aws_lc_rs::hmac;
use codeindex_e2e::{
    corpus,
    gitea::Gitea,
    local::{Site, Up},
    programs::{eventually, output, tool},
    repo::Repo,
    table::{Table, quantile},
    zoekt::stock_indexer,
};
use reqwest::Method;
use serde_json::{Value, json};

const REPOSITORIES: usize = 200;
const PUSHES: usize = 40;
const HOOK_SECRET: &str = "a-benchmark-secret-for-webhooks";

pub fn run(table: &mut Table) -> Result<()> {
    let gitea = Gitea::start()?;
    gitea.create_org("acme")?;
    gitea.create_user("bot")?;
    gitea.create_team("acme", "readers", &["repo.code"], &["bot"], &[])?;
    let crates = corpus::crates()?;
    let sample = crates.names.iter().step_by(crates.names.len() / REPOSITORIES).take(REPOSITORIES);
    for name in sample {
        gitea.import_repo(&format!("acme/{}", name.replace('+', "-")), &crates.repository(name))?;
    }
    let token = gitea.token("bot")?;
    let mut site = Site::new()?;
    // The peer builds no semantic layer.
    site.spec["semantic"] = json!({"enabled": false});
    site.secret("reader", "token", &token);
    site.secret("hook", "token", HOOK_SECRET);
    site.spec["sources"] = json!([{
        "name": "gitea",
        "gitea": {"url": gitea.url()},
        "secretRef": {"name": "reader"},
        "webhook": {"secretRef": {"name": "hook"}},
    }]);

    let peer = stock_sync(&gitea, &token, &site.folder.path().join("peer"))?;
    let start = Instant::now();
    site.sync()?;
    let ours = start.elapsed();
    ensure!(site.catalog()?.repos.values().filter(|repo| repo.index.is_some()).count() == REPOSITORIES);
    table.faster(&format!("First sync of {REPOSITORIES} repositories from Gitea"), ours, peer, 3.0);

    let pusher = Pusher::new(&gitea, &site)?;
    let up = site.up()?;
    let times = (0..PUSHES).map(|round| pusher.time(&up, round)).collect::<Result<Vec<_>>>()?;
    table.under("Webhook to searchable, no cluster: median", quantile(&times, 0.5), Duration::from_millis(500));
    table.under("Webhook to searchable, no cluster: p95", quantile(&times, 0.95), Duration::from_secs(1));

    let linux = json!({"name": "large", "git": corpus::linux()?.source()});
    site.spec["sources"].as_array_mut().into_iter().for_each(|sources| sources.push(linux.clone()));
    let before = site.catalog()?.pass;
    site.save()?;
    let mut times = Vec::new();
    while site.catalog()?.pass == before {
        thread::sleep(Duration::from_millis(500));
        times.push(pusher.time(&up, PUSHES + times.len())?);
    }
    let what = format!("The same during the first index of Linux: slowest of {}", times.len());
    table.under(&what, quantile(&times, 1.0), Duration::from_secs(3));
    Ok(())
}

/// Zoekt's own tools as its index server runs them, but with all repositories given to one indexer.
fn stock_sync(gitea: &Gitea, token: &str, folder: &Path) -> Result<Duration> {
    let (mirrors, shards, token_file) = (folder.join("mirrors"), folder.join("shards"), folder.join("token"));
    fs::create_dir_all(&shards)?;
    fs::write(&token_file, token)?;
    let mut mirror = Command::new(tool("zoekt-mirror-gitea")?);
    mirror.args(["-org", "acme", "-url", &gitea.url(), "-token"]).arg(token_file).arg("-dest").arg(&mirrors);
    mirror.envs([("GIT_CONFIG_COUNT", "1"), ("GIT_CONFIG_KEY_0", "http.extraHeader")]);
    mirror.env("GIT_CONFIG_VALUE_0", format!("Authorization: token {token}"));

    let start = Instant::now();
    let cloned = output(&mut mirror)?;
    ensure!(cloned.lines().count() == REPOSITORIES, "the peer cloned {cloned}");
    output(stock_indexer(&shards)?.args(cloned.lines()))?;
    Ok(start.elapsed())
}

/// Pushes to one repository, and delivers the webhook itself: Gitea's own queue takes seconds that are not ours.
struct Pusher {
    work: Repo,
    url: String,
    payload: String,
}

impl Pusher {
    fn new(gitea: &Gitea, site: &Site) -> Result<Self> {
        let name =
            site.catalog()?.repos.values().nth(REPOSITORIES / 2).map(|repo| repo.path.clone()).unwrap_or_default();
        let (work, url) = (Repo::create(site.folder.path().join("work"))?, gitea.push_url(&name));
        work.git(["pull", "--quiet", &url, "main"])?;
        let repository = gitea.api(Method::GET, &format!("/repos/{name}"), Value::Null)?;
        Ok(Self { work, url, payload: json!({"ref": "refs/heads/main", "repository": repository}).to_string() })
    }

    fn time(&self, up: &Up, round: usize) -> Result<Duration> {
        let word = format!("pushed_{round}_word");
        self.work.commit(&[("pushed.rs", format!("fn {word}() {{}}\n"))])?;
        self.work.push(&self.url)?;
        let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, HOOK_SECRET.as_bytes()), self.payload.as_bytes());
        let hook = up.http.post(format!("{}/hooks/gitea", up.base)).header("X-Gitea-Event", "push");

        let start = Instant::now();
        hook.header("X-Gitea-Signature", hex::encode(signature))
            .body(self.payload.clone())
            .send()?
            .error_for_status()?;
        eventually(|| {
            ensure!(!up.files(&word)?.is_empty(), "{word} is not found");
            Ok(())
        })?;
        Ok(start.elapsed())
    }
}
