//! Who may call, what each caller sees, and how soon that changes.

mod explain;
mod guards;
pub mod hooks;
mod invisibility;
mod keycloak;
mod permissions;
mod reload;
mod sign_in;

use anyhow::{Result, ensure};
use codeindex_e2e::{
    local::{Site, Up, files_in, post_call},
    programs::eventually,
    repo::Repo,
};
use reqwest::blocking::Response;
use serde_json::{Value, json};

/// Every repository in these scenarios has it.
const WORD: &str = "needle";
const FILES: &[(&str, &str)] = &[("lib.rs", "pub fn needle() {}\n")];

fn site_with(paths: &[&str]) -> Result<(Site, Vec<Repo>)> {
    let mut site = Site::new()?;
    let repos: Vec<_> = paths.iter().map(|path| site.repo(path)).collect::<Result<_>>()?;
    repos.iter().try_for_each(|repo| repo.commit(FILES).map(drop))?;
    Ok((site, repos))
}

fn grant(site: &mut Site, grant: Value) {
    site.spec["access"]["grants"].as_array_mut().unwrap().push(grant);
}

fn search(up: &Up, token: &str) -> Result<String> {
    Ok(up.call_as(token, "search_code", json!({"query": WORD}))?.text)
}

/// The repositories in which the holder of `token` finds code.
fn seen(up: &Up, token: &str) -> Result<Vec<String>> {
    let files = files_in(&search(up, token)?);
    let mut repos: Vec<_> = files.iter().filter_map(|file| Some(file.split_once(' ')?.0.to_owned())).collect();
    repos.dedup();
    Ok(repos)
}

fn wait_to_see(up: &Up, token: &str, expected: &[&str]) -> Result<()> {
    eventually(|| {
        let seen = seen(up, token)?;
        ensure!(seen == expected, "sees {seen:?}, not {expected:?}");
        Ok(())
    })
}

fn knock(up: &Up, token: &str) -> Result<Response> {
    post_call(&up.http, &up.url(), token, "list_repos", json!({}))
}

fn wait_for_status(up: &Up, token: &str, expected: u16) -> Result<()> {
    eventually(|| {
        let status = knock(up, token)?.status();
        ensure!(status == expected, "HTTP {status}, not {expected}");
        Ok(())
    })
}

fn wait_for_log(up: &Up, text: &str) -> Result<()> {
    eventually(|| {
        ensure!(up.log().contains(text), "{text:?} is not in {}", up.log());
        Ok(())
    })
}

fn challenge(response: &Response) -> &str {
    response.headers()["www-authenticate"].to_str().unwrap()
}
