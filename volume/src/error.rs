use std::{
    io,
    path::{Path, PathBuf},
};

#[derive(Debug, thiserror::Error)]
pub enum VolumeError {
    #[error("cannot {action} {}: {cause}", .path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{} is damaged: {cause}", .path.display())]
    Damaged { path: PathBuf, cause: serde_json::Error },
    #[error("the volume has format {0}, which only a newer codeindex can read")]
    NewerFormat(u32),
    #[error("another sync is writing to {}", .0.display())]
    Locked(PathBuf),
    #[error("{} holds other files and no codeindex data; choose an empty folder", .0.display())]
    Foreign(PathBuf),
    #[error("{} was emptied or replaced during the run", .0.display())]
    Replaced(PathBuf),
    #[error("no room on the volume to {action}: that needs {} KiB, and {} KiB are free", .needed >> 10, .available >> 10)]
    NoRoom { action: &'static str, needed: u64, available: u64 },
    #[error("cannot open the mirror {}: {cause}", .path.display())]
    OpenMirror { path: PathBuf, cause: String },
}

impl VolumeError {
    pub fn is_lack_of_room(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        match self {
            Self::Io { cause, .. } => matches!(cause.kind(), StorageFull | QuotaExceeded),
            other => matches!(other, Self::NoRoom { .. }),
        }
    }

    /// For `map_err`: names the action that failed on `path`.
    pub fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.into(), cause }
    }
}
