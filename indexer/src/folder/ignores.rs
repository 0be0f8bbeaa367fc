//! Which of a folder's entries are left out.

use std::{
    ffi::OsStr,
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use codeindex_crds::FolderRoot;
use foldhash::HashMap;
use gix::glob::pattern::Case;

use super::{FolderError, excludes::Excludes, git_config::is_working_tree, open::Folder};
use crate::patterns::{OWN_IGNORE, Patterns};

pub const GIT_IGNORE: &str = ".gitignore";
pub const MAX_BYTES: u64 = 1 << 20;
/// Output and credentials. A plain folder often has no `.gitignore` to say so.
const NEVER_SOURCE: &[u8] = b"node_modules/\n__pycache__/\n.venv/\n.hg/\n.svn/\n.jj/\n.DS_Store\n\
    .env\n.env.*\n!.env.example\n*.pem\nid_rsa\nid_ecdsa\nid_ed25519\n";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Kept,
    IgnoredUnlessTracked,
    Ignored,
}

/// The patterns of one file, in front of those from further out.
struct Layer {
    base: PathBuf,
    patterns: Patterns,
    verdict: Verdict,
    outer: Option<Arc<Layer>>,
}

#[derive(Clone, Default)]
struct Layers {
    innermost: Option<Arc<Layer>>,
    /// For the layers that are added next.
    case: Case,
    /// [`Excludes::off_disk`], by place.
    off_disk: Arc<HashMap<PathBuf, Vec<u8>>>,
}

impl Layers {
    /// Git's rules at the top of a working tree.
    fn of_git(top: &Path, excludes: Excludes) -> Self {
        let mut layers = Self::default();
        layers.push(top, NEVER_SOURCE, Verdict::IgnoredUnlessTracked);
        layers.exclude(top, excludes);
        layers
    }

    fn exclude(&mut self, top: &Path, excludes: Excludes) {
        self.case = excludes.case;
        self.off_disk = Arc::new(excludes.off_disk.into_iter().map(|(way, bytes)| (top.join(way), bytes)).collect());
        for bytes in [&excludes.configured, &excludes.of_repository] {
            self.push(top, bytes, Verdict::IgnoredUnlessTracked);
        }
    }

    fn push(&mut self, base: &Path, bytes: &[u8], verdict: Verdict) {
        let patterns = Patterns::parse(bytes, self.case);
        if !patterns.is_empty() {
            let outer = self.innermost.take();
            self.innermost = Some(Arc::new(Layer { base: base.into(), patterns, verdict, outer }));
        }
    }

    fn verdict(&self, place: &Path, is_folder: bool) -> Verdict {
        let decide = |layer: &Layer| {
            let rest = place.as_os_str().as_bytes().strip_prefix(layer.base.as_os_str().as_bytes())?;
            let path = rest.strip_prefix(b"/").unwrap_or(rest);
            Some(if layer.patterns.ignore(path, is_folder)? { layer.verdict } else { Verdict::Kept })
        };
        std::iter::successors(self.innermost.as_deref(), |layer| layer.outer.as_deref())
            .find_map(decide)
            .unwrap_or(Verdict::Kept)
    }
}

/// The rules in force in one folder. A place is a path by way of the root, wherever links to repositories really lead.
#[derive(Clone)]
pub struct Ignores {
    git: Layers,
    own: Layers,
    registry: Layers,
    /// Indexing the index would never end.
    volume: Arc<Path>,
}

impl Ignores {
    /// What holds at `place` before its own files are read. `working_tree` is where it really is, if it is a Git repository.
    pub fn above(
        root: &FolderRoot,
        place: &Path,
        working_tree: Option<&Path>,
        volume: &Path,
    ) -> Result<Self, FolderError> {
        let mut bare =
            Self { git: Layers::default(), own: Layers::default(), registry: Layers::default(), volume: volume.into() };
        bare.registry.push(&root.path, root.ignore.join("\n").as_bytes(), Verdict::Ignored);
        if let Some(tree) = working_tree.filter(|tree| is_working_tree(tree)) {
            let inside = steps(&root.path, place).try_fold(bare, |ignores, (outer, _)| ignores.passing(outer))?;
            return Ok(Self { git: Layers::of_git(place, Excludes::of(tree)?), ..inside });
        }

        // A folder inside a repository is under that repository's rules, unless they ignore the folder itself.
        let top = root.path.ancestors().find(|folder| is_working_tree(folder)).unwrap_or(&root.path);
        let mut ignores = Self { git: Layers::of_git(top, Excludes::of(top)?), ..bare.clone() };
        for (outer, inner) in steps(top, place) {
            ignores = ignores.passing(outer)?;
            if root.path.starts_with(inner) && ignores.verdict(inner, true) != Verdict::Kept {
                ignores = Self { git: Layers::of_git(inner, Excludes::of(inner)?), ..bare.clone() };
            }
        }
        Ok(ignores)
    }

    fn passing(self, place: &Path) -> Result<Self, FolderError> {
        let inside = match Folder::open(place) {
            // A link to a repository, or a folder that has gone.
            Err(cause) if cause.kind() != io::ErrorKind::PermissionDenied => Ok(self),
            opened => opened.and_then(|folder| self.within(&folder, place, false)),
        };
        inside.map_err(|cause| FolderError::Read { path: place.into(), cause })
    }

    /// Adds the rules of a Git repository whose files are served as a part of the folder around it.
    pub fn and_those_of(&self, working_tree: &Path, place: &Path) -> Result<Self, FolderError> {
        let mut inner = self.clone();
        if is_working_tree(working_tree) {
            inner.git.exclude(place, Excludes::of(working_tree)?);
        }
        Ok(inner)
    }

    /// Adds the folder's own files. As in Git, a link counts for nothing. One that cannot be read might hide anything.
    pub fn within(&self, folder: &Folder, place: &Path, is_top_of_repository: bool) -> io::Result<Self> {
        static HOME: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::home_dir()?.canonicalize().ok());
        let mut inner = self.clone();
        // Keys and tokens live there.
        if HOME.as_deref() == Some(place) {
            inner.git.push(place, b"/.*\n/Library/", Verdict::IgnoredUnlessTracked);
        }
        let read = |name| match folder.read(name, MAX_BYTES) {
            Err(cause) if matches!(cause.kind(), io::ErrorKind::FileTooLarge | io::ErrorKind::PermissionDenied) => {
                Err(io::Error::other(format!("its {name} cannot be used: {cause}")))
            }
            read => Ok(read.ok()),
        };
        if let Some(bytes) = read(GIT_IGNORE)?.or_else(|| self.git.off_disk.get(place).cloned()) {
            inner.git.push(place, &bytes, Verdict::IgnoredUnlessTracked);
        }
        if let Some(bytes) = read(OWN_IGNORE)? {
            // The build applies this one by itself, as in a cluster, and so a tracked file does not look deleted.
            let verdict = if is_top_of_repository { Verdict::IgnoredUnlessTracked } else { Verdict::Ignored };
            inner.own.push(place, &bytes, verdict);
        }
        Ok(inner)
    }

    pub fn verdict(&self, place: &Path, is_folder: bool) -> Verdict {
        if place.as_os_str().as_bytes().ends_with(b"/.git") || is_folder && *place == *self.volume {
            return Verdict::Ignored;
        }
        let verdicts =
            [&self.registry, &self.own, &self.git].into_iter().map(|layers| layers.verdict(place, is_folder));
        verdicts.max_by_key(|verdict| *verdict as u8).unwrap_or(Verdict::Kept)
    }

    /// Whether a file in the folder at `place` is [`Verdict::Ignored`]. That spares matching Git's own patterns.
    pub fn leaves_out_even_if_tracked(&self, place: &Path, name: &OsStr) -> bool {
        let mut ours = [&self.registry, &self.own].into_iter().filter(|layers| layers.innermost.is_some());
        name == ".git" || ours.any(|layers| layers.verdict(&place.join(name), false) == Verdict::Ignored)
    }
}

/// Each folder on the way down, with the next one.
fn steps<'a>(top: &Path, place: &'a Path) -> impl Iterator<Item = (&'a Path, &'a Path)> {
    let upwards = place.ancestors().skip(1).zip(place.ancestors());
    upwards.take_while(|(outer, _)| outer.starts_with(top)).collect::<Vec<_>>().into_iter().rev()
}

/// A build tool's output, or a bare repository, whose configuration may hold a password.
pub fn holds_no_source(folder: &Folder) -> bool {
    folder.has("CACHEDIR.TAG") || ["HEAD", "objects", "refs"].iter().all(|name| folder.has(name))
}
