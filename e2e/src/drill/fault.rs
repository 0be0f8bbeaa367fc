//! The faults, and how each is brought about.

use std::{
    fs::{self, File, Permissions},
    io::Write,
    os::unix::fs::{FileExt, PermissionsExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use codeindex_volume::{Catalog, Repo, Volume};
use rand::{RngExt, seq::IndexedRandom};

use super::{Drill, origin::STEADY, strays::entries};
use crate::{
    programs::{eventually, output},
    standin::{Faults, Throttle},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Fault {
    KillJob,
    KillServer,
    KillZoekt,
    WedgeZoekt,
    KillOperator,
    KillReplica,
    StopApiServer,
    HostFails,
    HostHangs,
    HostThrottles,
    FetchCutShort,
    FillDisk,
    TruncateShard,
    CorruptShard,
    CorruptMirror,
    CorruptCatalog,
    RestoreVolume,
    LoseVolume,
}

impl Fault {
    /// Kills that need no cluster.
    pub const KILLS: [Self; 3] = [Self::KillJob, Self::KillServer, Self::KillZoekt];
    pub const OF_HOST: [Self; 4] = [Self::HostFails, Self::HostHangs, Self::HostThrottles, Self::FetchCutShort];
    pub const OF_VOLUME: [Self; 7] = [
        Self::WedgeZoekt,
        Self::TruncateShard,
        Self::CorruptShard,
        Self::CorruptMirror,
        Self::CorruptCatalog,
        Self::RestoreVolume,
        Self::LoseVolume,
    ];
    /// For two replicas on a cluster.
    pub const OF_CLUSTER: [Self; 4] = [Self::KillJob, Self::KillOperator, Self::KillReplica, Self::StopApiServer];

    /// One search is in flight at a time.
    pub(super) fn searches_that_may_fail(self) -> u64 {
        match self {
            Self::KillReplica => 1,
            Self::KillServer | Self::KillZoekt => u64::MAX,
            // Zoekt, or the server, dies of reading a mapped file that has shrunk, or is restarted for its folder.
            _ if Self::OF_VOLUME.contains(&self) && self != Self::CorruptCatalog => u64::MAX,
            _ => 0,
        }
    }
}

impl Drill<'_> {
    /// Returns once the fault is over. Tells whether it met a sync at work on a repository.
    pub(super) fn strike(&mut self, fault: Fault) -> Result<bool> {
        let volume = self.stage.volumes().choose(&mut self.random).context("no volume")?.clone();
        if fault == Fault::KillJob {
            // Most of a Job's time goes to waiting, when a kill would prove little.
            eventually(|| is_at_work(self.stage.volumes()).then_some(()).context("no Job has taken up a push"))?;
            self.pause(0..120);
        }
        let met_work = is_at_work(self.stage.volumes());
        let throttle = Throttle { requests: usize::MAX, status: 429, retry_after: Some(1) };
        match fault {
            Fault::HostFails => self.upset_host(Faults { down: true, ..Faults::default() }),
            Fault::HostHangs => self.upset_host(Faults { hangs: true, ..Faults::default() }),
            Fault::HostThrottles => self.upset_host(Faults { throttle: Some(throttle), ..Faults::default() }),
            Fault::FetchCutShort => self.upset_host(Faults { cuts_packs: true, ..Faults::default() }),
            Fault::FillDisk => self.fill_disk(&volume),
            Fault::TruncateShard | Fault::CorruptShard => self.damage_shard(&volume, fault == Fault::TruncateShard),
            Fault::WedgeZoekt => self.wedge_zoekt(&volume),
            Fault::CorruptMirror => self.damage_mirror(&volume),
            Fault::CorruptCatalog => self.damage_catalog(&volume),
            Fault::RestoreVolume => self.restore(&volume),
            Fault::LoseVolume => self.load.excusing_damage(|| empty(&volume)),
            _ => self.stage.kill(fault),
        }?;
        Ok(met_work)
    }

    fn upset_host(&mut self, faults: Faults) -> Result<()> {
        let host = &self.origin.host;
        let fetches =
            |world: &crate::standin::World| if faults.cuts_packs { world.packs_cut } else { world.requests.len() };
        let before = fetches(&host.world());
        host.world().faults = faults.clone();
        let felt = eventually(|| (fetches(&host.world()) > before).then_some(()).context("no sync has met the fault"));
        self.pause(500..3000);
        host.world().faults = Faults::default();
        felt
    }

    /// While something else takes every block that comes free, a repository is revoked, and must be hidden and deleted.
    fn fill_disk(&mut self, volume: &Volume) -> Result<()> {
        let doomed = self.load.add_doomed()?;
        let number = published(volume, &doomed)?.number;
        ensure!(volume.disk().is_some_and(|disk| disk.capacity_bytes <= 1 << 30), "only a small disk is filled");
        let path = volume.root().join("ballast");
        let mut ballast = File::create(&path)?;
        let mut fill = || while ballast.write_all(&[1; 4096]).is_ok() {};
        fill();
        self.load.revoke(&doomed, &mut fill)?;
        eventually(|| {
            fill();
            ensure!(!volume.mirror(number).exists(), "the mirror of {doomed} still takes room");
            Ok(())
        })?;
        Ok(fs::remove_file(path)?)
    }

    fn damage_shard(&mut self, volume: &Volume, truncate: bool) -> Result<()> {
        let path = *STEADY.choose(&mut self.random).context("no repository")?;
        self.load.excusing_damage(|| {
            eventually(|| {
                let index = published(volume, path)?.index.context("it has no index")?;
                self.damage(&volume.shard(index.base.id, 0), truncate)
            })
        })
    }

    /// Some damage makes Zoekt read a shard for ever, and take ever more memory. A pipe holds it up at no cost.
    fn wedge_zoekt(&mut self, volume: &Volume) -> Result<()> {
        let pipe = volume.shards().join("pipe_v16.00000.zoekt");
        eventually(|| {
            output(Command::new("mkfifo").arg(&pipe))?;
            self.pause(2000..3000);
            // A pass may have taken it for a stray.
            let _ = fs::remove_file(&pipe);
            self.load.expect_notice("a newer index is loading")
        })
    }

    fn damage_catalog(&mut self, volume: &Volume) -> Result<()> {
        // A newer base may replace the file first.
        eventually(|| {
            let mut files = entries(volume.root())?;
            files.retain(|file| file.extension().is_some_and(|end| end == "json") && *file != volume.progress_path());
            let (file, truncate) = (files.choose(&mut self.random).context("no catalog")?, self.random.random());
            self.damage(file, truncate)
        })
    }

    fn damage_mirror(&mut self, volume: &Volume) -> Result<()> {
        let path = *STEADY.choose(&mut self.random).context("no repository")?;
        // A repack may take the file first.
        eventually(|| {
            let mirror = volume.mirror(published(volume, path)?.number);
            let folder =
                *["objects/pack", "objects/pack", "refs/pins"].choose(&mut self.random).context("no folder")?;
            let file = entries(&mirror.join(folder))?.choose(&mut self.random).context("no file")?.clone();
            let truncate = self.random.random();
            self.damage(&file, truncate)
        })
    }

    /// Cuts the file short, or overwrites a part of it, in place.
    fn damage(&mut self, path: &Path, truncate: bool) -> Result<()> {
        fs::set_permissions(path, Permissions::from_mode(0o664))?;
        let file = File::options().write(true).open(path)?;
        let length = file.metadata()?.len();
        ensure!(length > 0, "{path:?} is empty");
        let at = self.random.random_range(0..length);
        Ok(if truncate {
            file.set_len(at)
        } else {
            file.write_all_at(&vec![0xff; (length - at).min(512) as usize], at)
        }?)
    }

    /// The copy is taken in mid-flight. It holds a repository that is revoked before it is put back, while the host is
    /// down and cannot say so again.
    fn restore(&mut self, volume: &Volume) -> Result<()> {
        let doomed = self.load.add_doomed()?;
        let backup = tempfile::tempdir()?;
        eventually(|| {
            copy(volume.root(), backup.path())?;
            published(&Volume::at(backup.path()), &doomed)
        })?;
        self.load.revoke(&doomed, &mut || {})?;
        self.pause(1500..2500);
        self.origin.host.world().faults.down = true;
        self.load.excusing_damage(|| {
            empty(volume)?;
            copy(backup.path(), volume.root())?;
            if self.random.random() { self.stage.kill(Fault::KillServer) } else { Ok(()) }
        })?;
        let answered = self.load.await_answer();
        self.pause(500..1500);
        self.origin.host.world().faults.down = false;
        answered
    }
}

fn is_at_work(volumes: &[Volume]) -> bool {
    let mut unfinished = volumes.iter().flat_map(|volume| entries(&volume.tmp()).unwrap_or_default());
    unfinished.any(|file| file.extension().is_some_and(|extension| extension == "working"))
}

pub(super) fn published(volume: &Volume, path: &str) -> Result<Repo> {
    let repos = Catalog::load(volume)?.context("there is no catalog")?.repos;
    let found = repos.values().find(|repo| repo.path == path && repo.hidden.is_none());
    Ok(Repo::clone(found.with_context(|| format!("the catalog has no {path}"))?))
}

/// Deletes all that is on the volume, whatever is at work on it.
fn empty(volume: &Volume) -> Result<()> {
    let doomed: Vec<PathBuf> = entries(volume.root())?;
    // What a sync writes meanwhile may stay, and make this fail.
    Command::new("rm").arg("-rf").args(doomed).stderr(Stdio::null()).status()?;
    Ok(())
}

/// Files that come and go meanwhile are left out, as they would be from a backup.
fn copy(from: &Path, to: &Path) -> Result<()> {
    Command::new("cp").arg("-a").args(entries(from)?).arg(to).stderr(Stdio::null()).status()?;
    Ok(())
}
