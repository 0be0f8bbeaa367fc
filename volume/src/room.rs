//! Room on the disk. Large work is refused while a little is left, and a reserve pays for the small files that hide
//! and delete repositories when even that is gone.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
};

use aws_lc_rs::rand;
use serde::{Deserialize, Serialize};

use crate::{Volume, VolumeError};

const ROOMY_BYTES: u64 = 2 << 30;
const MARGIN_BYTES: u64 = 256 << 20;
/// The reserve holds this many catalogs, since a reader keeps the room of the one that was replaced for a moment.
const RESERVED_CATALOGS: u64 = 4;
const RESERVE_STEP_BYTES: usize = 64 << 10;
const LEAST_RESERVE_BYTES: u64 = 256 << 10;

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

    /// Runs a small write, with the reserve's room if the disk has no other. For the volume's writer alone.
    pub fn with_reserve(&self, write: impl Fn() -> Result<(), VolumeError>) -> Result<(), VolumeError> {
        let written = match write() {
            Err(error) if error.is_lack_of_room() && fs::remove_file(self.reserve_path()).is_ok() => write(),
            written => written,
        };
        // As much as fits; the next write takes more.
        let _ = self.fill_reserve();
        written
    }

    fn fill_reserve(&self) -> io::Result<()> {
        let catalog_bytes = self.catalog_path().metadata().map_or(0, |file| file.len());
        let wanted = LEAST_RESERVE_BYTES + RESERVED_CATALOGS * catalog_bytes;
        let mut reserve = File::options().create(true).append(true).open(self.reserve_path())?;
        while reserve.metadata()?.len() < wanted {
            // Zeros would take no room on a filesystem that compresses.
            let mut noise = vec![0; RESERVE_STEP_BYTES];
            rand::fill(&mut noise).map_err(io::Error::other)?;
            reserve.write_all(&noise)?;
        }
        Ok(())
    }

    fn reserve_path(&self) -> PathBuf {
        self.root().join("reserve")
    }
}
