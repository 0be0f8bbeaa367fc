//! Heals what a killed run or a damaged disk left behind, and deletes what is no longer needed.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use codeindex_crds::Semantic;
use codeindex_volume::{
    Build, BuildId, Catalog, Condition, Disk, Index, Repair, Repo, RepoNumber, Volume, VolumeError, entries,
};
use jiff::{SignedDuration, Timestamp};

use crate::mirror::remove_leftovers;

/// Time for a server to switch to a newer build and finish the searches that use this one.
const RETIRED_BUILDS_STAY: SignedDuration = SignedDuration::from_secs(30);
/// Time for a wrong listing to be put right at no cost.
const HIDDEN_REPOS_STAY: SignedDuration = SignedDuration::from_hours(24);
/// Bounds how long damage that leaves no trace goes unnoticed.
const VERIFY_EVERY: Duration = Duration::from_hours(7 * 24);

/// Exists while a repository is being worked on, so the next run knows what this one died of.
pub fn work_marker(volume: &Volume, repo: RepoNumber) -> PathBuf {
    volume.tmp().join(format!("{repo}.working"))
}

fn marked_repo(file: &Path) -> Option<RepoNumber> {
    file.file_name()?.to_str()?.strip_suffix(".working")?.parse().ok().map(RepoNumber)
}

/// Run before any other work. It writes nothing, so it can make room on a full disk.
/// Tells whether the catalog should be published at once: the last run died at work, or a repository was deleted.
/// Only a pass, or a run that has reason to, looks at every repository's files: a push must not wait for that.
pub fn recover(volume: &Volume, catalog: &mut Catalog, in_pass: bool, now: Timestamp) -> Result<bool, VolumeError> {
    let mut has_died = false;
    let leftovers = entries(&volume.tmp())?;
    let at_work: HashSet<_> = leftovers.iter().filter_map(|file| marked_repo(file)).collect();
    for (number, repo) in &mut catalog.repos {
        if at_work.contains(number) {
            let repo = Arc::make_mut(repo);
            has_died = true;
            repo.crashes += 1;
            if repo.crashes > 1 {
                repo.error =
                    Some(format!("{} runs died while working on it, perhaps for lack of memory", repo.crashes));
            }
            remove_leftovers(&volume.mirror(*number));
        }
        if in_pass && repo.index.as_ref().is_some_and(|index| !is_whole(volume, index)) {
            tracing::warn!(repo = repo.name(), "a shard is missing or damaged; rebuilding");
            Arc::make_mut(repo).rebuild = true;
        }
    }
    leftovers.iter().try_for_each(|entry| remove(entry))?;
    remove(&volume.progress_path())?;
    volume.inbox().release_claims()?;
    let must_look = in_pass
        || !at_work.is_empty()
        || volume.disk().is_some_and(Disk::is_low)
        || has_unknown_shards(volume, catalog)?;
    Ok(must_look && make_room(volume, catalog, now)? || has_died)
}

/// Whether a shard has a number that this run could give out again.
fn has_unknown_shards(volume: &Volume, catalog: &Catalog) -> Result<bool, VolumeError> {
    let shards = entries(&volume.shards())?;
    Ok(shards.iter().filter_map(|shard| BuildId::of_file(shard)).any(|build| build.0 >= catalog.next_number))
}

/// Deletes damaged shards on the way, so that Zoekt lets go of them and the server says that they are missing.
fn is_whole(volume: &Volume, index: &Index) -> bool {
    index.builds().filter(|build| volume.condition(build) == Condition::Broken && !volume.verify(build)).count() == 0
}

/// Reads the shards that there is reason to doubt; with `has_time`, also those that have not been read for long.
pub fn is_sound(volume: &Volume, repo: &Repo, repair: Option<&Repair>, has_time: bool) -> bool {
    let is_in_doubt = |build: &&Build| {
        repair.is_some_and(|repair| repair.suspects_all || repair.suspects.contains(&build.id))
            || !matches!(volume.condition(build), Condition::Untouched(age) if !has_time || age < VERIFY_EVERY)
    };
    repo.rebuild || repo.index.iter().flat_map(Index::builds).filter(is_in_doubt).all(|build| volume.verify(build))
}

/// Deletes the repositories that have been hidden for long enough, or all hidden ones if room is short, and all that
/// the catalog does not name. Nothing else may be at work. Tells whether a repository went.
pub fn make_room(volume: &Volume, catalog: &mut Catalog, now: Timestamp) -> Result<bool, VolumeError> {
    let stay = if volume.disk().is_some_and(Disk::is_low) { SignedDuration::MIN } else { HIDDEN_REPOS_STAY };
    let is_due = |repo: &Repo| repo.hidden.is_some_and(|hidden| now.duration_since(hidden.since) >= stay);
    let gone: Vec<_> = catalog.repos.extract_if(.., |_, repo| is_due(repo)).collect();
    gone.iter().try_for_each(|(number, _)| remove(volume.layer(*number).path()))?;
    catalog.retired.retain(|retired| now.duration_since(retired.at) < RETIRED_BUILDS_STAY);
    remove_strays(volume, catalog)?;
    Ok(!gone.is_empty())
}

/// Deletes all that the catalog does not name, and keeps its numbers from being given out again: Zoekt may still hold it.
fn remove_strays(volume: &Volume, catalog: &mut Catalog) -> Result<(), VolumeError> {
    let current = catalog.repos.values().flat_map(|repo| &repo.index).flat_map(Index::builds).map(|build| build.id);
    let wanted: HashSet<_> = current.chain(catalog.retired.iter().map(|retired| retired.build)).collect();
    for file in [entries(&volume.shards())?, entries(&volume.builds())?].concat() {
        let build = BuildId::of_file(&file);
        if build.is_none_or(|build| !wanted.contains(&build)) {
            // A number too large to have been ours must not use up the rest.
            let ours = build.filter(|build| build.0 < catalog.next_number.saturating_add(1 << 24));
            catalog.next_number = catalog.next_number.max(ours.map_or(0, |build| build.0 + 1));
            remove(&file)?;
        }
    }
    let mirrors: HashSet<_> = catalog.repos.keys().map(|number| volume.mirror(*number)).collect();
    entries(&volume.mirrors())?.iter().filter(|mirror| !mirrors.contains(*mirror)).try_for_each(|mirror| remove(mirror))
}

/// Deletes the layers and models that are no longer wanted, and strikes from the catalog what has been lost.
pub fn recover_layers(volume: &Volume, catalog: &mut Catalog, spec: &Semantic) -> Result<(), VolumeError> {
    let mut wanted = HashSet::<_>::from_iter(spec.model().map(|model| volume.models().join(model.fingerprint())));
    for repo in catalog.repos.values_mut() {
        let folder = volume.layer(repo.number);
        let is_wanted = spec.enabled && repo.index.is_some();
        let mut layer = repo.layer.clone().filter(|_| is_wanted);
        if let Some(layer) = &mut layer {
            let size = |path: PathBuf| path.metadata().ok().map(|file| file.len());
            let is_whole = |(name, bytes): &(String, u64)| size(folder.words(name)) == Some(*bytes);
            layer.builds.retain(|build| build.segments.iter().all(is_whole));
            let has_model = |model: &String| {
                volume.models().join(model).exists()
                    && layer.segments().all(|(name, _)| folder.vectors(name, model).exists())
            };
            // Vectors of a model that the spec has dropped stay on record until a step has deleted them.
            layer.model = layer.model.clone().filter(|model| spec.model().is_none() || has_model(model));
        }
        if layer != repo.layer {
            Arc::make_mut(repo).layer = layer;
        }
        wanted.extend(is_wanted.then(|| folder.path().to_owned()));
    }
    for folder in [volume.layers(), volume.models()].iter().filter(|folder| folder.exists()) {
        entries(folder)?.iter().filter(|entry| !wanted.contains(*entry)).try_for_each(|entry| remove(entry))?;
    }
    Ok(())
}

/// Deletes the retired builds whose time is up. Unlike [`recover`], it is safe beside other work.
pub fn remove_retired(volume: &Volume, catalog: &mut Catalog, now: Timestamp) -> Result<(), VolumeError> {
    let expired = catalog.retired.extract_if(.., |retired| now.duration_since(retired.at) >= RETIRED_BUILDS_STAY);
    let expired: HashSet<_> = expired.map(|retired| retired.build).collect();
    if expired.is_empty() {
        return Ok(());
    }
    let files = [entries(&volume.shards())?, entries(&volume.builds())?].concat();
    let is_expired = |file: &&PathBuf| BuildId::of_file(file).is_some_and(|build| expired.contains(&build));
    files.iter().filter(is_expired).try_for_each(|file| remove(file))
}

pub fn remove(path: &Path) -> Result<(), VolumeError> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        // A git that is being killed may still be writing there. The next run gets the rest.
        Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::DirectoryNotEmpty) => Ok(()),
        other => other.map_err(VolumeError::io("remove", path)),
    }
}
