//! Indexing, beside `zoekt-git-index`, with ctags on in both.
//!
//! A cold index of ours is `codeindex sync --full` over mirrors that exist, so neither side clones. Unlike the peer it
//! also checks each repository's refs, and flushes its shards to disk.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use codeindex_e2e::{
    corpus::{self, Corpus},
    local::Site,
    process::Process,
    programs::output,
    repo::git,
    table::{Table, quantile},
    zoekt::stock_indexer,
};
use serde_json::json;

const PEERS_AT_ONCE: usize = 2;
const PEER_BATCH: usize = 32;
const PUSHES: usize = 9;
const PUSHED_FILE: &str = "kernel/fork.c";

pub fn run(table: &mut Table) -> Result<()> {
    let crates = Contest::new(&corpus::crates()?)?;
    crates.cold(table, &format!("{} crates", crates.corpus.names.len()))?;
    crates.unchanged(table)?;
    drop(crates);

    let [go, _] = Contest::new(&corpus::go()?)?.cold(table, "Go's src")?;

    let linux = Contest::new(&corpus::linux()?)?;
    let [ours, peer] = linux.cold(table, "Linux")?;
    let megabytes = |bytes: u64| format!("{} MB", bytes / 1_000_000);
    let third = peer.min(3_000_000_000) / 3;
    table.row(
        "Peak memory, Linux, with ctags",
        megabytes(ours),
        megabytes(peer),
        "a third, of 3 GB at most",
        ours <= third,
    );
    let growth = format!("{} ({:.1}×)", megabytes(go), ours as f64 / go as f64);
    table.row(
        "The same for Go's src, a tenth the size (and Linux's over it)",
        growth,
        "",
        "flat: under 2×",
        ours < 2 * go,
    );
    linux.one_changed_file(table)
}

/// A private copy of a corpus, which we have mirrored.
struct Contest {
    site: Site,
    corpus: Corpus,
}

impl Contest {
    fn new(original: &Corpus) -> Result<Self> {
        let mut site = Site::new()?;
        // The peer builds no semantic layer.
        site.spec["semantic"] = json!({"enabled": false});
        let corpus = Corpus { folder: site.folder.path().join("repos"), ..original.clone() };
        for (from, to) in original.repositories().iter().zip(corpus.repositories()) {
            output(git().args(["clone", "--quiet", "--mirror", "--template="]).arg(from).arg(to))?;
        }
        site.spec["sources"][0]["git"] = corpus.source();
        site.sync()?;
        Ok(Self { site, corpus })
    }

    fn peer_shards(&self) -> PathBuf {
        self.site.folder.path().join("peer")
    }

    /// Gives our peak memory and the peer's.
    fn cold(&self, table: &mut Table, name: &str) -> Result<[u64; 2]> {
        let builds = || -> Result<Vec<_>> {
            Ok(self.site.catalog()?.repos.values().filter_map(|repo| Some(repo.index.as_ref()?.base.id)).collect())
        };
        let before = builds()?;
        let (ours, our_memory) = measure(|| output(self.site.command("sync")?.arg("--full")).map(drop))?;
        let rebuilt = builds()?.iter().filter(|build| !before.contains(build)).count();
        ensure!(rebuilt == self.corpus.names.len(), "only {rebuilt} repositories were rebuilt");

        let repositories = self.corpus.repositories();
        let index = |batch: &[PathBuf]| output(stock_indexer(&self.peer_shards())?.args(batch)).map(drop);
        let (peer, peer_memory) = measure(|| in_parallel(repositories.chunks(PEER_BATCH), index))?;
        table.faster(&format!("Cold index, {name}"), ours, peer, 4.0);
        Ok([our_memory, peer_memory])
    }

    fn unchanged(&self, table: &mut Table) -> Result<()> {
        // The first quiet pass after a clone tidies the mirrors.
        self.site.sync()?;
        let (ours, _) = measure(|| self.site.sync())?;
        let check = |repository: PathBuf| {
            output(git().current_dir(&repository).args(["fetch", "--quiet"]))?;
            output(stock_indexer(&self.peer_shards())?.arg(&repository)).map(drop)
        };
        let (peer, _) = measure(|| in_parallel(self.corpus.repositories().into_iter(), check))?;
        table.faster("A pass over the unchanged crates", ours, peer, 5.0);
        Ok(())
    }

    fn one_changed_file(&self, table: &mut Table) -> Result<()> {
        let name = &self.corpus.names[0];
        let (repository, repo) = (self.corpus.repository(name), format!("git/{name}"));
        let text = output(git().current_dir(&repository).args(["show", &format!("main:{PUSHED_FILE}")]))?;
        let up = self.site.up()?;
        let mut times = Vec::new();
        for push in 0..PUSHES {
            commit(&repository, &format!("{text}\nint pushed_marker_{push};\n"))?;
            let start = Instant::now();
            up.call("refresh_repo", json!({"repo": repo}))?;
            up.wait_for_files(&format!("sym:pushed_marker_{push}"), &[&format!("{repo} {PUSHED_FILE}")])?;
            times.push(start.elapsed());
        }
        let what = "One changed file in Linux: fetch, index and first hit, median";
        table.under(what, quantile(&times, 0.5), Duration::from_millis(500));
        Ok(())
    }
}

fn commit(repository: &Path, text: &str) -> Result<()> {
    let mut import = git().current_dir(repository).args(["fast-import", "--quiet"]).stdin(Stdio::piped()).spawn()?;
    let header =
        "commit refs/heads/main\ncommitter Test <test@example.test> 1700000001 +0000\ndata 0\nfrom refs/heads/main^0";
    let stream = format!("{header}\nM 100644 inline {PUSHED_FILE}\ndata {}\n{text}", text.len());
    import.stdin.take().context("no input")?.write_all(stream.as_bytes())?;
    ensure!(import.wait()?.success(), "git fast-import failed");
    Ok(())
}

fn in_parallel<T>(items: impl Iterator<Item = T> + Send, work: impl Fn(T) -> Result<()> + Sync) -> Result<()> {
    let items = Mutex::new(items);
    let drain = || std::iter::from_fn(|| items.lock().ok()?.next()).try_for_each(&work);
    thread::scope(|scope| {
        let threads: Vec<_> = (0..PEERS_AT_ONCE).map(|_| scope.spawn(drain)).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("no panic"))
    })
}

/// How long `work` takes, and the most memory that the processes it starts hold together.
fn measure(work: impl FnOnce() -> Result<()> + Send) -> Result<(Duration, u64)> {
    // So that neither side waits for the disk to take what the other wrote.
    output(&mut Command::new("sync"))?;
    thread::scope(|scope| {
        let start = Instant::now();
        let worker = scope.spawn(move || work().map(|()| start.elapsed()));
        let mut peak = 0;
        while !worker.is_finished() {
            // The sum of each one's own peak so far, so that none is missed between two looks.
            peak = peak.max(Process::this().descendants().into_iter().map(Process::peak_memory).sum());
            thread::sleep(Duration::from_millis(100));
        }
        Ok((worker.join().expect("no panic")?, peak))
    })
}
