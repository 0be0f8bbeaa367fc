//! A mirror that is filled from a working tree, rather than from a remote.

use std::{fs, path::Path};

use codeindex_volume::VolumeError;
use gix::{ObjectId, hash::Kind};

use super::{Mirror, MirrorError, create_bare, pin, remove_leftovers, upkeep};

/// Each saved edit adds a pack, and all of them are looked through for every object.
const TOO_MANY_PACKS: usize = 30;

impl Mirror {
    /// Makes it ready to take objects. One that cannot be trusted, or whose history ends elsewhere, is emptied.
    pub async fn prepare(&self, hash: Kind, shallow: Option<&[u8]>, distrust: bool) -> Result<(), MirrorError> {
        let config = self.config_for(hash == Kind::Sha256);
        let suits = fs::read_to_string(self.path.join("config")).is_ok_and(|found| found == config)
            && fs::read(self.path.join("shallow")).ok().as_deref() == shallow;
        if suits && !distrust && self.is_sound().await {
            return Ok(());
        }
        let _ = tokio::fs::remove_dir_all(&self.path).await;
        create_bare(&self.path, &config)
            .and_then(|()| shallow.map_or(Ok(()), |commits| fs::write(self.path.join("shallow"), commits)))
            .map_err(VolumeError::io("create", &self.path))?;
        Ok(upkeep::seal(&self.path)?)
    }

    /// Git runs in the mirror and only borrows the objects, so it never sees their repository's configuration.
    pub async fn copy_history(&self, objects: &Path, head: ObjectId) -> Result<(), MirrorError> {
        if pin(&self.path, &head.to_string()).exists() {
            return Ok(());
        }
        let pins = upkeep::files(&self.path.join("refs/pins"));
        let known: String = pins.iter().filter_map(|pin| Some(format!("^{}\n", pin.file_name()?.to_str()?))).collect();
        let borrower = Self { git: self.git.borrowing(objects), ..self.clone() };
        // It keeps the deltas that there are and looks for no others. A partial clone lacks old files.
        let options = ["--revs", "--quiet", "--non-empty", "--delta-base-offset", "--window=0", "--missing=allow-any"];
        let arguments = [&["pack-objects"][..], &options, &["objects/pack/pack"]].concat();
        let copied = borrower.local_with(&arguments, &format!("{head}^{{commit}}\n{known}")).await;
        copied.inspect_err(|_| remove_leftovers(&self.path))?;
        self.finish_snapshot(Some(head)).await
    }

    pub async fn finish_snapshot(&self, commit: Option<ObjectId>) -> Result<(), MirrorError> {
        let write = |commit: ObjectId| upkeep::write_pin(&self.path, &commit.to_string());
        commit.map_or(Ok(()), write).map_err(VolumeError::io("pin a commit in", &self.path))?;
        if upkeep::packs(&self.path).len() > TOO_MANY_PACKS
            && let Err(error) = self.local_with(&["repack", "-q", "-d", "--geometric=2"], "").await
        {
            tracing::warn!(%error, "cannot merge a mirror's packs");
            remove_leftovers(&self.path);
        }
        Ok(upkeep::seal(&self.path)?)
    }
}
