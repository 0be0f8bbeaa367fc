//! A real Keycloak with its database in memory.

use std::{
    fs::{self, File},
    net::{Ipv4Addr, TcpListener},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use reqwest::blocking::Client;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::programs::{eventually, tool};

/// The administrator's, and fit for any test account.
pub const PASSWORD: &str = "test-only";

/// Dropping it ends the server.
pub struct Keycloak {
    pub url: String,
    child: Child,
    http: Client,
    folder: TempDir,
}

impl Keycloak {
    pub fn start() -> Result<Self> {
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let (url, folder) = (format!("http://127.0.0.1:{port}"), tempfile::tempdir()?);
        let log = File::create(folder.path().join("log"))?;
        let child = Command::new(tool("keycloak")?)
            .args(["start", "--optimized", "--cache=local", "--http-enabled=true", "--http-host=127.0.0.1"])
            .args([format!("--http-port={port}"), format!("--hostname={url}")])
            .envs([("KC_BOOTSTRAP_ADMIN_USERNAME", "admin"), ("KC_BOOTSTRAP_ADMIN_PASSWORD", PASSWORD)])
            // It lives for seconds, too briefly for the optimising compiler to pay.
            .env("JAVA_OPTS_APPEND", "-XX:TieredStopAtLevel=1")
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()?;
        let keycloak = Self { url, child, http: Client::builder().no_proxy().build()?, folder };
        // On two busy cores, a start can outlast one wait.
        let started = (0..4).find_map(|_| eventually(|| keycloak.admin_token()).ok());
        let log = || fs::read_to_string(keycloak.folder.path().join("log")).unwrap_or_default();
        started.with_context(|| format!("Keycloak did not start: {}", log()))?;
        Ok(keycloak)
    }

    /// Posts to `/admin/realms<route>` as the administrator.
    pub fn create(&self, route: &str, body: Value) -> Result<()> {
        let request = self.http.post(format!("{}/admin/realms{route}", self.url)).bearer_auth(self.admin_token()?);
        let response = request.json(&body).send()?;
        ensure!(response.status().is_success(), "{route}: {} {}", response.status(), response.text()?);
        Ok(())
    }

    /// An access token for a user, from a client that allows direct grants.
    pub fn sign_in(&self, token_endpoint: &str, client: &str, user: &str) -> Result<String> {
        let form = [("grant_type", "password"), ("client_id", client), ("username", user), ("password", PASSWORD)];
        let answer: Value = self.http.post(token_endpoint).form(&form).send()?.json()?;
        Ok(answer["access_token"].as_str().with_context(|| format!("no token in {answer}"))?.to_owned())
    }

    fn admin_token(&self) -> Result<String> {
        self.sign_in(&format!("{}/realms/master/protocol/openid-connect/token", self.url), "admin-cli", "admin")
    }
}

impl Drop for Keycloak {
    fn drop(&mut self) {
        // Its start script passes this signal on to Java, and waits.
        let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
        let _ = self.child.wait();
    }
}
