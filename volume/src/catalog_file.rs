//! How the catalog is stored, so that a push costs as little among many repositories as among few.
//!
//! `catalog.json` holds all of a small catalog. In a large one it names a *base*, an immutable file of repositories, and
//! holds only those that have changed since. Replacing it publishes either way.

use std::{
    fmt,
    fs::{self, File},
    path::{Path, PathBuf},
    sync::Arc,
};

use itertools::Itertools;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{
    Catalog, Need, RepoNumber, Volume, VolumeError, WriteLock,
    catalog::{FORMAT, Repos, differences},
    layout::{Durability, parse_json, read_bytes, write_json},
};

/// With more repositories than this to put in `catalog.json`, a new base is written.
const MOST_CHANGES: usize = 200;
const BASE_PREFIX: &str = "catalog-base-";

/// What `catalog.json` says of its base.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct BaseReference {
    /// Never used twice, not even on a volume that was restored.
    id: i64,
    removed: Vec<RepoNumber>,
}

struct Base {
    id: i64,
    bytes: u64,
    repos: Repos,
}

/// The base that was last read or written. Every catalog made from it shares its repositories.
#[derive(Clone, Default)]
pub(crate) struct KnownBase(Arc<Mutex<Option<Arc<Base>>>>);

impl KnownBase {
    fn get(&self) -> Option<Arc<Base>> {
        self.0.lock().clone()
    }

    fn keep(&self, base: Base) -> Arc<Base> {
        self.0.lock().insert(Arc::new(base)).clone()
    }
}

impl fmt::Debug for KnownBase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().map(|base| base.id).fmt(f)
    }
}

impl Base {
    /// The repositories that differ from these, and how to get the rest. `None` if they are too many.
    fn changes_in(&self, repos: &Repos) -> Option<(Repos, BaseReference)> {
        let different = differences(&self.repos, repos).take(MOST_CHANGES + 1).collect_vec();
        let changed = different.iter().filter_map(|number| Some((*number, repos.get(number)?.clone()))).collect();
        let removed = different.iter().copied().filter(|number| !repos.contains_key(number)).collect();
        (different.len() <= MOST_CHANGES).then_some((changed, BaseReference { id: self.id, removed }))
    }
}

impl Catalog {
    /// `None` on a volume that no sync has written to.
    pub fn load(volume: &Volume) -> Result<Option<Self>, VolumeError> {
        let mut missing = None;
        loop {
            let Some(mut catalog) = read_catalog(&volume.catalog_path())? else { return Ok(None) };
            let Some(BaseReference { id, removed }) = catalog.base.take() else { return Ok(Some(catalog)) };
            match volume.read_base(id)? {
                Some(base) => {
                    let changed = std::mem::replace(&mut catalog.repos, base.repos.clone());
                    removed.iter().for_each(|number| drop(catalog.repos.remove(number)));
                    catalog.repos.extend(changed);
                    return Ok(Some(catalog));
                }
                // A sync may have published a newer base between the two reads.
                None if missing.replace(id) != Some(id) => {}
                None => {
                    let cause = serde::de::Error::custom("its base is missing");
                    return Err(VolumeError::Damaged { path: volume.catalog_path(), cause });
                }
            }
        }
    }

    /// The shards that it names must be whole on disk already.
    pub fn publish(&self, volume: &Volume, lock: &WriteLock) -> Result<(), VolumeError> {
        lock.ensure_held(volume)?;
        sync_folder(&volume.shards())?;
        // On a full disk, a repository is deleted by the run that hid it.
        let need = if self.repos.values().any(|repo| repo.hidden.is_some()) { Need::Vital } else { Need::Routine };
        let (repos, base) = if self.repos.len() > MOST_CHANGES {
            let known = volume.known_base.get().filter(|base| file_bytes(&volume.base_path(base.id)) == base.bytes);
            let (changed, base) = match known.and_then(|base| base.changes_in(&self.repos)) {
                Some(changes) => changes,
                None => (Repos::new(), volume.write_base(&self.repos, need)?),
            };
            (changed, Some(base))
        } else {
            (self.repos.clone(), None)
        };
        let stored = Self {
            repos,
            base,
            owner: self.owner.clone(),
            sources: self.sources.clone(),
            retired: self.retired.clone(),
            pass: self.pass.clone(),
            rebuild_request: self.rebuild_request.clone(),
            passes: self.passes.clone(),
            ..*self
        };
        volume.with_reserve(need, || write_json(&volume.tmp(), &volume.catalog_path(), &stored, Durability::Synced))?;
        sync_folder(volume.root())?;

        let current = stored.base.map(|base| volume.base_path(base.id));
        // One that stays is taken by the next publishing.
        volume.bases().filter(|base| Some(base) != current.as_ref()).for_each(|base| drop(fs::remove_file(base)));
        Ok(())
    }
}

fn read_catalog(path: &Path) -> Result<Option<Catalog>, VolumeError> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    let Some(bytes) = read_bytes(path)? else { return Ok(None) };
    let catalog = parse_json::<Catalog>(path, &bytes);
    let format = match &catalog {
        Ok(catalog) => catalog.format,
        Err(_) => parse_json::<Header>(path, &bytes)?.format,
    };
    if format > FORMAT { Err(VolumeError::NewerFormat(format)) } else { catalog.map(Some) }
}

impl Volume {
    /// The room that writing the whole catalog again takes.
    pub(crate) fn catalog_bytes(&self) -> u64 {
        file_bytes(&self.catalog_path()) + self.bases().map(|base| file_bytes(&base)).max().unwrap_or(0)
    }

    fn base_path(&self, id: i64) -> PathBuf {
        self.root().join(format!("{BASE_PREFIX}{id}.json"))
    }

    fn bases(&self) -> impl Iterator<Item = PathBuf> {
        let entries = fs::read_dir(self.root()).into_iter().flatten().flatten();
        entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(BASE_PREFIX)).map(|entry| entry.path())
    }

    fn read_base(&self, id: i64) -> Result<Option<Arc<Base>>, VolumeError> {
        if let Some(known) = self.known_base.get().filter(|base| base.id == id) {
            return Ok(Some(known));
        }
        let path = self.base_path(id);
        let Some(bytes) = read_bytes(&path)? else { return Ok(None) };
        Ok(Some(self.known_base.keep(Base { id, bytes: bytes.len() as u64, repos: parse_json(&path, &bytes)? })))
    }

    fn write_base(&self, repos: &Repos, need: Need) -> Result<BaseReference, VolumeError> {
        let id = Timestamp::now().as_nanosecond() as i64;
        let path = self.base_path(id);
        self.with_reserve(need, || write_json(&self.tmp(), &path, repos, Durability::Synced))?;
        // It must be there after a power cut if the catalog that names it is.
        sync_folder(self.root())?;
        self.known_base.keep(Base { id, bytes: file_bytes(&path), repos: repos.clone() });
        Ok(BaseReference { id, removed: Vec::new() })
    }
}

fn file_bytes(path: &Path) -> u64 {
    path.metadata().map_or(0, |file| file.len())
}

fn sync_folder(folder: &Path) -> Result<(), VolumeError> {
    File::open(folder).and_then(|folder| folder.sync_all()).map_err(VolumeError::io("sync", folder))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Repo;

    fn put(catalog: &mut Catalog, numbers: std::ops::Range<u32>, path: &str) {
        let repo = |number| (number, Arc::new(Repo { number, path: path.into(), ..Repo::default() }));
        catalog.repos.extend(numbers.map(RepoNumber).map(repo));
    }

    fn published(repos: u32) -> (tempfile::TempDir, Volume, WriteLock, Catalog) {
        let folder = tempfile::tempdir().unwrap();
        let volume = Volume::create(&folder).unwrap();
        assert_eq!(Catalog::load(&volume).unwrap(), None);
        let (lock, mut catalog) = (volume.lock().unwrap(), Catalog::default());
        put(&mut catalog, 0..repos, "first");
        catalog.publish(&volume, &lock).unwrap();
        (folder, volume, lock, catalog)
    }

    #[test]
    fn whatever_is_published_loads_unchanged_in_any_process() {
        let (_folder, volume, lock, mut catalog) = published(1);
        let server = Volume::at(volume.root());
        // What to write, how many to keep, and how many bases that leaves.
        let steps =
            [(0..500, 500, 1), (7..9, 500, 1), (9..10, 490, 1), (495..496, 500, 1), (0..400, 500, 1), (0..1, 9, 0)];
        for (step, (numbers, kept, bases)) in steps.into_iter().enumerate() {
            put(&mut catalog, numbers, &step.to_string());
            catalog.repos.retain(|number, _| number.0 < kept);
            catalog.publish(&volume, &lock).unwrap();
            for reader in [&volume, &server, &Volume::at(volume.root())] {
                assert!(Catalog::load(reader).unwrap().as_ref() == Some(&catalog), "step {step}");
            }
            assert_eq!(volume.bases().count(), bases);
        }
    }

    #[test]
    fn one_change_among_many_writes_one_repository() {
        let (_folder, first_run, lock, _) = published(5000);
        let (volume, base) = (Volume::at(first_run.root()), first_run.bases().next());
        let mut catalog = Catalog::load(&volume).unwrap().unwrap();
        put(&mut catalog, 7..8, "pushed");
        catalog.publish(&volume, &lock).unwrap();
        assert!(file_bytes(&volume.catalog_path()) < 2000);
        assert_eq!(volume.bases().next(), base);
    }

    #[test]
    fn a_base_that_is_lost_or_cut_is_damage_and_is_written_again() {
        let (_folder, volume, lock, catalog) = published(500);
        let cold = || Catalog::load(&Volume::at(volume.root()));
        for damage in [|base| fs::remove_file(base), |base| fs::write(base, "{")] {
            damage(volume.bases().next().unwrap()).unwrap();
            assert!(matches!(cold(), Err(VolumeError::Damaged { .. })));
            catalog.publish(&volume, &lock).unwrap();
            assert!(cold().unwrap().as_ref() == Some(&catalog));
        }
    }

    #[test]
    fn a_newer_format_is_not_taken_for_damage() {
        let (_folder, volume, ..) = published(0);
        fs::write(volume.catalog_path(), r#"{"format": 2, "repos": "elsewhere"}"#).unwrap();
        assert!(matches!(Catalog::load(&volume), Err(VolumeError::NewerFormat(2))));
    }
}
