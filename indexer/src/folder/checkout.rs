//! What a working tree's `.git` says, read as plain files: Git itself would run what its configuration names.

use std::{
    ffi::OsStr,
    io,
    path::{Path, PathBuf},
};

use gix::{ObjectId, bstr::ByteSlice, hash::Kind};
use rustix::fs::FileType;

use super::{Observing, observe, open::Folder, tracked::GitIndex};

const MAX_BYTES: u64 = 256 << 20;
const WATCHED: [&str; 6] = ["HEAD", "index", "packed-refs", "shallow", "config", "config.worktree"];

pub struct Checkout {
    /// What all of a repository's working trees share.
    common: PathBuf,
    pub hash: Kind,
    /// In full. `None` if HEAD is detached.
    pub branch: Option<String>,
    /// `None` before the first commit.
    pub head: Option<ObjectId>,
    pub shallow: Option<Vec<u8>>,
    pub index: Option<GitIndex>,
    /// Why its history cannot be read.
    pub trouble: Option<String>,
}

impl Checkout {
    /// `None` for a plain folder.
    pub fn read(path: &Path, observing: Observing<'_>) -> Option<Self> {
        let tree = Folder::open(path).ok().filter(|tree| tree.has(".git"))?;
        let mut checkout = Self {
            common: path.join(".git"),
            hash: Kind::Sha1,
            branch: None,
            head: None,
            shallow: None,
            index: None,
            trouble: None,
        };
        checkout.trouble = checkout.fill(&tree, path, observing).err().map(|error| error.to_string());
        Some(checkout)
    }

    fn fill(&mut self, tree: &Folder, path: &Path, observing: Observing<'_>) -> io::Result<()> {
        let (own_path, common_path) = locate(tree, path)?;
        for folder in [&own_path, &common_path] {
            observe(observing, folder, |name| WATCHED.iter().any(|it| name == *it));
        }
        observe(observing, &common_path.join("info"), |name| name == "exclude");
        let (own, common) = (Folder::open(&own_path)?, Folder::open(&common_path)?);
        self.common = common_path;
        self.shallow = common.read("shallow", MAX_BYTES).ok();
        if setting(&common, "objectformat").as_deref() == Some("sha256") {
            self.hash = Kind::Sha256;
        }
        self.index = GitIndex::read(&own_path, self.hash);
        if setting(&common, "refstorage").as_deref() == Some("reftable") {
            return Err(io::Error::other("its refs are in the reftable format, which is not supported"));
        }
        common.child(OsStr::new("objects"))?;

        let mut value = line(&own, "HEAD")?;
        if let Some(branch) = value.strip_prefix("ref: ").map(str::to_owned) {
            let file = self.common.join(&branch);
            if let (Some(folder), true) = (file.parent(), branch.starts_with("refs/")) {
                observe(observing, folder, |name| !name.as_encoded_bytes().ends_with(b".lock"));
            }
            let found = line(&common, &branch).ok().or_else(|| packed(&common, &branch));
            self.branch = Some(branch);
            let Some(found) = found else { return Ok(()) };
            value = found;
        }
        let head = ObjectId::from_hex(value.as_bytes()).ok().filter(|id| id.kind() == self.hash);
        self.head = Some(head.ok_or_else(|| io::Error::other("HEAD names no commit"))?);
        Ok(())
    }

    pub fn objects(&self) -> PathBuf {
        self.common.join("objects")
    }
}

/// This working tree's own Git folder, and the shared one.
fn locate(tree: &Folder, path: &Path) -> io::Result<(PathBuf, PathBuf)> {
    let dot_git = path.join(".git");
    match FileType::from_raw_mode(tree.stat(".git")?.st_mode) {
        FileType::Directory => return Ok((dot_git.clone(), dot_git)),
        FileType::Symlink => return Err(io::Error::other("it is a symbolic link, which is not followed")),
        _ => {}
    }
    // A worktree or a submodule. Any file can name somebody's repository, so that must name this folder in turn.
    let own_path = path.join(line(tree, ".git")?.trim_start_matches("gitdir: ")).canonicalize()?;
    let own = Folder::open(&own_path)?;
    let leads_to = |way: Option<String>, to: &Path| {
        way.and_then(|way| own_path.join(way).canonicalize().ok()).is_some_and(|it| it == to)
    };
    if leads_to(setting(&own, "worktree"), path) {
        return Ok((own_path.clone(), own_path));
    }
    let common = own_path.parent().filter(|parent| parent.ends_with("worktrees")).and_then(Path::parent);
    match common.filter(|_| leads_to(line(&own, "gitdir").ok(), &dot_git)) {
        Some(common) => Ok((own_path.clone(), common.to_owned())),
        None => Err(io::Error::other("it names a repository that does not name this folder as its working tree")),
    }
}

fn line(folder: &Folder, path: &str) -> io::Result<String> {
    Ok(folder.read(path, 1 << 20)?.trim().to_str_lossy().into_owned())
}

fn packed(common: &Folder, name: &str) -> Option<String> {
    let refs = common.read("packed-refs", MAX_BYTES).ok()?;
    let (id, _) = refs.lines().filter_map(|line| line.split_once_str(" ")).find(|(_, it)| *it == name.as_bytes())?;
    Some(id.to_str_lossy().into_owned())
}

/// One of the few settings that Git writes itself, and whose names no other section uses.
fn setting(git: &Folder, key: &str) -> Option<String> {
    let config = line(git, "config").ok()?;
    let mut settings = config.lines().filter_map(|line| line.split_once('='));
    settings.find(|(name, _)| name.trim().eq_ignore_ascii_case(key)).map(|(_, it)| it.trim().trim_matches('"').into())
}
