//! The recipe of docs/access.md, on a real Keycloak.

use anyhow::{Context, Result};
use codeindex_e2e::{
    issuer::AUDIENCE,
    keycloak::{Keycloak, PASSWORD},
};
use serde_json::{Value, json};

use super::{challenge, grant, knock, search, seen, site_with};

fn realm() -> Value {
    let mapper = |kind: &str, mut config: Value| {
        config["access.token.claim"] = json!("true");
        json!({"name": kind, "protocol": "openid-connect", "protocolMapper": kind, "config": config})
    };
    let audience = mapper("oidc-audience-mapper", json!({"included.custom.audience": AUDIENCE}));
    let groups = mapper("oidc-group-membership-mapper", json!({"claim.name": "groups", "full.path": "false"}));
    let client = |id: &str, mappers: Value| json!({"clientId": id, "publicClient": true, "directAccessGrantsEnabled": true, "protocolMappers": mappers});
    let user = |name: &str, group: &str| {
        json!({
            "username": name, "firstName": name, "lastName": name, "email": format!("{name}@example.test"),
            "enabled": true, "groups": [group], "credentials": [{"type": "password", "value": PASSWORD}],
        })
    };
    json!({
        "realm": "acme",
        "enabled": true,
        "groups": [{"name": "pay"}, {"name": "web"}, {"name": "sales"}],
        "clients": [client("agents", json!([audience, groups])), client("another-app", json!([groups]))],
        "users": [user("ann", "pay"), user("bob", "web"), user("cat", "sales")],
    })
}

#[test]
fn keycloak_users_see_their_groups_repositories_across_a_key_rotation() -> Result<()> {
    let keycloak = Keycloak::start()?;
    keycloak.create("", realm())?;
    let (mut site, _) = site_with(&["pay/api", "web/app"])?;
    let url = format!("{}/realms/acme", keycloak.url);
    site.spec["access"]["issuers"] = json!([{"name": "sso", "url": url, "audiences": [AUDIENCE]}]);
    for group in ["pay", "web"] {
        let to = json!({"issuer": "sso", "claims": {"groups": group}});
        grant(&mut site, json!({"to": to, "repos": ["git/{claims.groups}/**"]}));
    }
    let up = site.up()?;

    // As a client does, knowing nothing but the MCP endpoint.
    let field = |url: &str, pointer: &str| -> Result<String> {
        let document: Value = up.http.get(url).send()?.json()?;
        Ok(document.pointer(pointer).and_then(Value::as_str).with_context(|| document.to_string())?.to_owned())
    };
    let refusal = up.http.post(up.url()).send()?;
    let metadata = challenge(&refusal).split('"').find(|part| part.starts_with("http")).context("no metadata")?;
    assert_eq!(field(metadata, "/resource")?, up.url());
    let server = field(metadata, "/authorization_servers/0")?;
    let endpoint = field(&format!("{server}/.well-known/openid-configuration"), "/token_endpoint")?;
    let sign_in = |user| keycloak.sign_in(&endpoint, "agents", user);

    let ann = sign_in("ann")?;
    assert_eq!(seen(&up, &ann)?, ["git/pay/api"]);
    assert_eq!(seen(&up, &sign_in("bob")?)?, ["git/web/app"]);
    assert!(search(&up, &sign_in("cat")?)?.contains(r#"with groups ["sales"]"#));
    assert_eq!(knock(&up, &keycloak.sign_in(&endpoint, "another-app", "ann")?)?.status(), 401);

    let provider = "org.keycloak.keys.KeyProvider";
    let key = json!({"name": "next", "providerId": "rsa-generated", "providerType": provider, "config": {"priority": ["200"]}});
    keycloak.create("/acme/components", key)?;
    let rotated = sign_in("ann")?;
    assert_ne!(jsonwebtoken::decode_header(&rotated)?.kid, jsonwebtoken::decode_header(&ann)?.kid);
    assert_eq!(seen(&up, &rotated)?, ["git/pay/api"]);
    assert_eq!(seen(&up, &ann)?, ["git/pay/api"]);
    Ok(())
}
