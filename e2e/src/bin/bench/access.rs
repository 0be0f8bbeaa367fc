//! What access control costs a call, and how soon a revocation bites.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use codeindex_crds::HostKind;
use codeindex_e2e::{
    issuer::Issuer,
    local::{Site, Up, post_call},
    programs::eventually,
    repo::Repo,
    standin::{ADMIN, StandIn},
    table::{Table, quantile},
};
use codeindex_volume::{Catalog, RepoNumber, Volume};
use jiff::Timestamp;
use serde_json::{Value, json};

const REPOS: usize = 10_000;
const GRANTS: usize = 500;
const CALLS: usize = 2000;
const CACHE_TTL: Duration = Duration::from_secs(5);

pub fn run(table: &mut Table) -> Result<()> {
    let issuer = Issuer::start()?;
    for (what, with_host) in [("", false), (", with host permissions", true)] {
        let what = format!("Authentication and scope, warm, 10,000 repositories and 500 grants{what}");
        table.under(&what, warm_call(&issuer, with_host)?, Duration::from_micros(200));
    }
    let (on_host, by_edit) = revocations(&issuer)?;
    table.under("Access removed on the host, until denied (cacheTTL 5s), worst of 3", on_host, CACHE_TTL);
    table.under("Grant removed from the file of `up`, until denied", by_edit, Duration::from_secs(5));
    Ok(())
}

fn site_on(host: &StandIn, issuer: &Issuer, cache_ttl: Option<Duration>) -> Result<Site> {
    let mut site = Site::new()?;
    // Building it would take cores from what is timed.
    site.spec["semantic"] = json!({"enabled": false});
    host.install(&mut site, "git");
    host.world().add_user("ann");
    issuer.install(&mut site, "sso");
    if let Some(ttl) = cache_ttl {
        host.credential(ADMIN).iter().for_each(|(key, value)| site.secret("admin", key, value));
        let (identity, ttl) = (json!({"issuer": "sso", "matches": "username"}), format!("{}s", ttl.as_secs()));
        site.spec["sources"][0]["permissions"] =
            json!({"secretRef": {"name": "admin"}, "identity": identity, "cacheTTL": ttl});
    }
    Ok(site)
}

/// The median, by the server's audit log, from a request's arrival until its scope is made and its tool is found not to
/// exist. That includes reading and parsing the request, so it is an upper bound.
fn warm_call(issuer: &Issuer, with_host: bool) -> Result<Duration> {
    let host = StandIn::start(HostKind::Gitea)?;
    let mut site = site_on(&host, issuer, with_host.then_some(Duration::from_secs(3600)))?;
    let empty = Repo::create(site.folder.path().join("empty"))?;
    // Written directly, since how the repositories got onto the volume makes no difference to a scope.
    let mut catalog = Catalog::default();
    for number in 0..REPOS {
        let (path, mut world) = (format!("team-{}/repo-{number}", number % GRANTS), host.world());
        let hosted = world.host(&path, &empty);
        hosted.readers.extend((number / GRANTS).is_multiple_of(2).then(|| "ann".to_owned()));
        let (number, now) = (RepoNumber(catalog.take_number()), Some(Timestamp::now()));
        let (source, origin, host_id) = ("git".to_owned(), host.url(), hosted.id.to_string());
        let repo = codeindex_volume::Repo { number, source, origin, host_id, path, ..Default::default() };
        catalog.repos.insert(number, Arc::new(codeindex_volume::Repo { confirmed_at: now, checked_at: now, ..repo }));
    }
    let volume = Volume::create(site.volume().root())?;
    catalog.publish(&volume, &volume.lock()?)?;
    let of_team = |team| {
        let to = json!({"issuer": "sso", "claims": {"groups": format!("group-{team}")}});
        json!({"to": to, "repos": [format!("git/team-{team}/**")], "except": [format!("git/team-{team}/*-secrets")]})
    };
    site.spec["access"]["grants"] = (0..GRANTS).map(of_team).collect();
    site.spec["suspend"] = json!(true);
    let up = site.start()?;
    let groups: Vec<_> = (0..GRANTS).step_by(5).map(|team| format!("group-{team}")).collect();
    let token = issuer.token(json!({"groups": groups}))?;
    let expected = format!("{} repo", REPOS / 5 / if with_host { 2 } else { 1 });
    eventually(|| {
        let listed = up.call_as(&token, "list_repos", json!({}))?.text;
        ensure!(listed.replace(',', "").starts_with(&expected), "{listed}");
        Ok(())
    })?;

    for _ in 0..CALLS {
        post_call(&up.http, &up.url(), &token, "none", json!({}))?.error_for_status()?.bytes()?;
    }
    let log = up.log();
    let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let ours = lines.filter(|line| line["tool"] == "none" && line["outcome"] == "error");
    let micros: Vec<_> = ours.filter_map(|line| line["micros"].as_u64()).collect();
    ensure!(micros.len() == CALLS, "{} of {CALLS} calls were audited", micros.len());
    Ok(Duration::from_micros(quantile(&micros, 0.5)))
}

fn revocations(issuer: &Issuer) -> Result<(Duration, Duration)> {
    let host = StandIn::start(HostKind::Gitea)?;
    host.repo("acme/api")?.commit(&[("lib.rs", "fn charge() {}")])?;
    let mut site = site_on(&host, issuer, Some(CACHE_TTL))?;
    site.spec["access"]["grants"] = json!([{"to": {"issuer": "sso"}, "repos": ["**"]}]);
    let (up, token) = (site.up()?, issuer.token(json!({}))?);
    let allow = || {
        host.world().repo("acme/api").readers.insert("ann".into());
        time_until(&up, &token, true)
    };

    // Each removal follows at once on a fresh answer, which is the worst moment.
    let mut on_host = Duration::ZERO;
    for _ in 0..3 {
        allow()?;
        host.world().repo("acme/api").readers.remove("ann");
        on_host = on_host.max(time_until(&up, &token, false)?);
    }
    allow()?;
    site.spec["access"]["grants"] = json!([]);
    site.save()?;
    Ok((on_host, time_until(&up, &token, false)?))
}

fn time_until(up: &Up, token: &str, readable: bool) -> Result<Duration> {
    let began = Instant::now();
    eventually(|| {
        let answer = up.call_as(token, "read_file", json!({"repo": "git/acme/api", "path": "lib.rs"}))?;
        (answer.is_error != readable).then(|| began.elapsed()).context(answer.text)
    })
}
