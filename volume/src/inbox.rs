//! Pushes that wait for a sync. An entry is one file, named after what it asks for, so repeats merge.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use aws_lc_rs::digest;
use serde::{Deserialize, Serialize};

use crate::{
    VolumeError,
    layout::{Durability, read_json, write_json},
};

const WAITING: &str = "waiting";
const CLAIMED: &str = "claimed";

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
    folder: PathBuf,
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
        write_json(&self.folder, &self.folder.join(name).with_extension(WAITING), hint, Durability::Cached)
    }

    /// Entries that are not finished, claimed or not.
    pub fn count(&self) -> Result<usize, VolumeError> {
        Ok(self.entries(&[WAITING, CLAIMED])?.len())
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
                // A power cut can leave an entry empty. The next pass covers whatever it named.
                Err(VolumeError::Damaged { .. }) => remove(&path)?,
                Err(error) => return Err(error),
            }
        }
        Ok(claims)
    }

    /// Puts back what an earlier run claimed and did not finish.
    pub fn release_claims(&self) -> Result<(), VolumeError> {
        for claimed in self.entries(&[CLAIMED])? {
            fs::rename(&claimed, claimed.with_extension(WAITING)).map_err(VolumeError::io("release", &claimed))?;
        }
        Ok(())
    }

    fn entries(&self, states: &[&str]) -> Result<Vec<PathBuf>, VolumeError> {
        let paths = fs::read_dir(&self.folder)
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>())
            .map_err(VolumeError::io("list", &self.folder))?;
        let in_state =
            |path: &PathBuf| path.extension().is_some_and(|found| states.iter().any(|state| found == *state));
        Ok(paths.into_iter().filter(in_state).collect())
    }
}

impl Claim {
    /// Call once what it asked for is published.
    pub fn finish(self) -> Result<(), VolumeError> {
        remove(&self.path)
    }
}

fn remove(path: &Path) -> Result<(), VolumeError> {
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
