//! One contract for every host. The real Gitea keeps the stand-ins honest, and its read-only half runs against a live
//! host too: set `CODEINDEX_LIVE_MANIFEST` to a file that `codeindex up -f` would take.

use std::collections::HashSet;
use std::path::PathBuf;

use codeindex_crds::{HostKind, Manifest, RepoFacts, Visibility};
use codeindex_e2e::gitea::Gitea;
use codeindex_e2e::local::Site;
use codeindex_e2e::repo::Repo;
use codeindex_e2e::standin::{BOT, StandIn};
use codeindex_hosts::{Advertised, ErrorKind, Host, Listed};
use reqwest::Method;
use serde_json::{Value, json};

use super::{Keys, connect_as, ls_remote, paths, run_git, wait};

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Code,
    IssuesOnly,
    Nothing,
}

/// What the contract does to a host.
trait Fixture {
    fn kind(&self) -> HostKind;
    fn source(&self) -> Value;
    fn bot(&self) -> Keys;
    fn create(&self, path: &str, repo: &Repo, access: Access);
    fn archive_and_label(&self, path: &str, topic: &str);
    fn rename(&self, path: &str, name: &str);
    fn revoke_bot(&self);
}

impl Fixture for StandIn {
    fn kind(&self) -> HostKind {
        self.kind
    }

    fn source(&self) -> Value {
        self.source()
    }

    fn bot(&self) -> Keys {
        self.credential(BOT)
    }

    fn create(&self, path: &str, repo: &Repo, access: Access) {
        let mut world = self.world();
        world.faults.page_size = Some(2);
        let hosted = world.host(path, repo);
        hosted.readers.retain(|_| access == Access::Code);
        hosted.visitors.extend((access == Access::IssuesOnly).then(|| BOT.to_owned()));
    }

    fn archive_and_label(&self, path: &str, topic: &str) {
        self.world().repo(path).facts =
            RepoFacts { archived: true, topics: vec![topic.into()], ..RepoFacts::default() };
    }

    fn rename(&self, path: &str, name: &str) {
        self.world().repo(path).path = format!("{}/{name}", path.split_once('/').unwrap().0);
    }

    fn revoke_bot(&self) {
        self.world().user(BOT).token = "another".into();
    }
}

impl Fixture for Gitea {
    fn kind(&self) -> HostKind {
        HostKind::Gitea
    }

    fn source(&self) -> Value {
        json!({"gitea": {"url": self.url()}})
    }

    fn bot(&self) -> Keys {
        vec![("token", format!("{}\n", self.token(BOT).unwrap()))]
    }

    fn create(&self, path: &str, repo: &Repo, access: Access) {
        let (org, name) = path.split_once('/').unwrap();
        if repo.git(["rev-parse", "HEAD"]).is_ok() {
            self.import_repo(path, &repo.path).unwrap();
        } else {
            self.create_repo(path).unwrap();
        }
        match access {
            // In `other` the account is a collaborator, and cannot see the organisation.
            Access::Code if org == "other" => self.add_reader(path, BOT).unwrap(),
            Access::Nothing => {}
            _ => {
                let unit = if access == Access::Code { "repo.code" } else { "repo.issues" };
                self.create_team(org, &format!("t{}", rand::random::<u32>()), &[unit], &[BOT], &[name]).unwrap();
            }
        }
    }

    fn archive_and_label(&self, path: &str, topic: &str) {
        self.api(Method::PUT, &format!("/repos/{path}/topics/{topic}"), Value::Null).unwrap();
        self.edit_repo(path, json!({"archived": true})).unwrap();
    }

    fn rename(&self, path: &str, name: &str) {
        self.edit_repo(path, json!({"name": name})).unwrap();
    }

    fn revoke_bot(&self) {
        self.revoke_tokens(BOT).unwrap();
    }
}

/// What must hold of any host, without changing it.
fn check_reading(host: &Host) -> Vec<Listed> {
    let listed = wait(host.list()).unwrap();
    assert!(!listed.is_empty(), "the account sees no repository");
    assert_eq!(listed.iter().map(|repo| &repo.id).collect::<HashSet<_>>().len(), listed.len());
    for repo in listed.iter().take(5) {
        assert_eq!(wait(host.id_at(&repo.path)).unwrap().as_ref(), Some(&repo.id));
        let from_git = ls_remote(host, &repo.path).unwrap();
        if let Some(advertised) = wait(host.refs(&repo.path, &["refs/heads/".into()])).unwrap() {
            let ours: Vec<_> = advertised.refs.iter().map(|(name, id)| format!("{id}\t{name}")).collect();
            let is_asked_for = |line: &&str| line.ends_with("\tHEAD") || line.contains("\trefs/heads/");
            assert_eq!(ours, from_git.lines().filter(is_asked_for).collect::<Vec<_>>());
        }
        let has_places =
            |template: &String| ["{commit}", "{path}", "{line}"].iter().all(|place| template.contains(place));
        assert!(repo.link_template.as_ref().is_none_or(has_places), "{repo:?}");
    }
    let missing = format!("{}-is-not-here", listed[0].path);
    assert_eq!(ls_remote(host, &missing).unwrap_err().kind(), ErrorKind::Denied);
    listed
}

fn check_contract(fixture: &dyn Fixture, keys: Keys) {
    let kind = fixture.kind();
    let folder = tempfile::tempdir().unwrap();
    let [code, empty] = ["code", "empty"].map(|name| Repo::create(folder.path().join(name)).unwrap());
    let commit = code.commit(&[("a.txt", "text")]).unwrap();
    code.git(["branch", "release/1"]).unwrap();
    code.git(["branch", "scratch"]).unwrap();
    fixture.create("acme/api", &code, Access::Code);
    fixture.create("acme/empty", &empty, Access::Code);
    fixture.create("acme/hidden", &code, Access::Nothing);
    fixture.create("acme/tracker", &code, Access::IssuesOnly);
    fixture.create("other/api", &code, Access::Code);
    fixture.archive_and_label("other/api", "legacy");
    let connect = |fields| connect_as(fixture.source(), &keys, fields);
    let host = connect(json!({}));

    let listed = check_reading(&host);
    assert_eq!(paths(&listed), ["acme/api", "acme/empty", "other/api"]);
    assert!(listed.iter().all(|repo| repo.facts.visibility == Visibility::Private && repo.link_template.is_some()));
    let (has_archives, has_topics) =
        (kind != HostKind::BitbucketCloud, !matches!(kind, HostKind::BitbucketCloud | HostKind::Gerrit));
    assert_eq!((listed[0].facts.archived, listed[2].facts.archived), (false, has_archives));
    assert_eq!(listed[2].facts.topics == ["legacy"], has_topics);
    assert_eq!(paths(&wait(connect(json!({"owners": ["ACME"]})).list()).unwrap()), ["acme/api", "acme/empty"]);
    assert_eq!(paths(&wait(connect(json!({"owners": ["other", "nobody"]})).list()).unwrap()), ["other/api"]);

    let before = host.usage().requests;
    let refs = ["HEAD", "refs/heads/release/1"].map(|name| (name.to_owned(), commit.clone())).into();
    let head = Some("refs/heads/main".to_owned());
    assert_eq!(
        wait(host.refs("acme/api", &["refs/heads/release/".into()])).unwrap(),
        Some(Advertised { head: head.clone(), refs })
    );
    assert_eq!(host.usage().requests - before, u64::from(host.budget().ref_check));
    assert_eq!(wait(host.refs("acme/empty", &[])).unwrap(), Some(Advertised { head, refs: Vec::new() }));
    let clone = Repo { path: folder.path().join("clone") };
    run_git(&wait(host.remote("acme/api")).unwrap(), &["clone", "--bare"], &[&clone.path]).unwrap();
    assert_eq!(clone.git(["rev-parse", "HEAD"]).unwrap(), commit);
    for path in ["acme/hidden", "acme/tracker", "acme/missing"] {
        assert_eq!(wait(host.refs(path, &[])).unwrap_err().kind(), ErrorKind::Denied, "{path}");
    }

    // On Gerrit a project is its name.
    if kind != HostKind::Gerrit {
        assert_eq!(wait(host.id_at("acme/hidden")).unwrap(), None);
        fixture.rename("acme/api", "renamed");
        assert_eq!(wait(host.id_at("acme/api")).unwrap(), None);
        assert!(wait(host.refs("acme/api", &[])).is_err());
        fixture.create("acme/api", &empty, Access::Code);
        let now = wait(host.list()).unwrap();
        assert_eq!((now[2].path.as_str(), &now[2].id), ("acme/renamed", &listed[0].id));
        assert!(now[0].path == "acme/api" && listed.iter().all(|earlier| earlier.id != now[0].id));
    }

    if keys[0].0 == "token" {
        fixture.revoke_bot();
        let before = host.usage().requests;
        let failures = [
            wait(host.list()).unwrap_err(),
            wait(host.refs("other/api", &[])).unwrap_err(),
            ls_remote(&host, "other/api").unwrap_err(),
        ];
        assert_eq!(host.usage().requests - before, 2, "one attempt each");
        for error in failures {
            assert!(error.kind() == ErrorKind::Credential && !error.to_string().contains(keys[0].1.trim()), "{error}");
        }
    }
}

fn check_stand_in(kind: HostKind) {
    let stand_in = StandIn::start(kind).unwrap();
    check_contract(&stand_in, stand_in.bot());
}

#[test]
fn real_gitea() {
    let small_pages_and_login_only = "[api]\nMAX_RESPONSE_ITEMS = 1\n[service]\nREQUIRE_SIGNIN_VIEW = true\n";
    let gitea = Gitea::start_with([127, 0, 0, 1].into(), small_pages_and_login_only).unwrap();
    gitea.create_user(BOT).unwrap();
    gitea.create_org("acme").unwrap();
    gitea.create_org("other").unwrap();
    check_contract(&gitea, gitea.bot());
}

#[test]
fn forgejo() {
    check_stand_in(HostKind::Gitea);
}

#[test]
fn github_with_a_token() {
    check_stand_in(HostKind::GitHub);
}

#[test]
fn github_as_an_app() {
    let github = StandIn::start(HostKind::GitHub).unwrap();
    check_contract(&github, github.github_app().unwrap());
}

#[test]
fn gitlab() {
    check_stand_in(HostKind::GitLab);
}

#[test]
fn gerrit() {
    check_stand_in(HostKind::Gerrit);
}

#[test]
fn bitbucket_cloud() {
    check_stand_in(HostKind::BitbucketCloud);
}

#[test]
fn bitbucket_data_center() {
    check_stand_in(HostKind::BitbucketDataCenter);
}

/// Without a live manifest, one for a plain Git server takes its place.
#[test]
fn live() {
    let (mut site, server) = (Site::new().unwrap(), StandIn::start(HostKind::Git).unwrap());
    server.repo("sdk/core").unwrap().commit(&[("a.txt", "text")]).unwrap();
    server.install(&mut site, "vendor");
    site.save().unwrap();
    let file = std::env::var_os("CODEINDEX_LIVE_MANIFEST").map_or_else(|| site.manifest_path(), PathBuf::from);
    let manifest = Manifest::load(&[file]).unwrap();
    for source in &manifest.index.spec.sources {
        let listed = check_reading(&Host::connect(source, &manifest.secrets).unwrap());
        println!("{} keeps the contract, with {} repositories", source.name, listed.len());
    }
}
