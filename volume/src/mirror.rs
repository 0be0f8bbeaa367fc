//! Reading mirrors.

use std::path::Path;

use crate::VolumeError;

/// Opens a mirror with no configuration but its own. It is ours whichever user the volume says wrote it.
pub fn open_mirror(path: &Path) -> Result<gix::ThreadSafeRepository, VolumeError> {
    let options = gix::open::Options::isolated().open_path_as_is(true).with_enforced_trust(gix::sec::Trust::Full);
    gix::ThreadSafeRepository::open_opts(path, options)
        .map_err(|cause| VolumeError::OpenMirror { path: path.into(), cause: cause.to_string() })
}
