//! What one cell takes another's word for: nothing.

use anyhow::{Result, ensure};
use codeindex_e2e::{
    cells::{Cells, place},
    issuer::Issuer,
    local::TOKEN,
    programs::eventually,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{hellos, site_owned_by};

const FEW: &str = "the-token-that-sees-only-the-first";

/// Posts a message to the second partition. Gives the status and the reply.
fn post(
    cells: &Cells,
    path: &str,
    cell: Option<&str>,
    caller: Option<&str>,
    message: impl Serialize,
) -> Result<(u16, Vec<u8>)> {
    let up = cells.at(place("1-0"));
    let mut request = up.http.post(format!("{}/peer/{path}", up.base)).body(rmp_serde::to_vec_named(&message)?);
    request = cell.into_iter().fold(request, |request, token| request.header("codeindex-cell", token));
    let response = caller.into_iter().fold(request, |request, token| request.bearer_auth(token)).send()?;
    Ok((response.status().as_u16(), response.bytes()?.into()))
}

fn asking(ask: Value) -> Value {
    json!({"partitions": 2, "partition": 1, "ask": ask})
}

#[test]
fn a_cell_answers_only_its_own_peers_and_only_with_what_the_caller_may_see() -> Result<()> {
    let (mut site, repos) = site_owned_by(&[2], &[&[1], &[1]])?;
    site.token("few", FEW, &["**/r0"]);
    let cells = Cells::start(site, 2, 1)?;
    let token = |changes| cells.token_of(place("0-0"), changes);
    let (genuine, offer) = (token(json!({}))?, asking(json!("Offer")));

    let claims: Value = jsonwebtoken::dangerous::insecure_decode(&genuine)?.claims;
    let not_cells = [
        TOKEN.to_owned(),
        token(json!({"aud": "codeindex"}))?,
        token(json!({"aud": "codeindex.dev/peers/another-index"}))?,
        token(json!({"sub": "system:serviceaccount::default"}))?,
        token(json!({"sub": "system:serviceaccount:elsewhere:test-0-0"}))?,
        token(json!({"exp": 1}))?,
        Issuer::start()?.token(claims)?,
    ];
    for cell in not_cells.iter().map(|token| Some(token.as_str())).chain([None]) {
        assert_eq!(post(&cells, "call", cell, Some(TOKEN), &offer)?.0, 401, "{cell:?}");
        assert_eq!(post(&cells, "hints", cell, None, json!([{"listing": {"source": "git"}}]))?.0, 401, "{cell:?}");
    }
    for caller in [None, Some("a-guess"), Some(genuine.as_str())] {
        assert_eq!(post(&cells, "call", Some(&genuine), caller, &offer)?.0, 401, "{caller:?}");
    }
    assert!(cells.at(place("1-0")).call_as(&genuine, "list_repos", json!({})).unwrap_err().to_string().contains("401"));
    assert_eq!(post(&cells, "call", Some(&genuine), Some(TOKEN), "no message")?.0, 400);

    let version = |caller| {
        let (_, offer) = post(&cells, "call", Some(&genuine), Some(caller), &offer)?;
        anyhow::Ok(rmp_serde::from_slice::<Value>(&offer)?["version"].clone())
    };
    let read = |caller, version: &Value, repo: &str| {
        let tool =
            json!({"name": "read_file", "arguments": {"repo": repo, "path": "main.rs"}, "repo": repo, "notices": []});
        let ask = asking(json!({"Within": {"version": version, "task": {"Tool": tool}}}));
        let (status, reply) = post(&cells, "call", Some(&genuine), Some(caller), ask)?;
        anyhow::Ok((status, String::from_utf8_lossy(&reply).replace(repo, "REPO")))
    };
    let (of_all, of_few, hidden) = (version(TOKEN)?, version(FEW)?, format!("git/{}", repos[1].0));
    assert!(read(TOKEN, &of_all, &hidden)?.1.contains("fn hello"));
    assert_eq!(read(FEW, &of_few, &hidden)?, (422, "No repository matches `REPO`.\n".into()));
    assert_eq!(read(FEW, &of_few, &hidden)?, read(FEW, &of_few, "git/missing")?);
    assert_eq!(read(FEW, &of_all, &hidden)?.0, 409);
    Ok(())
}

#[test]
fn a_call_counts_once_and_a_revocation_holds_on_every_cell() -> Result<()> {
    let (mut site, repos) = site_owned_by(&[2], &[&[0], &[1]])?;
    site.token("few", FEW, &["**"]);
    site.spec["limits"]["callsPerMinute"] = json!(1);
    let mut cells = Cells::start(site, 2, 1)?;
    let audited = |cell| cells.at(place(cell)).log().lines().filter(|line| line.contains("audit")).count();

    assert_eq!(cells.at(place("0-0")).files("hello")?, hellos(&repos));
    assert_eq!((audited("0-0"), audited("1-0")), (1, 0));
    assert!(repos.iter().all(|(path, _)| cells.at(place("0-0")).log().contains(&format!("git/{path}"))));
    assert_eq!(cells.at(place("1-0")).files("hello")?, hellos(&repos));
    assert!(cells.running().all(|(_, up)| !up.log().contains(TOKEN)));

    cells.site.spec["limits"]["callsPerMinute"] = json!(1_000_000);
    cells.site.spec["access"]["grants"][1]["repos"] = json!(["**/r0"]);
    cells.site.save()?;
    cells.running().try_for_each(|(_, up)| {
        eventually(|| {
            let listed = up.call_as(FEW, "list_repos", json!({}))?.text;
            ensure!(listed.starts_with("1 repo.") && up.files("hello")? == hellos(&repos), "{listed}");
            Ok(())
        })
    })
}
