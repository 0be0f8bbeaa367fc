//! Each host through `codeindex up`: listed, fetched, searched, linked, and refreshed by its own webhook.

use std::process::Command;

use codeindex_crds::HostKind;
use codeindex_e2e::gitea::Gitea;
use codeindex_e2e::local::{Site, Up};
use codeindex_e2e::repo::Repo;
use codeindex_e2e::standin::network::Proxy;
use codeindex_e2e::standin::sshd::Sshd;
use codeindex_e2e::standin::{BOT, HOOK_SECRET, StandIn};
use reqwest::StatusCode;
use serde_json::json;

use super::Keys;

fn assert_nowhere(site: &Site, up: &Up, secrets: &[&str]) {
    for secret in secrets {
        let grep = Command::new("grep").args(["-rlF", "-e", secret]).arg(site.volume().root()).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&grep.stdout), "", "a secret is on the volume");
        assert!(!up.log().contains(secret), "a secret is in the log");
    }
}

fn assert_links(up: &Up, repo: &str, commit: &str) {
    let answer = up.call("read_file", json!({"repo": repo, "path": "src/a b.txt"})).unwrap();
    let is_link = |word: &str| word.contains("://") && word.contains(commit) && word.contains("src/a%20b.txt");
    assert!(answer.split_whitespace().any(is_link), "{answer}");
}

/// Over HTTPS with a private CA, through a proxy.
fn check(kind: HostKind, credential: fn(&StandIn) -> Keys) {
    let (host, mut site) = (StandIn::start_tls(kind).unwrap(), Site::new().unwrap());
    let proxy = Proxy::start(host.address).unwrap();
    let api = host.repo("acme/api").unwrap();
    let commit = api.commit(&[("src/a b.txt", "aardvark")]).unwrap();
    if kind != HostKind::Git {
        host.world().host("acme/hidden", &api).readers.clear();
    }
    host.install(&mut site, "h");
    site.spec["sources"][0]["proxy"] = json!(proxy.url);
    site.spec["sources"][0]["secretRef"] = json!({"name": "key"});
    credential(&host).iter().for_each(|(key, value)| site.secret("key", key, value));
    let up = site.up().unwrap();
    assert_eq!(up.files("aardvark").unwrap(), ["h/acme/api src/a b.txt"]);
    assert!(proxy.tunnels() > 0);

    let hook = format!("{}/hooks/h", up.base);
    if kind != HostKind::Git {
        assert_links(&up, "h/acme/api", &commit);
        host.repo("acme/new").unwrap().commit(&[("c.txt", "capybara")]).unwrap();
        assert!(host.deliver_listing_change(&hook, HOOK_SECRET).unwrap().is_success());
        up.wait_for_files("capybara", &["h/acme/new c.txt"]).unwrap();
    }
    api.commit(&[("b.txt", "badger")]).unwrap();
    assert_eq!(host.deliver_push(&hook, "not-the-secret", "acme/api").unwrap(), StatusCode::UNAUTHORIZED);
    assert!(host.deliver_push(&hook, HOOK_SECRET, "acme/api").unwrap().is_success());
    up.wait_for_files("badger", &["h/acme/api b.txt"]).unwrap();
    assert_nowhere(&site, &up, &["secret-bot", "ghs_secret", "Authorization", "PRIVATE KEY", HOOK_SECRET]);
}

fn token(host: &StandIn) -> Keys {
    host.credential(BOT)
}

#[test]
fn github_with_a_token() {
    check(HostKind::GitHub, token);
}

#[test]
fn github_as_an_app() {
    check(HostKind::GitHub, |github| github.github_app().unwrap());
}

#[test]
fn gitlab() {
    check(HostKind::GitLab, token);
}

#[test]
fn forgejo() {
    check(HostKind::Gitea, token);
}

#[test]
fn gerrit() {
    check(HostKind::Gerrit, token);
}

#[test]
fn bitbucket_cloud() {
    check(HostKind::BitbucketCloud, token);
}

#[test]
fn bitbucket_data_center() {
    check(HostKind::BitbucketDataCenter, token);
}

#[test]
fn plain_git() {
    check(HostKind::Git, token);
}

#[test]
fn real_gitea_with_its_own_deliveries() {
    let (gitea, mut site) = (Gitea::start().unwrap(), Site::new().unwrap());
    gitea.create_user(BOT).unwrap();
    gitea.create_org("acme").unwrap();
    gitea.create_team("acme", "readers", &["repo.code"], &[BOT], &[]).unwrap();
    let api = Repo::create(site.folder.path().join("api")).unwrap();
    let commit = api.commit(&[("src/a b.txt", "aardvark")]).unwrap();
    gitea.create_repo("acme/api").unwrap();
    api.push(&gitea.push_url("acme/api")).unwrap();
    let token = gitea.token(BOT).unwrap();
    site.secret("reader", "token", &token);
    site.secret("hook", "token", HOOK_SECRET);
    let (reader, hook) = (json!({"name": "reader"}), json!({"secretRef": {"name": "hook"}}));
    site.spec["sources"] = json!([{"name": "h", "gitea": {"url": gitea.url()}, "secretRef": reader, "webhook": hook}]);
    let up = site.up().unwrap();
    assert_links(&up, "h/acme/api", &commit);

    gitea.create_webhook("acme", &format!("{}/hooks/h", up.base), HOOK_SECRET).unwrap();
    api.commit(&[("b.txt", "badger")]).unwrap();
    gitea.create_repo("acme/new").unwrap();
    for path in ["acme/api", "acme/new"] {
        api.push(&gitea.push_url(path)).unwrap();
    }
    up.wait_for_files("badger", &["h/acme/api b.txt", "h/acme/new b.txt"]).unwrap();
    gitea.delete_repo("acme/new").unwrap();
    up.wait_for_files("badger", &["h/acme/api b.txt"]).unwrap();
    assert_nowhere(&site, &up, &[&token, HOOK_SECRET]);
}

#[test]
fn listed_by_api_and_fetched_over_ssh() {
    let (gitlab, sshd) = (StandIn::start(HostKind::GitLab).unwrap(), Sshd::start().unwrap());
    let mut site = Site::new().unwrap();
    let root = site.folder.path().join("repos");
    let api = Repo::create(root.join("acme/api.git")).unwrap();
    api.commit(&[("a.txt", "aardvark")]).unwrap();
    gitlab.world().host("acme/api", &api);
    gitlab.install(&mut site, "h");
    site.secret("ssh", "identity", &sshd.identity);
    site.secret("ssh", "known_hosts", &sshd.known_hosts);
    site.spec["sources"][0]["ssh"] = json!({"secretRef": {"name": "ssh"}, "url": sshd.url(&root)});
    let up = site.up().unwrap();
    assert_eq!(up.files("aardvark").unwrap(), ["h/acme/api a.txt"]);
    assert_eq!(gitlab.world().count("git-upload-pack"), 0);
    assert_nowhere(&site, &up, &["PRIVATE KEY"]);
}
