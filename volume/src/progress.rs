use serde::{Deserialize, Serialize};

use crate::{
    Volume, VolumeError, WriteLock,
    layout::{Durability, read_json, write_json},
};

/// How far the pass under way has come. The file exists only while one runs, or after one was killed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub done: u32,
    pub total: u32,
}

impl Progress {
    pub fn load(volume: &Volume) -> Option<Self> {
        read_json(&volume.progress_path()).ok().flatten()
    }

    pub fn save(&self, volume: &Volume, _: &WriteLock) -> Result<(), VolumeError> {
        let saved = write_json(&volume.tmp(), &volume.progress_path(), self, Durability::Cached);
        // Nothing depends on it.
        saved.or_else(|error| if error.is_lack_of_room() { Ok(()) } else { Err(error) })
    }
}
