//! Headless Chromium, driven over WebDriver.

use std::{
    fs::{self, File},
    process::{Child, Command},
};

use anyhow::{Context, Result, ensure};
use reqwest::blocking::Client;
use rustix::process::geteuid;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::programs::{eventually, tool};

/// Leads to loopback, as a name would whose DNS a stranger controls. No other name resolves.
pub const REBOUND_HOST: &str = "rebound.test";
/// Typed, it presses that key.
pub const ENTER: char = '\u{e007}';

pub struct Browser {
    driver: Child,
    http: Client,
    /// The session's URL.
    session: String,
    _folder: TempDir,
}

impl Browser {
    pub fn start() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let log = folder.path().join("log");
        let mut command = Command::new(tool("chromedriver")?);
        command.arg("--port=0").envs([("HOME", folder.path()), ("TMPDIR", folder.path())]);
        let driver = command.stdout(File::create(&log)?).spawn()?;
        let http = Client::builder().no_proxy().timeout(None).build()?;
        let mut browser = Self { driver, http, session: String::new(), _folder: folder };
        browser.session = eventually(|| {
            let said = fs::read_to_string(&log)?;
            let port = said.split_once("successfully on port ").and_then(|(_, rest)| rest.split_once('.'));
            Ok(format!("http://127.0.0.1:{}/session", port.with_context(|| said.clone())?.0))
        })?;

        let names = format!("--host-resolver-rules=MAP {REBOUND_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        let mut flags =
            vec!["--headless", "--no-proxy-server", "--disable-dev-shm-usage", "--window-size=1040,860", &names];
        // Chromium has no sandbox for root. It opens only the test's own pages.
        flags.extend(geteuid().is_root().then_some("--no-sandbox"));
        let started =
            browser.post("", json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": flags}}}}))?;
        browser.session += &format!("/{}", started["sessionId"].as_str().context("no session")?);
        Ok(browser)
    }

    pub fn open(&self, url: &str) -> Result<()> {
        self.post("/url", json!({"url": url})).map(drop)
    }

    /// The value of a JavaScript expression.
    pub fn evaluate(&self, expression: &str) -> Result<Value> {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// The text of each element that a CSS selector matches.
    pub fn texts(&self, selector: &str) -> Result<Vec<String>> {
        let texts =
            self.evaluate(&format!("[...document.querySelectorAll({})].map(it => it.textContent)", json!(selector)))?;
        Ok(serde_json::from_value(texts)?)
    }

    /// Follows the first link that has this in its text.
    pub fn click(&self, text: &str) -> Result<()> {
        self.post(&format!("/element/{}/click", self.find("partial link text", text)?), json!({})).map(drop)
    }

    pub fn type_into(&self, selector: &str, text: &str) -> Result<()> {
        self.post(&format!("/element/{}/value", self.find("css selector", selector)?), json!({"text": text})).map(drop)
    }

    fn find(&self, using: &str, value: &str) -> Result<String> {
        let found = self.post("/element", json!({"using": using, "value": value}))?;
        Ok(found.as_object().and_then(|it| it.values().next()?.as_str()).context("no element")?.to_owned())
    }

    fn post(&self, path: &str, body: Value) -> Result<Value> {
        let answer = self.http.post(format!("{}{path}", self.session)).json(&body).send()?;
        let (succeeded, mut answer) = (answer.status().is_success(), answer.json::<Value>()?);
        ensure!(succeeded, "{path} {body}: {}", answer["value"]["message"]);
        Ok(answer["value"].take())
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.http.delete(&self.session).send();
        let _ = self.driver.kill();
        let _ = self.driver.wait();
    }
}
