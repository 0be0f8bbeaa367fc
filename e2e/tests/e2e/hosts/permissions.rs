//! Each host's verdict on what a caller may read.

use codeindex_crds::{HostKind, Visibility};
use codeindex_e2e::gitea::{self, Gitea};
use codeindex_e2e::standin::{ADMIN, BOT, StandIn};
use codeindex_hosts::{Error, Mirrored, Permissions, Readable};
use reqwest::Method;
use serde_json::{Value, json};

use super::{Keys, connect, connect_as, secrets, source, wait};

/// Ann reads `acme/api` and `solo/all`, and sees only the issues of `acme/tracker`. Anna reads `acme/secret`.
const PATHS: [&str; 5] = ["acme/api", "acme/secret", "acme/tracker", "open/public", "solo/all"];
const ANNS: [&str; 3] = ["acme/api", "open/public", "solo/all"];

struct Asker {
    permissions: Permissions,
    repos: Vec<Mirrored>,
}

impl Asker {
    fn new(host: Value, keys: &Keys, matches: &str, provider: &str, mirror: &codeindex_hosts::Host) -> Self {
        let identity = json!({"issuer": "sso", "matches": matches, "provider": provider});
        let source = source(host, json!({"permissions": {"secretRef": {"name": "key"}, "identity": identity}}));
        let repos = wait(mirror.list()).unwrap().into_iter().map(|repo| Mirrored { id: repo.id, path: repo.path });
        Self { permissions: Permissions::connect(&source, &secrets(keys)).unwrap(), repos: repos.collect() }
    }

    /// The readable paths, or `None` for no identity.
    fn try_ask(&self, identity: &str) -> Result<Option<Vec<&str>>, Error> {
        let Readable::Repos(ids) = wait(self.permissions.readable(identity, &self.repos))? else { return Ok(None) };
        let paths: Vec<_> =
            self.repos.iter().filter(|repo| ids.contains(&repo.id)).map(|repo| repo.path.as_str()).collect();
        assert_eq!(paths.len(), ids.len(), "only mirrored repositories are answered");
        Ok(Some(paths))
    }

    fn ask(&self, identity: &str) -> Option<Vec<&str>> {
        self.try_ask(identity).unwrap()
    }

    fn assert_knows_only(&self, ann: &str) {
        assert_eq!(self.ask(ann), Some(ANNS.into()), "{ann}");
        let near =
            [format!("0{ann}"), format!("{ann} "), format!("{ann}/x"), format!("{ann}#"), format!("x\" OR \"{ann}")];
        let loose = ["", "..", "self", "an", "ANN", "SUB-ANN", "ann@example", "example.test", "search", "999999", "ä"];
        for identity in near.iter().map(String::as_str).chain(loose) {
            assert!(!matches!(self.try_ask(identity), Ok(Some(_))), "{identity:?} was taken for someone");
        }
        assert_eq!(self.ask("nobody"), None);
    }
}

fn populated(kind: HostKind) -> StandIn {
    let stand_in = StandIn::start(kind).unwrap();
    let repo = stand_in.repo("unmirrored/api").unwrap();
    repo.commit(&[("a.txt", "text")]).unwrap();
    let mut world = stand_in.world();
    world.faults.page_size = Some(2);
    world.add_user("anna");
    world.add_user("ann");
    world.repo("unmirrored/api").readers = ["ann".into()].into();
    for path in PATHS {
        world.host(path, &repo);
    }
    for (path, login) in [("acme/api", "ann"), ("solo/all", "ann"), ("acme/secret", "anna")] {
        world.repo(path).readers.insert(login.into());
    }
    world.repo("acme/tracker").visitors.insert("ann".into());
    world.repo("open/public").facts.visibility = Visibility::Public;
    drop(world);
    stand_in
}

fn asker(stand_in: &StandIn, keys: &Keys, matches: &str) -> Asker {
    let provider = match stand_in.kind {
        HostKind::GitHub => "acme",
        HostKind::GitLab => "openid_connect",
        _ => "1",
    };
    Asker::new(stand_in.source(), keys, matches, provider, &connect(stand_in, json!({})))
}

fn identity_of_ann(matches: &str, id: u64) -> String {
    match matches {
        "externalId" => "sub-ann".into(),
        "id" => id.to_string(),
        "username" => "ann".into(),
        _ => "ann@example.test".into(),
    }
}

fn check(stand_in: &StandIn, keys: &Keys, ways: &[&str]) {
    let id = stand_in.world().user("ann").id;
    let askers: Vec<_> = ways.iter().map(|way| (asker(stand_in, keys, way), identity_of_ann(way, id))).collect();
    askers.iter().for_each(|(asker, ann)| asker.assert_knows_only(ann));

    let (asker, ann) = &askers[0];
    stand_in.world().repo("acme/api").readers.remove("ann");
    assert_eq!(asker.ask(ann), Some(ANNS[1..].into()));
    stand_in.world().faults.down = true;
    assert!(asker.try_ask(ann).is_err());
    stand_in.world().faults.down = false;
    stand_in.world().user("ann").blocked = true;
    for (asker, ann) in &askers {
        assert_eq!(asker.ask(ann).unwrap_or_default(), [""; 0]);
    }
}

fn check_as(kind: HostKind, login: &str, ways: &[&str]) {
    let stand_in = populated(kind);
    check(&stand_in, &stand_in.credential(login), ways);
}

#[test]
fn github_with_a_token_and_as_an_app() {
    check_as(HostKind::GitHub, ADMIN, &["externalId", "id", "username"]);
    let github = populated(HostKind::GitHub);
    check(&github, &github.github_app().unwrap(), &["externalId", "id", "username"]);
}

#[test]
fn gitlab_by_sudo_and_by_membership() {
    check_as(HostKind::GitLab, ADMIN, &["externalId", "id", "username", "email"]);
    check_as(HostKind::GitLab, BOT, &["id", "username"]);
}

#[test]
fn forgejo() {
    check_as(HostKind::Gitea, ADMIN, &["externalId", "id", "username", "email"]);
}

#[test]
fn gerrit_by_run_as_and_by_view_access() {
    check_as(HostKind::Gerrit, ADMIN, &["id", "username", "email"]);
    check_as(HostKind::Gerrit, BOT, &["username"]);
}

#[test]
fn bitbucket_cloud() {
    check_as(HostKind::BitbucketCloud, ADMIN, &["id", "email"]);
}

#[test]
fn bitbucket_data_center() {
    check_as(HostKind::BitbucketDataCenter, BOT, &["username", "email"]);
}

#[test]
fn internal_repositories_follow_the_hosts_own_rule_in_few_requests() {
    for kind in [HostKind::GitHub, HostKind::GitLab, HostKind::Gitea] {
        let stand_in = populated(kind);
        stand_in.world().faults.page_size = None;
        let repo = stand_in.repo("inner/first").unwrap();
        for n in 0..250 {
            stand_in.world().host(&format!("inner/r{n}"), &repo).facts.visibility = Visibility::Internal;
        }
        let asker = asker(&stand_in, &stand_in.credential(ADMIN), "username");
        stand_in.world().requests.clear();
        assert_eq!(asker.ask("ann").unwrap().len(), ANNS.len() + 250, "{kind}");
        assert!(stand_in.world().requests.len() <= 10, "{kind}");
    }
}

#[test]
fn a_proxy_that_drops_the_impersonation_header_does_not_hand_out_our_own_access() {
    for kind in [HostKind::GitLab, HostKind::Gitea, HostKind::Gerrit] {
        let stand_in = populated(kind);
        stand_in.world().faults.dropped_headers = vec!["sudo", "x-gerrit-runas"];
        let error = asker(&stand_in, &stand_in.credential(ADMIN), "username").try_ask("ann").unwrap_err();
        assert!(error.to_string().contains("did not act as"), "{kind}: {error}");
    }
}

#[test]
fn too_weak_a_credential_is_an_error() {
    let weak = [
        (HostKind::GitHub, "username"),
        (HostKind::GitLab, "email"),
        (HostKind::Gitea, "username"),
        (HostKind::Gerrit, "id"),
        (HostKind::BitbucketCloud, "email"),
    ];
    for (kind, matches) in weak {
        let stand_in = populated(kind);
        let ann = identity_of_ann(matches, stand_in.world().user("ann").id);
        assert!(asker(&stand_in, &stand_in.credential("anna"), matches).try_ask(&ann).is_err(), "{kind}");
    }
}

#[test]
fn real_gitea() {
    let gitea = Gitea::start_with([127, 0, 0, 1].into(), "[api]\nMAX_RESPONSE_ITEMS = 2\n").unwrap();
    let host = json!({"gitea": {"url": gitea.url()}});
    for login in ["anna", "ann", "open"] {
        gitea.create_user(login).unwrap();
    }
    for org in ["acme", "solo"] {
        gitea.create_org(org).unwrap();
    }
    for path in PATHS {
        gitea.create_repo(path).unwrap();
    }
    gitea.edit_repo("open/public", json!({"private": false})).unwrap();
    let team = gitea.create_team("acme", "coders", &["repo.code"], &["ann"], &["api"]).unwrap();
    gitea.create_team("acme", "triage", &["repo.issues"], &["ann"], &["tracker"]).unwrap();
    gitea.add_reader("solo/all", "ann").unwrap();
    gitea.add_reader("acme/secret", "anna").unwrap();
    let sso = gitea.create_auth_source("sso").unwrap();
    gitea.link_identity("ann", sso, "sub-ann").unwrap();
    gitea.link_identity("anna", gitea.create_auth_source("elsewhere").unwrap(), "sub-ann").unwrap();

    let mirror = connect_as(
        host.clone(),
        &vec![("token", gitea.admin_token().into())],
        json!({"owners": ["acme", "open", "solo"]}),
    );
    let least =
        vec![("token", gitea.token_with(gitea::ADMIN, &["read:admin", "read:user", "read:repository"]).unwrap())];
    let id = gitea.api(Method::GET, "/users/ann", Value::Null).unwrap()["id"].as_u64().unwrap();
    let askers = ["externalId", "id", "username", "email"]
        .map(|way| (Asker::new(host.clone(), &least, way, &sso.to_string(), &mirror), identity_of_ann(way, id)));
    askers.iter().for_each(|(asker, ann)| asker.assert_knows_only(ann));

    let not_an_admin = Asker::new(host, &vec![("token", gitea.token("anna").unwrap())], "username", "", &mirror);
    assert!(not_an_admin.try_ask("ann").is_err());
    gitea.remove_member(team, "ann").unwrap();
    assert_eq!(askers[0].0.ask("sub-ann"), Some(ANNS[1..].into()));
    gitea.block_user("ann").unwrap();
    for (asker, ann) in &askers {
        assert_eq!(asker.ask(ann).unwrap_or_default(), [""; 0]);
    }
    assert_eq!(askers[0].0.ask("sub-ann"), Some(Vec::new()), "blocked, not unknown");
}
