use std::path::PathBuf;

use codeindex_syntax::ctags::CtagsError;
use codeindex_volume::VolumeError;

#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    /// An object is missing or unreadable, which a new clone mends.
    #[error("the mirror {} is damaged: {cause}", .mirror.display())]
    CorruptMirror { mirror: PathBuf, cause: String },
    /// Such as a full disk. The mirror is not to blame.
    #[error(transparent)]
    Volume(#[from] VolumeError),
    #[error(transparent)]
    Ctags(CtagsError),
    /// The repository is past a limit, and stays so until it changes.
    #[error("{0}")]
    Refused(String),
    #[error("the build was cancelled")]
    Cancelled,
}

impl From<CtagsError> for BuildError {
    fn from(error: CtagsError) -> Self {
        match error {
            CtagsError::Cancelled => Self::Cancelled,
            error => Self::Ctags(error),
        }
    }
}

/// Asked between small steps of work.
pub(super) type Cancelled<'a> = &'a (dyn Fn() -> bool + Sync);

pub(super) fn go_on(cancelled: Cancelled) -> Result<(), BuildError> {
    if cancelled() { Err(BuildError::Cancelled) } else { Ok(()) }
}
