//! The steady load: one caller who searches and reads, and one developer who pushes.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use reqwest::blocking::Client;
use serde_json::{Value, json};

use super::{
    Stage,
    oracle::{Oracle, Reading},
    origin::{FILES, MARK, Origin, SECRET, SOURCE, STEADY},
};
use crate::{
    local::{Answer, TOKEN, call},
    programs::eventually,
    standin::HOOK_SECRET,
};

const BETWEEN_CALLS: Duration = Duration::from_millis(40);
/// The server learns by an event that a shard was written to or deleted. Until then Zoekt answers from what is left.
const TIME_TO_NOTICE_DAMAGE: Duration = Duration::from_millis(500);
/// A Service sends connections to a dead pod for a moment. Nothing was sent, so any client may try again.
const CONNECTION_ATTEMPTS: usize = 20;

#[derive(Debug, Default)]
pub struct Counts {
    pub searches: u64,
    /// Searches that got an error, or no answer.
    pub failed: u64,
    pub warned: u64,
    /// Wrong answers within [`TIME_TO_NOTICE_DAMAGE`].
    pub excused: u64,
    pub pushes: u64,
    pub last_failure: String,
}

pub struct Load<'a> {
    stage: &'a dyn Stage,
    origin: &'a Origin,
    http: Client,
    oracle: Mutex<Oracle>,
    counts: Mutex<Counts>,
    finding: Mutex<Option<anyhow::Error>>,
    /// Held during a push.
    is_pushing: Mutex<bool>,
    is_damaging: AtomicBool,
    is_over: AtomicBool,
}

impl<'a> Load<'a> {
    pub fn new(stage: &'a dyn Stage, origin: &'a Origin) -> Self {
        let http = Client::builder().no_proxy().tls_certs_only([]).connect_timeout(Duration::from_secs(2)).build();
        Self {
            stage,
            origin,
            http: http.expect("a plain client can be made"),
            oracle: Mutex::default(),
            counts: Mutex::default(),
            finding: Mutex::default(),
            is_pushing: Mutex::default(),
            is_damaging: AtomicBool::default(),
            is_over: AtomicBool::default(),
        }
    }

    pub fn during<T>(&self, seed: u64, work: impl FnOnce() -> Result<T> + Send) -> Result<T>
    where
        T: Send,
    {
        let repeat = |step: fn(&Self, &mut StdRng) -> Result<()>| {
            let mut random = StdRng::seed_from_u64(seed);
            while !self.is_over.load(Ordering::Relaxed) {
                if let Err(finding) = step(self, &mut random) {
                    self.finding.lock().get_or_insert(finding);
                }
            }
        };
        thread::scope(|scope| {
            scope.spawn(|| repeat(Self::push));
            scope.spawn(|| repeat(Self::ask));
            // On a thread of its own, so that the load ends even if it panics.
            let outcome = scope.spawn(work).join();
            self.is_over.store(true, Ordering::Relaxed);
            outcome.unwrap_or_else(|_| Err(anyhow!("the drill panicked")))
        })
    }

    pub fn set_pushing(&self, is_pushing: bool) {
        *self.is_pushing.lock() = is_pushing;
    }

    pub fn has_found_fault(&self) -> bool {
        self.finding.lock().is_some()
    }

    /// Since the last call. Fails if an answer was wrong.
    pub fn take_counts(&self) -> Result<Counts> {
        self.finding.lock().take().map_or_else(|| Ok(std::mem::take(&mut *self.counts.lock())), Err)
    }

    pub fn excusing_damage(&self, damage: impl FnOnce() -> Result<()>) -> Result<()> {
        self.is_damaging.store(true, Ordering::SeqCst);
        damage()?;
        thread::sleep(TIME_TO_NOTICE_DAMAGE);
        self.is_damaging.store(false, Ordering::SeqCst);
        Ok(())
    }

    /// A search and a read must show the last push to every repository, with no warning.
    pub fn expect_everything(&self) -> Result<()> {
        let expect_latest = |answer: Answer, paths: &[&str], files: usize| {
            let reading = Reading::of(&answer.text, |path| self.origin.commits(path))?;
            let is_latest =
                |path: &&str| reading.shown.get(*path) == Some(&(self.origin.commits(path).len() - 1, files));
            ensure!(paths.iter().all(is_latest) && reading.warnings.is_empty(), "not whole yet: {}", answer.text);
            Ok(())
        };
        expect_latest(self.search()?, &STEADY, FILES.len())?;
        STEADY.iter().try_for_each(|path| expect_latest(self.read(path)?, &[path], 1))
    }

    pub fn expect_notice(&self, words: &str) -> Result<()> {
        let answer = self.search()?.text;
        ensure!(answer.contains(words), "{answer}");
        Ok(())
    }

    pub fn await_answer(&self) -> Result<()> {
        eventually(|| self.search().map(drop))
    }

    /// Makes a repository to be revoked, and gives its path once it is served.
    pub fn add_doomed(&self) -> Result<String> {
        let path = format!("open/doomed-{}-repo", self.origin.count());
        self.origin.add(&path)?;
        self.origin.host.deliver_listing_change(&self.hook_url(), HOOK_SECRET)?;
        eventually(|| self.search()?.text.contains(&format!("{path}@")).then_some(()).context("it is not served"))?;
        Ok(path)
    }

    /// Takes a repository from the service account, and waits until it is hidden. From then on it must never appear.
    pub fn revoke(&self, path: &str, meanwhile: &mut dyn FnMut()) -> Result<()> {
        self.origin.host.world().repo(path).readers.clear();
        let status = self.origin.host.deliver_listing_change(&self.hook_url(), HOOK_SECRET)?;
        ensure!(status.is_success(), "the webhook got {status}");
        eventually(|| {
            meanwhile();
            let answer = self.search()?;
            ensure!(!answer.is_error && !answer.text.contains(path), "{path} is not hidden: {}", answer.text);
            Ok(())
        })?;
        self.oracle.lock().revoked.insert(path.into());
        Ok(())
    }

    fn push(&self, random: &mut StdRng) -> Result<()> {
        thread::sleep(Duration::from_millis(random.random_range(50..400)));
        let is_pushing = self.is_pushing.lock();
        if *is_pushing {
            let path = STEADY.get(random.random_range(0..=STEADY.len())).unwrap_or(&SECRET);
            self.origin.push(path)?;
            self.counts.lock().pushes += 1;
            // Hosts do not deliver again.
            let _ = self.origin.host.deliver_push(&self.hook_url(), HOOK_SECRET, path);
        }
        Ok(())
    }

    fn ask(&self, random: &mut StdRng) -> Result<()> {
        thread::sleep(BETWEEN_CALLS);
        let (revoked, was_damaging) = (self.oracle.lock().revoked.clone(), self.is_damaging.load(Ordering::SeqCst));
        let read = STEADY.get(random.random_range(0..4 * STEADY.len()));
        let answer = read.map_or_else(|| self.search(), |path| self.read(path));
        let Answer { text, is_error } =
            answer.unwrap_or_else(|error| Answer { text: format!("{error:#}"), is_error: true });
        Oracle::expect_no_leak(&text, &revoked).with_context(|| text.clone())?;

        let mut counts = self.counts.lock();
        counts.searches += u64::from(read.is_none());
        if is_error {
            counts.failed += u64::from(read.is_none());
            counts.last_failure = text;
            return Ok(());
        }
        let judged = Reading::of(&text, |path| self.origin.commits(path)).and_then(|reading| {
            if read.is_some() {
                return Ok(());
            }
            counts.warned += u64::from(!reading.warnings.is_empty());
            self.oracle.lock().expect_candour(&reading, self.stage.volumes().len() > 1)
        });
        let is_excused = judged.is_err() && (was_damaging || self.is_damaging.load(Ordering::SeqCst));
        counts.excused += u64::from(is_excused);
        if is_excused { Ok(()) } else { judged.context(text) }
    }

    fn search(&self) -> Result<Answer> {
        self.call("search_code", &json!({"query": MARK, "context": 0}))
    }

    fn read(&self, path: &str) -> Result<Answer> {
        self.call("read_file", &json!({"repo": format!("{SOURCE}/{path}"), "path": FILES[0]}))
    }

    fn call(&self, tool: &str, arguments: &Value) -> Result<Answer> {
        let attempt = || call(&self.http, &format!("{}/mcp", self.stage.base()), TOKEN, tool, arguments.clone());
        let has_connected = |outcome: &Result<Answer>| {
            !outcome.as_ref().is_err_and(|error| error.downcast_ref().is_some_and(reqwest::Error::is_connect))
        };
        let retries = if self.stage.volumes().len() > 1 { CONNECTION_ATTEMPTS } else { 0 };
        std::iter::repeat_with(attempt).take(retries).find(has_connected).unwrap_or_else(attempt)
    }

    fn hook_url(&self) -> String {
        format!("{}/hooks/{SOURCE}", self.stage.base())
    }
}
