//! Pushes that wait for a sync. An entry is one file, named after what it asks for, so repeats merge.
//!
//! On a full disk an entry is an empty file, whose name spells out what it asks for.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use aws_lc_rs::digest;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, percent_encode};
use serde::{Deserialize, Serialize};

use crate::{
    VolumeError,
    layout::{Durability, STAGED_PREFIX, read_json, write_json},
    repair,
};

const WAITING: &str = "waiting";
const CLAIMED: &str = "claimed";
const NOT_IN_NAMES: &AsciiSet = &CONTROLS.add(b'/').add(b'%');
/// No write of an entry takes this long, so its writer was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

/// What may have changed on a host. Only the host's own answers decide what is indexed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Hint {
    /// A repository's refs. Without `path`, the sync asks the host whether the repository is still where it was.
    Push { source: String, host_id: String, path: Option<String> },
    /// Which repositories there are.
    Listing { source: String },
}

impl Hint {
    pub fn source(&self) -> &str {
        let (Self::Push { source, .. } | Self::Listing { source }) = self;
        source
    }
}

#[derive(Clone, Debug)]
pub struct Inbox {
    pub(crate) folder: PathBuf,
}

/// An entry that the writer is working on. Unless it is finished, the next run finds it again.
#[derive(Debug)]
pub struct Claim {
    pub hint: Hint,
    path: PathBuf,
}

impl Inbox {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub fn put(&self, hint: &Hint) -> Result<(), VolumeError> {
        let json = serde_json::to_vec(hint).expect("a hint is plain data");
        let name = hex::encode(&digest::digest(&digest::SHA256, &json).as_ref()[..16]);
        let path = self.folder.join(name).with_extension(WAITING);
        let spelt_out = self.folder.join(format!("{}.{WAITING}", percent_encode(&json, NOT_IN_NAMES)));
        self.write_or_mark(|| write_json(&self.folder, &path, hint, Durability::Cached), &spelt_out)
    }

    /// Creates `mark`, which takes no block of the disk, if there is no room to `write`.
    pub(crate) fn write_or_mark(
        &self,
        write: impl FnOnce() -> Result<(), VolumeError>,
        mark: &Path,
    ) -> Result<(), VolumeError> {
        // A volume that was emptied has none, and only an entry starts the run that would make it.
        let _ = fs::create_dir(&self.folder);
        write().or_else(
            |error| if error.is_lack_of_room() && fs::File::create(mark).is_ok() { Ok(()) } else { Err(error) },
        )
    }

    /// Entries that are not finished, claimed or not.
    pub fn count(&self) -> Result<usize, VolumeError> {
        Ok(self.entries(&[WAITING, CLAIMED, repair::ASKED, repair::TAKEN])?.len())
    }

    /// Claims every waiting entry, but one whose like is still claimed: that one is taken once the first is finished.
    pub fn claim(&self) -> Result<Vec<Claim>, VolumeError> {
        let mut claims = Vec::new();
        for waiting in self.entries(&[WAITING])? {
            let path = waiting.with_extension(CLAIMED);
            if path.exists() {
                continue;
            }
            fs::rename(&waiting, &path).map_err(VolumeError::io("claim", &waiting))?;
            match read_json(&path) {
                Ok(hint) => claims.extend(hint.map(|hint| Claim { hint, path })),
                Err(VolumeError::Damaged { .. }) => match hint_in_name(&path) {
                    Some(hint) => claims.push(Claim { hint, path }),
                    // A power cut can leave an entry empty. The next pass covers whatever it named.
                    None => remove(&path)?,
                },
                Err(error) => return Err(error),
            }
        }
        Ok(claims)
    }

    /// Puts back what an earlier run claimed and did not finish, and deletes what a killed server left half written.
    pub fn release_claims(&self) -> Result<(), VolumeError> {
        let is_abandoned = |path: &&PathBuf| {
            let age = path.metadata().and_then(|file| file.modified()).ok().and_then(|at| at.elapsed().ok());
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(STAGED_PREFIX.as_bytes()))
                && age > Some(ABANDONED_AFTER)
        };
        crate::entries(&self.folder)?.iter().filter(is_abandoned).try_for_each(|path| remove(path))?;
        for claimed in self.entries(&[CLAIMED])? {
            fs::rename(&claimed, claimed.with_extension(WAITING)).map_err(VolumeError::io("release", &claimed))?;
        }
        Ok(())
    }

    fn entries(&self, states: &[&str]) -> Result<Vec<PathBuf>, VolumeError> {
        let in_state =
            |path: &PathBuf| path.extension().is_some_and(|found| states.iter().any(|state| found == *state));
        Ok(crate::entries(&self.folder)?.into_iter().filter(in_state).collect())
    }
}

impl Claim {
    /// Call once what it asked for is published.
    pub fn finish(self) -> Result<(), VolumeError> {
        remove(&self.path)
    }
}

fn hint_in_name(path: &Path) -> Option<Hint> {
    serde_json::from_slice(&percent_decode(path.file_stem()?.as_encoded_bytes()).collect::<Vec<_>>()).ok()
}

pub(crate) fn remove(path: &Path) -> Result<(), VolumeError> {
    fs::remove_file(path).map_err(VolumeError::io("remove", path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_push_during_a_claim_is_not_lost() {
        let folder = tempfile::tempdir().unwrap();
        let inbox = Inbox::new(folder.path().into());
        let hint = Hint::Push { source: "git".into(), host_id: "../1".into(), path: None };
        inbox.put(&hint).unwrap();
        inbox.put(&hint).unwrap();
        let [first] = <[Claim; 1]>::try_from(inbox.claim().unwrap()).unwrap();

        inbox.put(&hint).unwrap();
        assert!(inbox.claim().unwrap().is_empty());
        first.finish().unwrap();
        assert_eq!(inbox.claim().unwrap()[0].hint, hint);

        assert_eq!(inbox.count().unwrap(), 1);
        inbox.release_claims().unwrap();
        assert_eq!(inbox.claim().unwrap().len(), 1);
    }
}
