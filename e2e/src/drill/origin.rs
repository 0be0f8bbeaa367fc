//! The host of a drill, and the record of what was pushed to it.

use std::{collections::BTreeMap, net::IpAddr};

use anyhow::{Context, Result, ensure};
use codeindex_crds::HostKind;
use codeindex_volume::Volume;
use parking_lot::Mutex;
use serde_json::json;

use super::fault::published;
use crate::{local::Site, repo::Repo, standin::StandIn};

pub const SOURCE: &str = "gh";
/// Granted, and pushed to all along. The last is large enough to get overlays.
pub const STEADY: [&str; 3] = ["open/api", "open/web", "open/large"];
/// Mirrored and pushed to like the others, and granted to nobody.
pub const SECRET: &str = "closed/vault";
/// Each push rewrites both with [`line`], so an answer that mixes two commits shows.
pub const FILES: [&str; 2] = ["a.py", "z.py"];
pub const MARK: &str = "drillmark";
const LARGE_FILES: usize = 2000;

pub fn line(path: &str, version: usize) -> String {
    format!("{MARK} = '{path} version {version}'")
}

pub struct Origin {
    pub host: StandIn,
    /// By path. Held while one is pushed to.
    repos: Mutex<BTreeMap<String, Repo>>,
    /// Each repository's commits, oldest first.
    commits: Mutex<BTreeMap<String, Vec<String>>>,
}

impl Origin {
    /// Also gives a site that mirrors it.
    pub fn start(address: IpAddr) -> Result<(Self, Site)> {
        let host = StandIn::start_on(HostKind::GitHub, address)?;
        let origin = Self { host, repos: Mutex::default(), commits: Mutex::default() };
        STEADY.iter().chain([&SECRET]).try_for_each(|path| origin.add(path))?;
        let large = origin.repos.lock()[STEADY[2]].clone();
        (0..LARGE_FILES).try_for_each(|number| large.write(format!("filler/{}/{number}", number / 50), ""))?;
        origin.push(STEADY[2])?;

        let mut site = Site::new()?;
        origin.host.install(&mut site, SOURCE);
        site.spec["access"]["grants"][0]["repos"] = json!([format!("{SOURCE}/open/*")]);
        Ok((origin, site))
    }

    /// Granted to nobody and never pushed to. Over 200 repositories give the catalog a base.
    pub fn add_idle(&self, count: usize) -> Result<()> {
        let mut paths = (0..count).map(|number| format!("idle/{number}"));
        let Some(first) = paths.next() else { return Ok(()) };
        let repo = self.host.repo(&first)?;
        repo.commit(&[("README", "Idle")])?;
        for path in paths {
            self.host.world().host(&path, &repo);
        }
        Ok(())
    }

    pub fn add(&self, path: &str) -> Result<()> {
        self.repos.lock().insert(path.into(), self.host.repo(path)?);
        self.push(path)
    }

    /// On record before the host has it.
    pub fn push(&self, path: &str) -> Result<()> {
        let repos = self.repos.lock();
        let (repo, before) = (&repos[path], self.commits(path));
        FILES.iter().try_for_each(|file| repo.write(file, line(path, before.len()) + "\n"))?;
        repo.git(["add", "--all"])?;
        let tree = repo.git(["write-tree"])?;
        let parent = before.last().into_iter().flat_map(|parent| ["-p", parent]);
        let commit = repo.git(["commit-tree", "-m", "Push", &tree].into_iter().chain(parent))?;
        self.commits.lock().entry(path.into()).or_default().push(commit.clone());
        repo.git(["update-ref", "HEAD", &commit]).map(drop)
    }

    pub fn commits(&self, path: &str) -> Vec<String> {
        self.commits.lock().get(path).cloned().unwrap_or_default()
    }

    pub fn count(&self) -> usize {
        self.commits.lock().len()
    }

    /// Answers come from one replica, and never show [`SECRET`].
    pub fn expect_published(&self, volume: &Volume) -> Result<()> {
        STEADY.iter().chain([&SECRET]).try_for_each(|path| {
            let repo = published(volume, path)?;
            let index = repo.index.with_context(|| format!("{path} has no index: {:?}", repo.error))?;
            let is_current = Some(&index.refs[0].commit) == self.commits(path).last();
            ensure!(is_current && !repo.rebuild, "{path} is behind on {:?}: {:?}", volume.root(), repo.error);
            let is_sound = |build| matches!(volume.condition(build), codeindex_volume::Condition::Untouched(_));
            ensure!(index.builds().all(is_sound), "{path} has a damaged shard");
            Ok(())
        })
    }
}
