//! `sources[].permissions`, from the token to the answer.

use anyhow::Result;
use codeindex_crds::HostKind;
use codeindex_e2e::{
    gitea::Gitea,
    issuer::Issuer,
    local::{Site, TOKEN},
    repo::Repo,
    standin::{ADMIN, StandIn},
};
use serde_json::{Value, json};

use super::{FILES, WORD, explain::explain, grant, search, seen, site_with, wait_for_log, wait_to_see};

fn require_permissions(site: &mut Site, issuer: &Issuer, mut identity: Value, ttl: &str) {
    issuer.install(site, "sso");
    grant(site, json!({"to": {"issuer": "sso"}, "repos": ["**"]}));
    identity["issuer"] = json!("sso");
    site.spec["sources"][0]["permissions"] =
        json!({"secretRef": {"name": "admin"}, "identity": identity, "cacheTTL": ttl, "exempt": [{"token": "all"}]});
}

fn install_admin(site: &mut Site, host: &StandIn) {
    host.credential(ADMIN).iter().for_each(|(key, value)| site.secret("admin", key, value));
}

#[test]
fn gitea_decides_among_what_is_granted() -> Result<()> {
    let (gitea, issuer, mut site) = (Gitea::start()?, Issuer::start()?, Site::new()?);
    let code = Repo::create(site.folder.path().join("code"))?;
    code.commit(FILES)?;
    let provider = gitea.create_auth_source("sso")?;
    gitea.create_user("bot")?;
    for login in ["ann", "tina", "bob"] {
        gitea.create_user(login)?;
        gitea.link_identity(login, provider, &format!("id-of-{login}"))?;
    }
    gitea.create_org("acme")?;
    ["acme/api", "acme/keys", "acme/web"].iter().try_for_each(|path| gitea.import_repo(path, &code.path))?;
    gitea.create_team("acme", "mirror", &["repo.code"], &["bot"], &[])?;
    let team = gitea.create_team("acme", "pay", &["repo.code"], &["ann", "bob"], &["api", "keys"])?;
    gitea.create_team("acme", "triage", &["repo.issues"], &["tina"], &[])?;
    gitea.block_user("bob")?;

    site.spec["sources"] = json!([{"name": "git", "gitea": {"url": gitea.url()}, "secretRef": {"name": "reader"}}]);
    site.secret("reader", "token", &gitea.token("bot")?);
    site.secret("admin", "token", gitea.admin_token());
    require_permissions(&mut site, &issuer, json!({"provider": provider.to_string()}), "2s");
    site.spec["access"]["grants"][1]["except"] = json!(["**/keys"]);
    site.token("ci", "a-token-that-is-not-exempt", &["**"]);
    let up = site.up()?;
    let token = |login: &str| issuer.token(json!({"sub": format!("id-of-{login}"), "preferred_username": "ann"}));

    assert_eq!(seen(&up, TOKEN)?, ["git/acme/api", "git/acme/keys", "git/acme/web"]);
    wait_to_see(&up, &token("ann")?, &["git/acme/api"])?;
    let read = |repo| up.call_as(&token("ann")?, "read_file", json!({"repo": repo, "path": "lib.rs"}));
    assert!(!read("git/acme/api")?.is_error && read("git/acme/web")?.is_error);
    for login in ["tina", "bob"] {
        let told = search(&up, &token(login)?)?;
        assert!(!told.contains("acme") && !told.contains("could not be checked"), "{login}: {told}");
    }
    for stranger in [&token("nobody")?, "a-token-that-is-not-exempt"] {
        let told = search(&up, stranger)?;
        assert!(told.contains("names no account") && !told.contains("acme"), "{told}");
    }
    assert!(explain(&site, "api", Some("sub=id-of-ann"))?.contains("the host confirms it"));
    assert!(explain(&site, "api", Some("sub=id-of-tina"))?.starts_with("git/acme/api is hidden by host"));

    gitea.remove_member(team, "ann")?;
    wait_to_see(&up, &token("ann")?, &[])?;
    gitea.add_reader("acme/web", "ann")?;
    wait_to_see(&up, &token("ann")?, &["git/acme/web"])
}

#[test]
fn every_other_host_gates_its_source_and_gerrit_only_its_default_branch() -> Result<()> {
    use HostKind::{BitbucketCloud, BitbucketDataCenter, Gerrit, GitHub, GitLab};

    let issuer = Issuer::start()?;
    let ann = issuer.token(json!({"login": "ann", "email": "ann@example.test", "email_verified": true}))?;
    for kind in [GitHub, GitLab, Gerrit, BitbucketCloud, BitbucketDataCenter] {
        let (host, mut site) = (StandIn::start(kind)?, Site::new()?);
        let api = host.repo("acme/api")?;
        api.commit(FILES)?;
        api.git(["branch", "release"])?;
        host.world().host("acme/web", &api);
        host.world().add_user("ann");
        host.world().repo("acme/api").readers.insert("ann".into());
        host.install(&mut site, "git");
        site.spec["sources"][0]["owners"] = json!(["acme"]);
        site.spec["sources"][0]["branches"] = json!(["release"]);
        site.sync()?;
        // With no further sync, only the server can apply what follows.
        site.spec["suspend"] = json!(true);
        install_admin(&mut site, &host);
        let (claim, matches) = if kind == BitbucketCloud { ("email", "email") } else { ("login", "username") };
        require_permissions(&mut site, &issuer, json!({"claim": claim, "matches": matches}), "1h");
        let up = site.start()?;

        wait_to_see(&up, &ann, &["git/acme/api"])?;
        host.world().requests.clear();
        let on_release = up.call_as(&ann, "read_file", json!({"repo": "api", "path": "lib.rs", "ref": "release"}))?;
        assert_eq!(on_release.text.contains(WORD), kind != Gerrit, "{kind}: {}", on_release.text);
        assert_eq!(host.world().requests, [""; 0], "{kind}: the answer is cached");
    }
    Ok(())
}

#[test]
fn a_host_that_cannot_be_asked_denies_and_tells_only_those_with_a_grant_in_it() -> Result<()> {
    let (host, issuer) = (StandIn::start(HostKind::Gitea)?, Issuer::start()?);
    let (mut site, _) = site_with(&["sdk"])?;
    let plain = site.spec["sources"][0].clone();
    host.repo("acme/api")?.commit(FILES)?;
    host.world().add_user("ann");
    host.world().repo("acme/api").readers.insert("ann".into());
    host.install(&mut site, "forge");
    site.spec["sources"].as_array_mut().unwrap().push(plain);
    install_admin(&mut site, &host);
    require_permissions(&mut site, &issuer, json!({"matches": "username"}), "1s");
    site.token("outsider", "a-token-for-the-other-source", &["git/**"]);
    let up = site.up()?;
    let (ann, both) = (issuer.token(json!({}))?, ["forge/acme/api", "git/sdk"]);
    wait_to_see(&up, &ann, &both)?;

    host.world().faults.down = true;
    wait_to_see(&up, &ann, &["git/sdk"])?;
    assert!(search(&up, &ann)?.contains("Source forge is left out: permissions could not be checked"));
    wait_for_log(&up, "forge: cannot check permissions")?;
    host.world().faults.down = false;
    wait_to_see(&up, &ann, &both)?;

    // Without its credential the source is hidden even from the exempt.
    site.secret("admin", "token", "");
    site.save()?;
    wait_to_see(&up, TOKEN, &["git/sdk"])?;
    assert!(search(&up, &ann)?.contains("Source forge is left out"));
    assert!(!search(&up, "a-token-for-the-other-source")?.contains("forge"));
    wait_for_log(&up, "spec.sources[0].permissions: Secret")?;
    install_admin(&mut site, &host);
    site.save()?;
    wait_to_see(&up, &ann, &both)
}
