//! Tells a folder that has gone from one whose disk is not mounted.
//!
//! A folder's id is its path with `/./` after its mount point, such as `/mnt/usb/./code/api`.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

const MOUNT_MARK: &str = "/./";

/// `None` if the path is not UTF-8.
pub fn id_of(folder: &Path) -> Option<String> {
    let mount = folder.ancestors().find(|ancestor| is_mount_point(ancestor))?;
    let rest = folder.strip_prefix(mount).ok()?.to_str()?;
    Some(format!("{}{MOUNT_MARK}{rest}", mount.to_str()?.trim_end_matches('/')))
}

pub fn path_of(id: &str) -> PathBuf {
    Path::new(id).components().collect()
}

pub fn is_away(id: &str) -> bool {
    let Some((mount, _)) = id.split_once(MOUNT_MARK).filter(|(mount, _)| !mount.is_empty()) else { return false };
    // A folder that was copied to where the disk used to be is simply there.
    !is_mount_point(Path::new(mount)) && !path_of(id).read_dir().is_ok_and(|mut entries| entries.next().is_some())
}

fn is_mount_point(path: &Path) -> bool {
    let device = |path: &Path| path.metadata().ok().map(|metadata| metadata.dev());
    device(path).is_some() && path.parent().is_none_or(|parent| device(parent) != device(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deleted_folder_is_not_away_but_one_whose_mount_point_is_bare_is() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().canonicalize().unwrap().join("disk");
        std::fs::create_dir(&folder).unwrap();
        let id = id_of(&folder).unwrap();
        assert_eq!(path_of(&id), folder);
        assert!(is_away(&format!("{}/./", folder.display())) && is_away(&format!("{}/./api", folder.display())));
        std::fs::remove_dir(&folder).unwrap();
        assert!(!is_away(&id));
    }
}
