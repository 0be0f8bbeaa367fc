//! Listings that go wrong, and each host's own ways of listing.

use std::net::TcpListener;
use std::time::Duration;

use codeindex_crds::{HostKind, RepoFacts, Secrets, Visibility};
use codeindex_e2e::standin::{BOT, FOREIGN_URL, StandIn, Throttle};
use codeindex_hosts::{ErrorKind, Host};
use serde_json::json;

use super::{API_HOSTS, connect, connect_as, ls_remote, paths, source, wait};

/// A host with `acme/r0` and so on, of which the account can read those that `is_readable` picks.
fn host_with(kind: HostKind, count: usize, is_readable: fn(usize) -> bool) -> StandIn {
    let stand_in = StandIn::start(kind).unwrap();
    let repo = stand_in.repo("acme/r0").unwrap();
    repo.commit(&[("a.txt", "text")]).unwrap();
    for n in 1..count {
        stand_in.world().host(&format!("acme/r{n}"), &repo).readers.retain(|_| is_readable(n));
    }
    stand_in
}

fn on_every_host(check: impl Fn(HostKind) + Sync) {
    std::thread::scope(|scope| {
        for kind in API_HOSTS {
            let check = &check;
            std::thread::Builder::new().name(kind.to_string()).spawn_scoped(scope, move || check(kind)).unwrap();
        }
    });
}

#[test]
fn paging_ends_on_the_hosts_signal_and_a_failed_page_fails_the_listing() {
    on_every_host(|kind| {
        let stand_in = host_with(kind, 13, |n| n % 6 == 0);
        stand_in.world().faults.page_size = Some(2);
        let host = connect(&stand_in, json!({}));
        assert_eq!(paths(&wait(host.list()).unwrap()), ["acme/r0", "acme/r12", "acme/r6"]);

        stand_in.world().faults.failing_page = Some(2);
        let error = wait(host.list()).unwrap_err();
        assert!(error.kind() == ErrorKind::Unreachable && error.to_string().contains("500"), "{error}");
    });
}

#[test]
fn calls_grow_with_pages_not_repositories() {
    on_every_host(|kind| {
        let stand_in = host_with(kind, 1400, |_| true);
        let host = connect(&stand_in, json!({"branches": ["release/*"]}));
        assert_eq!(wait(host.list()).unwrap().len(), 1400);
        assert!(host.usage().requests <= 1400 / 50 + 1, "{:?}", host.usage());
        assert_eq!(host.usage().requests, stand_in.world().requests.len() as u64);
    });
}

#[test]
fn a_credential_treated_as_anonymous_is_an_error_not_a_short_list() {
    on_every_host(|kind| {
        let stand_in = host_with(kind, 2, |_| true);
        stand_in.world().repo("acme/r1").facts.visibility = Visibility::Public;
        stand_in.world().faults.dropped_headers = vec!["authorization"];
        for fields in [json!({}), json!({"owners": ["acme"]})] {
            let host = connect(&stand_in, fields);
            assert_eq!(wait(host.list()).unwrap_err().kind(), ErrorKind::Credential);
            assert_eq!(host.usage().requests, 1);
        }
    });
}

#[test]
fn without_a_credential_only_public_code_is_listed() {
    on_every_host(|kind| {
        let stand_in = host_with(kind, 2, |_| true);
        stand_in.world().repo("acme/r1").facts.visibility = Visibility::Public;
        let host =
            Host::connect(&source(stand_in.source(), json!({"owners": ["acme"]})), &Secrets::inline([])).unwrap();
        assert_eq!(paths(&wait(host.list()).unwrap()), ["acme/r1"]);
        assert!(ls_remote(&host, "acme/r1").unwrap().contains("refs/heads/main"));
        assert_eq!(wait(host.refs("acme/r0", &[])).unwrap_err().kind(), ErrorKind::Denied);
    });
}

#[test]
fn throttling_is_waited_out_within_a_bound_and_counted() {
    on_every_host(|kind| {
        let stand_in = host_with(kind, 1, |_| true);
        let (host, status) = (connect(&stand_in, json!({})), if kind == HostKind::GitHub { 403 } else { 429 });
        for retry_after in [Some(1), None] {
            stand_in.world().faults.throttle = Some(Throttle { requests: 1, status, retry_after });
            assert_eq!(paths(&wait(host.list()).unwrap()), ["acme/r0"]);
        }
        assert_eq!(host.usage().throttled, Duration::from_secs(1 + 2));

        stand_in.world().faults.throttle = Some(Throttle { requests: 1, status, retry_after: Some(3000) });
        let before = host.usage().requests;
        for _ in 0..2 {
            assert_eq!(wait(host.list()).unwrap_err().kind(), ErrorKind::Throttled);
        }
        assert_eq!(host.usage().requests - before, 1, "nothing is sent during the pause");
        assert!(wait(host.refs("acme/r0", &[])).unwrap().is_some(), "Git has its own limit");
    });
}

#[test]
fn a_host_that_is_down_or_elsewhere_is_named() {
    let stand_in = host_with(HostKind::GitLab, 1, |_| true);
    let keys = stand_in.credential(BOT);
    let error_of = |host| wait(connect_as(host, &keys, json!({})).list()).unwrap_err();
    let wrong_kind = error_of(json!({"gitea": {"url": stand_in.url()}}));
    assert!(wrong_kind.kind() == ErrorKind::Other && wrong_kind.to_string().contains("/api/v1/user"), "{wrong_kind}");

    let hangs_up = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", hangs_up.local_addr().unwrap());
    std::thread::spawn(move || hangs_up.incoming().take(4).for_each(drop));
    let down = error_of(json!({"gitlab": {"url": url}}));
    assert!(
        down.kind() == ErrorKind::Unreachable && down.to_string().starts_with(&format!("cannot reach {url}")),
        "{down}"
    );
}

#[test]
fn a_url_that_answers_404_to_everything_is_not_an_empty_listing() {
    on_every_host(|kind| {
        let stand_in = host_with(kind, 1, |_| true);
        let (elsewhere, owners) =
            (json!({kind.to_string(): {"url": stand_in.url() + "/wrong"}}), json!({"owners": ["acme"]}));
        let anonymous = Host::connect(&source(elsewhere.clone(), owners.clone()), &Secrets::inline([])).unwrap();
        for host in [anonymous, connect_as(elsewhere, &stand_in.credential(BOT), owners)] {
            assert_eq!(wait(host.list()).unwrap_err().kind(), ErrorKind::Other);
        }
    });
}

#[test]
fn facts_and_links_are_the_hosts_own() {
    let facts = RepoFacts {
        fork: true,
        archived: true,
        visibility: Visibility::Public,
        topics: vec!["go".into()],
        size: Some(4096),
    };
    let no_topics = RepoFacts { archived: false, topics: Vec::new(), ..facts.clone() };
    let only_archived = RepoFacts { archived: true, ..RepoFacts::default() };
    for (kind, expected, link) in [
        (HostKind::GitHub, facts.clone(), "/acme/r0/blob/{commit}/{path}?plain=1#L{line}"),
        (HostKind::GitLab, facts.clone(), "/acme/r0/-/blob/{commit}/{path}?plain=1#L{line}"),
        (HostKind::Gitea, facts.clone(), "/acme/r0/src/commit/{commit}/{path}?display=source#L{line}"),
        (HostKind::Gerrit, only_archived, "/plugins/gitiles/acme/r0/+/{commit}/{path}#{line}"),
        (HostKind::BitbucketCloud, no_topics, "/acme/r0/src/{commit}/{path}#lines-{line}"),
        (
            HostKind::BitbucketDataCenter,
            RepoFacts { size: None, ..facts.clone() },
            "/projects/acme/repos/r0/browse/{path}?at={commit}#{line}",
        ),
    ] {
        let stand_in = host_with(kind, 1, |_| true);
        stand_in.world().repo("acme/r0").facts = facts.clone();
        let listed =
            wait(connect(&stand_in, json!({"owners": ["acme"], "maxRepoSize": "1Gi"})).list()).unwrap().remove(0);
        assert_eq!(listed.facts, expected, "{kind}");
        assert_eq!(listed.link_template.unwrap().replace(FOREIGN_URL, "").replace(&stand_in.url(), ""), link);

        let own = wait(connect(&stand_in, json!({"linkTemplate": "https://x.example/{repo}/{path}"})).list()).unwrap();
        assert_eq!(own[0].link_template.as_deref(), Some("https://x.example/acme/r0/{path}"));
    }
}

#[test]
fn a_path_that_would_leave_the_host_is_left_out() {
    let stand_in = host_with(HostKind::GitLab, 3, |_| true);
    stand_in.world().repo("acme/r1").path = "acme/../../x".into();
    stand_in.world().repo("acme/r2").path = "acme/two\nlines".into();
    let host = connect(&stand_in, json!({}));
    assert_eq!(paths(&wait(host.list()).unwrap()), ["acme/r0"]);
    assert!(wait(host.remote("acme/../../x")).is_err());
}

#[test]
fn an_owner_may_be_a_user_or_a_subgroup() {
    for kind in [HostKind::GitHub, HostKind::GitLab, HostKind::Gitea] {
        let stand_in = host_with(kind, 2, |_| true);
        stand_in.world().add_user("ann");
        stand_in.world().repo("acme/r1").path = "ann/notes".into();
        assert_eq!(
            paths(&wait(connect(&stand_in, json!({"owners": ["ann"]})).list()).unwrap()),
            ["ann/notes"],
            "{kind}"
        );
    }
    for kind in [HostKind::GitLab, HostKind::Gerrit] {
        let stand_in = host_with(kind, 3, |_| true);
        stand_in.world().repo("acme/r1").path = "acme/sub/deep/api".into();
        stand_in.world().repo("acme/r2").path = "acme/subway/api".into();
        let host = connect(&stand_in, json!({"owners": ["acme/sub"]}));
        assert_eq!(paths(&wait(host.list()).unwrap()), ["acme/sub/deep/api"], "{kind}");
        assert!(
            wait(host.id_at("acme/sub/deep/api")).unwrap().is_some() && ls_remote(&host, "acme/sub/deep/api").is_ok()
        );
    }
}

#[test]
fn a_github_listing_cut_short_by_single_sign_on_is_an_error() {
    let github = host_with(HostKind::GitHub, 1, |_| true);
    github.world().faults.partial_sso = true;
    let error = wait(connect(&github, json!({})).list()).unwrap_err();
    assert!(error.to_string().contains("single sign-on"), "{error}");
}
