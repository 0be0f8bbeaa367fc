//! A cell as local processes, each of which can be killed: a server, its Zoekt, and one Job after another.
//!
//! The server is `codeindex up` with syncing suspended. A thread plays the kubelet and the operator: it starts the server
//! again when it has ended, and starts `codeindex sync` when the product's own [`next_sync`] says so.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command},
    sync::Arc,
    thread::{self, JoinHandle},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use codeindex_crds::{Demand, History, Manifest, Next, Run, RunEnd, next_sync};
use codeindex_volume::Volume;
use jiff::Timestamp;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{Fault, Stage, strays::entries};
use crate::{
    local::{Site, Up},
    programs::{codeindex, eventually, output},
};

const TICK: Duration = Duration::from_millis(20);
/// It bounds every wait for a retry or for a lost webhook, which keeps drills short.
const INTERVAL: &str = "1s";

/// A tmpfs, for as long as this lives. Mounting one needs root.
pub struct SmallDisk(PathBuf);

impl SmallDisk {
    pub fn mount(folder: &Path, size: &str) -> Result<Self> {
        fs::create_dir_all(folder)?;
        output(Command::new("mount").args(["-t", "tmpfs", "-o", &format!("size={size}"), "tmpfs"]).arg(folder))?;
        Ok(Self(folder.into()))
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

pub struct Processes {
    cell: Arc<Mutex<Cell>>,
    volumes: [Volume; 1],
    keeper: Option<JoinHandle<()>>,
}

struct Cell {
    server: Up,
    job: Option<(Child, Run)>,
    history: History,
    manifest: Manifest,
    is_over: bool,
    _disk: Option<SmallDisk>,
    site: Site,
}

impl Processes {
    pub fn start(mut site: Site, on_small_disk: bool) -> Result<Self> {
        let volume = site.volume();
        let disk = on_small_disk.then(|| SmallDisk::mount(volume.root(), "64m")).transpose()?;
        site.spec["interval"] = json!(INTERVAL);
        site.save()?;
        fs::rename(site.manifest_path(), job_manifest(&site))?;
        let manifest = Manifest::load(&[job_manifest(&site)])?;
        site.spec["suspend"] = json!(true);
        let server = site.start()?;
        let cell = Cell { server, job: None, history: History::default(), manifest, is_over: false, _disk: disk, site };
        let cell = Arc::new(Mutex::new(cell));
        let kept = cell.clone();
        let keeper = thread::spawn(move || {
            while !kept.lock().is_over {
                let _ = kept.lock().keep_up().inspect_err(|error| eprintln!("cannot keep the cell up: {error:#}"));
                thread::sleep(TICK);
            }
        });
        Ok(Self { cell, volumes: [volume], keeper: Some(keeper) })
    }
}

fn job_manifest(site: &Site) -> PathBuf {
    site.folder.path().join("job.yaml")
}

fn job_log(site: &Site) -> PathBuf {
    site.folder.path().join("jobs.log")
}

impl Cell {
    fn keep_up(&mut self) -> Result<()> {
        let Manifest { index, cell, .. } = &self.manifest;
        if let Some((job, run)) = &mut self.job
            && let Some(status) = job.try_wait()?
        {
            let end = status.code().map_or(RunEnd::Crashed, RunEnd::from_exit_code);
            self.history.record(*run, Demand::of(index, cell), end, Timestamp::now());
            self.job = None;
        }
        let volume = self.site.volume();
        let pushes_waiting = volume.inbox().count().is_ok_and(|count| count > 0);
        let running = self.job.as_ref().map(|_| Demand::of(index, cell));
        if let Next::Start(run) =
            next_sync(index, cell, running.as_ref(), &self.history, pushes_waiting, Timestamp::now())
        {
            let mut job = Command::new(codeindex());
            job.args(["sync", "--deadline", "55m", "-f"])
                .arg(job_manifest(&self.site))
                .arg("--data")
                .arg(volume.root());
            job.args((run == Run::Pushes).then_some("--pushes-only"));
            self.job =
                Some((job.stderr(File::options().create(true).append(true).open(job_log(&self.site))?).spawn()?, run));
        }
        if self.server.has_ended() {
            self.server = self.site.start()?;
        }
        Ok(())
    }

    fn zoekt(&self) -> Result<Pid> {
        let threads = entries(format!("/proc/{}/task", self.server.pid()).as_ref())?;
        let children: String =
            threads.iter().filter_map(|task| fs::read_to_string(task.join("children")).ok()).collect();
        let is_zoekt =
            |pid: &&str| fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name.contains("zoekt"));
        children
            .split_whitespace()
            .find(is_zoekt)
            .and_then(|pid| Pid::from_raw(pid.parse().ok()?))
            .context("no Zoekt runs")
    }
}

impl Stage for Processes {
    fn base(&self) -> String {
        self.cell.lock().server.base.clone()
    }

    fn volumes(&self) -> &[Volume] {
        &self.volumes
    }

    fn kill(&self, fault: Fault) -> Result<()> {
        eventually(|| {
            let cell = &mut *self.cell.lock();
            match fault {
                Fault::KillJob => cell.job.as_mut().context("no Job runs")?.0.kill()?,
                Fault::KillServer => cell.server.kill()?,
                Fault::KillZoekt => kill_process(cell.zoekt()?, Signal::KILL)?,
                _ => bail!("{fault:?} needs a cluster"),
            }
            Ok(())
        })
    }

    fn diagnosis(&self) -> String {
        let cell = self.cell.lock();
        let end = |log: String| log.lines().skip(log.lines().count().saturating_sub(40)).collect::<Vec<_>>().join("\n");
        let of_jobs = fs::read_to_string(job_log(&cell.site)).unwrap_or_default();
        format!("The server:\n{}\n\nThe Jobs:\n{}", end(cell.server.log()), end(of_jobs))
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        self.cell.lock().is_over = true;
        let _ = self.keeper.take().map(JoinHandle::join);
        if let Some((mut job, _)) = self.cell.lock().job.take() {
            let _ = job.kill();
            let _ = job.wait();
        }
    }
}
