//! What a walk leaves out of a snapshot, gathered from all of its threads.

use std::{
    io,
    path::{Path, PathBuf},
};

use codeindex_volume::Omissions;

/// Paths are by way from the top of the working tree.
#[derive(Default)]
pub struct LeftOut {
    pub unread: Vec<(PathBuf, io::Error)>,
    /// Tracked, and on the disk.
    pub tracked: Vec<PathBuf>,
    /// Tracked, and kept off the disk by a sparse checkout.
    pub off_disk: Vec<PathBuf>,
}

impl LeftOut {
    pub fn record(mut self, omissions: &mut Omissions) {
        let text = |way: &Path| way.to_string_lossy().into_owned();
        omissions.is_sparse = !self.off_disk.is_empty();
        omissions.tracked = self.tracked.iter().chain(&self.off_disk).map(|way| text(way)).collect();
        // The same tree should give the same examples.
        self.unread.sort_by(|a, b| a.0.cmp(&b.0));
        for (way, cause) in self.unread {
            match cause.kind() {
                io::ErrorKind::FileTooLarge => omissions.too_large(&text(&way), &cause.to_string()),
                _ => omissions.unreadable(&text(&way), &cause.to_string()),
            }
        }
    }
}
