//! The `hosts` crate against a real Gitea, a real sshd and the stand-ins.

mod contract;
mod listing;
mod permissions;
mod transport;
mod whole_path;

use std::path::Path;
use std::sync::LazyLock;

use codeindex_crds::{HostKind, Secrets, Source};
use codeindex_e2e::repo::git;
use codeindex_e2e::standin::{BOT, StandIn};
use codeindex_hosts::{Error, Host, Listed, Remote};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

const API_HOSTS: [HostKind; 6] = [
    HostKind::GitHub,
    HostKind::GitLab,
    HostKind::Gitea,
    HostKind::Gerrit,
    HostKind::BitbucketCloud,
    HostKind::BitbucketDataCenter,
];

type Keys = Vec<(&'static str, String)>;

fn wait<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    RUNTIME.block_on(future)
}

/// A source from its host's field and any others.
fn source(mut host: Value, fields: Value) -> Source {
    host["name"] = json!("s");
    host.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    serde_json::from_value(host).unwrap()
}

/// One Secret, named `key`.
fn secrets(keys: &Keys) -> Secrets {
    Secrets::inline(keys.iter().map(|(key, value)| ("key", *key, value.as_str())))
}

fn connect_as(host: Value, keys: &Keys, mut fields: Value) -> Host {
    fields["secretRef"] = json!({"name": "key"});
    Host::connect(&source(host, fields), &secrets(keys)).unwrap()
}

fn connect(stand_in: &StandIn, fields: Value) -> Host {
    connect_as(stand_in.source(), &stand_in.credential(BOT), fields)
}

fn paths(listed: &[Listed]) -> Vec<&str> {
    listed.iter().map(|repo| repo.path.as_str()).collect()
}

/// Runs `git` on a remote as the indexer does, and returns what it printed.
fn run_git(remote: &Remote, before: &[&str], after: &[&Path]) -> Result<String, Error> {
    let mut git = git();
    git.envs(remote.env.iter().cloned()).env("LC_ALL", "C").env("GIT_CONFIG_COUNT", remote.config.len().to_string());
    for (n, (key, value)) in remote.config.iter().enumerate() {
        git.env(format!("GIT_CONFIG_KEY_{n}"), key).env(format!("GIT_CONFIG_VALUE_{n}"), value.expose_secret());
    }
    let done = git.args(before).arg(&remote.url).args(after).output().unwrap();
    let printed = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if done.status.success() { Ok(printed(&done.stdout)) } else { Err(remote.failure(&printed(&done.stderr))) }
}

fn ls_remote(host: &Host, path: &str) -> Result<String, Error> {
    run_git(&wait(host.remote(path))?, &["ls-remote"], &[])
}
