//! How a repository is reached: credentials that change, private CAs, proxies, redirects, protocols and SSH.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use codeindex_crds::{HostKind, Secrets};
use codeindex_e2e::repo::{Repo, git};
use codeindex_e2e::standin::network::{Authority, Proxy};
use codeindex_e2e::standin::sshd::{Sshd, new_key};
use codeindex_e2e::standin::{BOT, StandIn};
use codeindex_hosts::{ErrorKind, Host};
use serde_json::json;

use super::{API_HOSTS, connect, connect_as, ls_remote, secrets, source, wait};

fn with_repo(stand_in: StandIn) -> StandIn {
    stand_in.repo("acme/api").unwrap().commit(&[("a.txt", "text")]).unwrap();
    stand_in
}

fn assert_reaches(host: &Host) {
    assert_eq!(wait(host.list()).unwrap().len(), 1);
    assert_eq!(wait(host.refs("acme/api", &[])).unwrap().unwrap().refs.len(), 1);
    assert!(ls_remote(host, "acme/api").unwrap().contains("refs/heads/main"));
}

#[test]
fn a_rotated_token_is_used_at_once() {
    for kind in API_HOSTS.into_iter().chain([HostKind::Git]) {
        let stand_in = with_repo(StandIn::start(kind).unwrap());
        let mounted = secrets(&stand_in.credential(BOT));
        let host = Host::connect(&source(stand_in.source(), json!({"secretRef": {"name": "key"}})), &mounted).unwrap();
        assert_reaches(&host);
        stand_in.world().user(BOT).token = "secret-rotated".into();
        mounted.follow(&secrets(&stand_in.credential(BOT)));
        assert_reaches(&host);
        assert_eq!(stand_in.world().count("secret-"), 0, "no token is in a URL");
    }
}

#[test]
fn an_apps_token_is_reused_until_it_nears_its_end_or_is_revoked() {
    let github = with_repo(StandIn::start(HostKind::GitHub).unwrap());
    let keys = github.github_app().unwrap();
    let host = connect_as(github.source(), &keys, json!({}));
    assert_reaches(&host);
    assert_eq!(github.world().count("access_tokens"), 1);

    github.world().installation_tokens.clear();
    github.world().faults.token_lifetime = Some(120);
    assert_eq!(wait(host.list()).unwrap().len(), 1);
    assert_eq!(github.world().count("access_tokens"), 2);
    github.world().installation_tokens.clear();
    assert!(ls_remote(&host, "acme/api").is_ok(), "two minutes are too few for a clone");

    github.github_app().unwrap();
    assert_eq!(wait(host.list()).unwrap_err().kind(), ErrorKind::Credential);
    let not_a_key = connect_as(github.source(), &vec![keys[0].clone(), ("privateKey", "text".into())], json!({}));
    assert!(wait(not_a_key.list()).unwrap_err().to_string().contains("privateKey"));
}

#[test]
fn a_stranger_who_installs_an_app_is_not_mirrored() {
    let github = with_repo(StandIn::start(HostKind::GitHub).unwrap());
    github.repo("stranger/bait").unwrap();
    let keys = github.github_app().unwrap();
    let listed = |app_owner: Option<&str>, owners: &[&str]| {
        github.world().app_owner = app_owner.map(Into::into);
        let repos = wait(connect_as(github.source(), &keys, json!({"owners": owners})).list());
        repos.map(|repos| repos.into_iter().map(|repo| repo.path).collect::<Vec<_>>())
    };
    assert_eq!(listed(Some("Acme"), &[]).unwrap(), ["acme/api"]);
    assert_eq!(listed(Some("acme"), &["stranger"]).unwrap(), ["stranger/bait"]);
    assert_eq!(listed(None, &[]).unwrap().len(), 2);
    assert!(listed(Some("ann"), &[]).unwrap_err().to_string().contains("set owners"));
}

#[test]
fn a_private_ca_and_a_proxy_serve_both_the_api_and_git() {
    for kind in [HostKind::GitHub, HostKind::GitLab] {
        let stand_in = with_repo(StandIn::start_tls(kind).unwrap());
        let proxy = Proxy::start(stand_in.address).unwrap();
        let trusting = |pem: &str| {
            let keys = [stand_in.credential(BOT), vec![("ca.crt", pem.to_owned())]].concat();
            connect_as(stand_in.source(), &keys, json!({"caSecretRef": {"name": "key"}, "proxy": proxy.url}))
        };
        assert_reaches(&trusting(stand_in.ca.as_ref().unwrap()));
        assert!(proxy.tunnels() >= 2, "ours and git's");

        let seen = stand_in.world().requests.len();
        let stranger = trusting(&Authority::new().unwrap().pem);
        assert!(wait(stranger.list()).unwrap_err().to_string().contains("caSecretRef"));
        assert!(ls_remote(&stranger, "acme/api").unwrap_err().to_string().contains("certificate"));
        assert!(wait(trusting("text").list()).unwrap_err().to_string().contains("not a PEM certificate"));
        assert_eq!(stand_in.world().requests.len(), seen);
    }
}

#[test]
fn a_redirect_to_another_origin_is_not_followed() {
    let [ours, theirs] = [(); 2].map(|()| with_repo(StandIn::start(HostKind::Git).unwrap()));
    ours.world().faults.git_redirect = Some(theirs.url());
    let host = connect(&ours, json!({}));
    assert!(wait(host.refs("acme/api", &[])).unwrap_err().to_string().contains(&theirs.url()));
    assert!(ls_remote(&host, "acme/api").is_err());
    assert_eq!(theirs.world().requests, [""; 0]);
}

#[test]
fn a_git_server_may_redirect_within_its_origin() {
    let server = with_repo(StandIn::start(HostKind::Git).unwrap());
    let without_suffix = json!({"git": {"url": server.url(), "repos": ["acme/api"]}});
    assert_reaches(&connect_as(without_suffix, &server.credential(BOT), json!({})));
}

#[test]
fn refs_are_left_to_git_where_the_host_lacks_protocol_v2() {
    let stand_in = with_repo(StandIn::start(HostKind::Gerrit).unwrap());
    stand_in.world().faults.dropped_headers = vec!["git-protocol"];
    let host = connect(&stand_in, json!({}));
    for _ in 0..3 {
        assert_eq!(wait(host.refs("acme/api", &[])).unwrap(), None);
    }
    assert_eq!(host.usage().requests, 2, "it is found out once");
    assert!(ls_remote(&host, "acme/api").is_ok());
}

#[test]
fn sha256_repositories_are_checked_in_one_request_once_known() {
    let (stand_in, folder) = (with_repo(StandIn::start(HostKind::GitLab).unwrap()), tempfile::tempdir().unwrap());
    assert!(git().args(["init", "--quiet", "--object-format=sha256"]).arg(folder.path()).status().unwrap().success());
    let repo = Repo { path: folder.path().into() };
    let commit = repo.commit(&[("a.txt", "text")]).unwrap();
    stand_in.world().host("acme/new", &repo);
    let host = connect(&stand_in, json!({}));
    for requests in [3, 4] {
        assert_eq!(wait(host.refs("acme/new", &[])).unwrap().unwrap().refs, [("HEAD".to_owned(), commit.clone())]);
        assert_eq!(host.usage().requests, requests);
    }
    assert_eq!(wait(host.refs("acme/api", &[])).unwrap().unwrap().refs[0].1.len(), 40);
}

#[test]
fn ssh_takes_a_mounted_key_and_only_the_pinned_host() {
    let (sshd, folder) = (Sshd::start().unwrap(), tempfile::tempdir().unwrap());
    let commit = Repo::create(folder.path().join("repos/my api")).unwrap().commit(&[("a.txt", "text")]).unwrap();
    fs::create_dir(folder.path().join("ssh")).unwrap();
    let mount = |key: &str, value: &str| {
        let file = folder.path().join("ssh").join(key);
        fs::write(&file, value).unwrap();
        fs::set_permissions(file, fs::Permissions::from_mode(0o640)).unwrap();
    };
    let git = json!({"git": {"url": sshd.url(&folder.path().join("repos")), "repos": ["my api", "gone"]}});
    let source = source(git, json!({"ssh": {"secretRef": {"name": "ssh"}}}));
    let host = Host::connect(&source, &Secrets::Mounted(folder.path().into())).unwrap();

    mount("identity", &sshd.identity.replace('\n', "\r\n"));
    assert!(ls_remote(&host, "my api").unwrap_err().to_string().contains("known_hosts"));
    mount("known_hosts", &sshd.known_hosts);
    assert_eq!(wait(host.refs("my api", &[])).unwrap(), None);
    assert!(ls_remote(&host, "my api").unwrap().starts_with(&commit));
    assert_eq!(ls_remote(&host, "gone").unwrap_err().kind(), ErrorKind::Denied);

    let (private, public) = new_key(&folder.path().join("stranger")).unwrap();
    mount("identity", &private);
    assert!(ls_remote(&host, "my api").unwrap_err().to_string().contains("rejected the credential"));
    mount("identity", &sshd.identity);
    mount("known_hosts", &format!("{} {public}", sshd.known_hosts.split(' ').next().unwrap()));
    assert!(ls_remote(&host, "my api").unwrap_err().to_string().contains("not the one in known_hosts"));
}
