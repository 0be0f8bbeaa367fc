//! Writes one build: its shards in parallel, then what goes beside them.

use std::{collections::BTreeMap, io, panic::resume_unwind, sync::OnceLock, thread};

use codeindex_volume::{Build, IndexStats, Skip, VolumeError, shard_checksum};
use codeindex_zoekt::shard::Repository;
use parking_lot::Mutex;
use tempfile::TempPath;

use super::{
    BuildError, BuildRequest, Builder,
    ledger::{self, Tally},
    plan,
    pool::Priority,
    staging,
    symbol_cache::{KnownSymbols, SymbolFile},
    walk::{File, Snapshot},
    worker::{Job, WrittenShard},
};

/// On disk for good, but not yet under its name.
struct DurableShard {
    file: TempPath,
    bytes: u64,
    checksum: u64,
    tallies: Vec<Tally>,
}

impl Builder {
    /// Makes `files` the build that the request names, and adds them to `stats`.
    pub(super) fn write_build(
        &self,
        request: &BuildRequest,
        snapshot: &Snapshot,
        mut files: Vec<File>,
        stats: &mut IndexStats,
    ) -> Result<Build, BuildError> {
        let (volume, id) = (&self.volume, request.id);
        let failed = |cause: io::Error| VolumeError::io("write in", &volume.tmp())(cause);
        files.retain(File::is_listed);
        // Shards take three times their text, which each worker checks once it knows which files are text.
        volume.ensure_room("build its index", files.iter().map(plan::weight).sum())?;
        let branches = request.refs.iter().map(|indexed| (indexed.zoekt_branch().into(), indexed.commit.clone()));
        let earlier = request.previous.iter().flat_map(|index| index.builds()).map(|build| build.id);
        let job = Job {
            volume,
            snapshot,
            request,
            repository: Repository { id: id.0, branches: branches.collect() },
            known_symbols: KnownSymbols::open(volume, earlier),
            symbol_file: Mutex::new(SymbolFile::create(volume).map_err(failed)?),
        };
        let shards = self.write_shards(&job, &files)?;

        let tallies: Vec<_> = shards.iter().flat_map(|shard| &shard.tallies).copied().collect();
        tallies.iter().for_each(|tally| tally.add_to(stats));
        let documents = || files.iter().map(|file| &*file.path).zip(tallies.iter().copied());
        let shard_bytes = shards.iter().map(|shard| shard.bytes).collect();
        let build = Build { id, shard_bytes, documents: files.len() as u32, refs: request.refs.clone() };

        let checksums: Vec<_> = shards.iter().map(|shard| shard.checksum).collect();
        let mut beside = vec![job.symbol_file.into_inner().finish(volume, id).map_err(failed)?];
        if plan::is_large(&build) {
            beside.push(ledger::write(volume, id, documents()).map_err(failed)?);
        }
        let beside = beside.into_iter().map(|(file, path)| (file.into_temp_path(), path));
        let shards = shards.into_iter().enumerate().map(|(number, shard)| (shard.file, volume.shard(id, number)));
        staging::install(beside.chain(shards).collect(), || {
            volume.write_checksums(id, &checksums)?;
            volume.write_skipped(id, &skipped(documents()))
        })?;
        Ok(build)
    }

    fn write_shards(&self, job: &Job, files: &[File]) -> Result<Vec<DurableShard>, BuildError> {
        let parts = plan::shards(files, self.pool.size());
        let priority = match (job.request.urgent, parts.len()) {
            (true, 1) => Priority::Express,
            (true, _) => Priority::Urgent,
            (false, _) => Priority::Routine,
        };
        let failure = OnceLock::new();
        let stop = || failure.get().is_some() || job.request.cancel.is_cancelled();
        let queue = Mutex::new(parts.iter().enumerate());
        let next = || queue.lock().next();
        let drain = || {
            let mut written = Vec::new();
            while let Some((number, files)) = next() {
                let shard = self.pool.with(priority, &stop, |worker| worker.write_shard(job, files, &stop));
                match shard.and_then(make_durable) {
                    Ok(shard) => written.push((number, shard)),
                    // The first failure is the cause; it cancels the other threads.
                    Err(error) => drop(failure.set(error)),
                }
            }
            written
        };
        // A thread more than there are workers, so that none idles while a shard is flushed to disk.
        let helpers = (parts.len() - 1).min(self.pool.size());
        let mut written = thread::scope(|scope| {
            let helpers: Vec<_> = (0..helpers).map(|_| scope.spawn(drain)).collect();
            let mut written = drain();
            written.extend(
                helpers.into_iter().flat_map(|helper| helper.join().unwrap_or_else(|panic| resume_unwind(panic))),
            );
            written
        });
        written.sort_unstable_by_key(|(number, _)| *number);
        failure.into_inner().map_or_else(|| Ok(written.into_iter().map(|(_, shard)| shard).collect()), Err)
    }
}

fn make_durable(WrittenShard { file, bytes, tallies }: WrittenShard) -> Result<DurableShard, BuildError> {
    file.as_file().sync_data().map_err(VolumeError::io("write", file.path()))?;
    let checksum = shard_checksum(file.path()).map_err(VolumeError::io("read", file.path()))?;
    Ok(DurableShard { file: file.into_temp_path(), bytes, checksum, tallies })
}

/// Where refs differ on a path, the version on the first ref speaks for it.
fn skipped<'a>(documents: impl Iterator<Item = (&'a [u8], Tally)>) -> BTreeMap<String, Skip> {
    let mut previous = None;
    let first_versions = documents.filter(|(path, _)| previous.replace(*path) != Some(*path));
    first_versions
        .filter_map(|(path, tally)| tally.skip.map(|skip| (String::from_utf8_lossy(path).into(), skip)))
        .collect()
}
