//! Room on the disk. Large work is refused while a little is left, and a reserve pays for the small files that hide
//! and delete repositories when even that is gone.

use std::{fs::File, io::Write, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Volume, VolumeError};

const ROOMY_BYTES: u64 = 2 << 30;
const MARGIN_BYTES: u64 = 256 << 20;
/// The reserve holds this many catalogs, since a reader keeps the room of the one that was replaced for a moment.
const RESERVED_CATALOGS: u64 = 8;
const RESERVE_STEP_BYTES: usize = 16 << 10;
const LEAST_RESERVE_BYTES: u64 = 256 << 10;

/// Whatever else fills the disk takes the room that each write frees, so the reserve can run out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    /// It may use half of the reserve.
    Routine,
    /// A revocation depends on it.
    Vital,
}

/// The filesystem that a volume is on, which other things may share.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Disk {
    pub capacity_bytes: u64,
    pub available_bytes: u64,
}

impl Disk {
    /// Below this much room, what is hidden is deleted at once and somebody should act.
    pub fn low_mark(self) -> u64 {
        ROOMY_BYTES.min(self.capacity_bytes / 10)
    }

    pub fn is_low(self) -> bool {
        self.available_bytes < self.low_mark()
    }

    /// Whether every fetch and build is refused.
    pub fn is_full(self) -> bool {
        self.available_bytes < self.margin()
    }

    /// What fetches and builds leave free.
    fn margin(self) -> u64 {
        MARGIN_BYTES.min(self.capacity_bytes / 50)
    }
}

impl Volume {
    /// `None` for a filesystem that tells no size.
    pub fn disk(&self) -> Option<Disk> {
        let disk = rustix::fs::statvfs(self.root()).ok().filter(|disk| disk.f_blocks > 0)?;
        Some(Disk { capacity_bytes: disk.f_blocks * disk.f_frsize, available_bytes: disk.f_bavail * disk.f_frsize })
    }

    /// Refuses to `action` unless `bytes` fit, with a margin.
    pub fn ensure_room(&self, action: &'static str, bytes: u64) -> Result<(), VolumeError> {
        let Some(disk) = self.disk() else { return Ok(()) };
        let (needed, available) = (bytes.saturating_add(disk.margin()), disk.available_bytes);
        if available < needed { Err(VolumeError::NoRoom { action, needed, available }) } else { Ok(()) }
    }

    /// Runs a small write, and gives up as much of the reserve as that takes. For the volume's writer alone.
    pub fn with_reserve(&self, need: Need, write: impl Fn() -> Result<(), VolumeError>) -> Result<(), VolumeError> {
        let catalog_bytes = self.catalog_bytes();
        let wanted = LEAST_RESERVE_BYTES + RESERVED_CATALOGS * catalog_bytes;
        let Ok(mut reserve) = File::options().create(true).append(true).open(self.reserve_path()) else {
            return write();
        };
        let length = |reserve: &File| reserve.metadata().map_or(0, |file| file.len());
        let kept = if need == Need::Vital { 0 } else { wanted / 2 };
        let mut written = write();
        while written.as_ref().is_err_and(VolumeError::is_lack_of_room) && length(&reserve) > kept {
            let step = catalog_bytes + RESERVE_STEP_BYTES as u64;
            if reserve.set_len(length(&reserve).saturating_sub(step).max(kept)).is_err() {
                break;
            }
            written = write();
        }
        // As much as fits. Zeros would take no room on a filesystem that compresses.
        let mut noise = [0; RESERVE_STEP_BYTES];
        while length(&reserve) < wanted {
            rand::fill(&mut noise[..]);
            if reserve.write_all(&noise).is_err() {
                break;
            }
        }
        written
    }

    pub(crate) fn reserve_path(&self) -> PathBuf {
        self.root().join("reserve")
    }
}
