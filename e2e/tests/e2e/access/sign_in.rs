//! OAuth, against the stand-in issuer.

use anyhow::Result;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use codeindex_e2e::{
    issuer::{AUDIENCE, Issuer},
    local::{Site, TOKEN},
};
use jiff::Timestamp;
use jsonwebtoken::{EncodingKey, Header};
use serde_json::{Value, json};

use super::{challenge, grant, knock, search, seen, site_with, wait_for_log, wait_for_status, wait_to_see};

fn site_of(issuer: &Issuer) -> Result<Site> {
    let (mut site, _) = site_with(&["pay/api", "web/app"])?;
    issuer.install(&mut site, "sso");
    grant(&mut site, json!({"to": {"issuer": "sso", "subject": "ann"}, "repos": ["git/pay/*"]}));
    Ok(site)
}

#[test]
fn only_a_whole_token_from_a_listed_issuer_is_accepted() -> Result<()> {
    let (issuer, other, unlisted) = (Issuer::start()?, Issuer::start_private()?, Issuer::start()?);
    let mut site = site_of(&issuer)?;
    other.install(&mut site, "other");
    grant(&mut site, json!({"to": {"issuer": "other", "subject": "bob"}, "repos": ["git/web/*"]}));
    let up = site.up()?;
    let good = issuer.token(json!({}))?;
    assert_eq!(seen(&up, &good)?, ["git/pay/api"]);
    assert_eq!(seen(&up, &other.token(json!({"sub": "bob"}))?)?, ["git/web/app"]);
    assert!(search(&up, &other.token(json!({}))?)?.starts_with(r#"No grant matches subject "ann" of issuer "other""#));

    let encode = |part: Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string());
    let claims = issuer.claims(json!({}));
    let parts: Vec<_> = good.split('.').collect();
    let now = Timestamp::now().as_second();
    for (token, reason) in [
        (issuer.token(json!({"aud": null}))?, "aud claim"),
        (issuer.token(json!({"iss": null}))?, "iss claim"),
        (issuer.token(json!({"exp": null}))?, "exp claim"),
        (issuer.token(json!({"sub": null}))?, "sub claim"),
        (issuer.token(json!({"aud": "another-app"}))?, "another audience"),
        (issuer.token(json!({"exp": now - 1}))?, "expired"),
        (issuer.token(json!({"nbf": now + 3000}))?, "not valid yet"),
        (format!("{}.{}.", encode(json!({"alg": "none"})), encode(claims.clone())), "asymmetric"),
        (jsonwebtoken::encode(&Header::default(), &claims, &EncodingKey::from_secret(&[7; 32])?)?, "asymmetric"),
        (format!("{}.{}.{}", parts[0], encode(issuer.claims(json!({"sub": "bob"}))), parts[2]), "signature"),
        (other.token(json!({"iss": issuer.url}))?, "signature"),
        (unlisted.token(json!({}))?, "not among access.issuers"),
        (format!("{TOKEN}x"), "neither"),
        ("x".repeat(40_000), "32 KiB"),
    ] {
        let response = knock(&up, &token)?;
        assert_eq!(response.status(), 401, "{reason}");
        let challenge = challenge(&response);
        assert!(challenge.contains(r#"error="invalid_token""#) && challenge.contains(reason), "{reason}: {challenge}");
        assert!(!up.log().contains(&token));
    }
    assert_eq!(unlisted.fetches(), 0);

    // Being remembered does not keep a token alive.
    let brief = issuer.token(json!({"exp": Timestamp::now().as_second() + 3}))?;
    wait_for_status(&up, &brief, 401)
}

#[test]
fn a_client_learns_where_to_sign_in_and_which_scopes_to_ask_for() -> Result<()> {
    let issuer = Issuer::start()?;
    let mut site = site_of(&issuer)?;
    site.spec["server"] = json!({"url": "https://code.example.test/search/mcp"});
    site.spec["access"]["issuers"][0]["scopes"] = json!(["openid"]);
    site.spec["access"]["issuers"][0]["requiredScopes"] = json!(["code:read"]);
    site.spec["access"]["issuers"][0]["jwksUrl"] = json!(format!("{}/keys", issuer.url));
    let up = site.up()?;

    let path = "/.well-known/oauth-protected-resource/search/mcp";
    let hints = format!(r#"resource_metadata="https://code.example.test{path}", scope="openid code:read""#);
    let anonymous = up.http.post(format!("{}/search/mcp", up.base)).send()?;
    assert_eq!(anonymous.status(), 401);
    assert!(challenge(&anonymous).ends_with(&hints), "{}", challenge(&anonymous));
    let metadata: Value = up.http.get(format!("{}{path}", up.base)).send()?.json()?;
    assert_eq!(metadata["resource"], "https://code.example.test/search/mcp");
    assert_eq!(metadata["authorization_servers"], json!([issuer.url]));
    assert_eq!(metadata["scopes_supported"], json!(["openid", "code:read"]));

    let lacking = knock(&up, &issuer.token(json!({"scope": "openid"}))?)?;
    assert_eq!(lacking.status(), 403);
    assert!(challenge(&lacking).contains(&format!(r#"{hints}, error="insufficient_scope""#)));
    let scoped = issuer.token(json!({"scope": "code:read", "aud": ["account", AUDIENCE]}))?;
    assert_eq!(seen(&up, &scoped)?, ["git/pay/api"]);
    Ok(())
}

#[test]
fn rotations_and_outages_of_the_issuer_lock_out_no_more_than_they_must() -> Result<()> {
    let issuer = Issuer::start()?;
    issuer.set_down(true);
    let mut site = site_of(&issuer)?;
    let up = site.up()?;
    let first = issuer.token(json!({}))?;
    assert_eq!(knock(&up, &first)?.status(), 503);
    assert_eq!(knock(&up, TOKEN)?.status(), 200);
    wait_for_log(&up, "spec.access.issuers[0]: cannot fetch the issuer's keys")?;

    issuer.set_down(false);
    assert_eq!(knock(&up, &first)?.status(), 200);
    issuer.rotate()?;
    assert_eq!(knock(&up, &issuer.token(json!({}))?)?.status(), 200);
    assert_eq!(knock(&up, &first)?.status(), 401);

    issuer.set_down(true);
    let during_outage = issuer.token(json!({"jti": "never seen before"}))?;
    grant(&mut site, json!({"to": {"issuer": "sso"}, "repos": ["git/web/*"]}));
    site.save()?;
    wait_to_see(&up, &during_outage, &["git/pay/api", "git/web/app"])
}

#[test]
fn grants_follow_claims_in_every_shape_and_deny_overrules_them() -> Result<()> {
    let issuer = Issuer::start()?;
    let mut site = site_of(&issuer)?;
    grant(&mut site, json!({"to": {"issuer": "sso", "claims": {"groups": "web"}}, "repos": ["git/web/*"]}));
    let by_role = json!({"issuer": "sso", "claims": {"staff": "true"}});
    grant(&mut site, json!({"to": by_role, "repos": ["git/{claims.realm.roles}/**"]}));
    let up = site.up()?;
    let as_bob = |mut claims: Value| {
        claims["sub"] = json!("bob");
        issuer.token(claims)
    };

    for claims in [
        json!({"groups": "web"}),
        json!({"groups": ["ops", "web"]}),
        json!({"staff": true, "realm": {"roles": ["web", "*", "**", "{pay,x}", "pa?"]}}),
    ] {
        assert_eq!(seen(&up, &as_bob(claims.clone())?)?, ["git/web/app"], "{claims}");
    }
    let told = search(&up, &as_bob(json!({"groups": ["ops"]}))?)?;
    assert!(told.starts_with(r#"No grant matches subject "bob" of issuer "sso", with groups ["ops"]"#), "{told}");
    let told = search(&up, &as_bob(json!({"_claim_names": {"groups": "src1"}}))?)?;
    assert!(told.starts_with("No grant matches") && told.contains("overflow marker"), "{told}");

    let bob = as_bob(json!({"groups": "web"}))?;
    site.spec["access"]["deny"] = json!([{"issuer": "sso", "subject": "bob"}]);
    site.save()?;
    wait_to_see(&up, &bob, &[])?;
    assert!(search(&up, &bob)?.contains("access.deny"));
    assert_eq!(seen(&up, &issuer.token(json!({}))?)?, ["git/pay/api"]);
    Ok(())
}
