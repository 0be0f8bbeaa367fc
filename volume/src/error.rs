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
    #[error("cannot open the mirror {}: {cause}", .path.display())]
    OpenMirror { path: PathBuf, cause: String },
}

impl VolumeError {
    /// For `map_err`: names the action that failed on `path`.
    pub fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.into(), cause }
    }
}
