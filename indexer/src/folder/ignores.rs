//! Which of a folder's entries are left out.

use std::{
    ffi::OsStr,
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use codeindex_crds::FolderRoot;

use super::{FolderError, checkout::Checkout, excludes, open::Folder};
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
struct Layers(Option<Arc<Layer>>);

impl Layers {
    fn push(&mut self, base: &Path, bytes: &[u8], verdict: Verdict) {
        let patterns = Patterns::parse(bytes);
        if !patterns.is_empty() {
            self.0 = Some(Arc::new(Layer { base: base.into(), patterns, verdict, outer: self.0.take() }));
        }
    }

    fn verdict(&self, place: &Path, is_folder: bool) -> Verdict {
        let decide = |layer: &Layer| {
            let rest = place.as_os_str().as_bytes().strip_prefix(layer.base.as_os_str().as_bytes())?;
            let path = rest.strip_prefix(b"/").unwrap_or(rest);
            Some(if layer.patterns.ignore(path, is_folder)? { layer.verdict } else { Verdict::Kept })
        };
        std::iter::successors(self.0.as_deref(), |layer| layer.outer.as_deref())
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
    /// What holds at `place` before its own files are read.
    pub fn above(
        root: &FolderRoot,
        place: &Path,
        checkout: Option<&Checkout>,
        volume: &Path,
    ) -> Result<Self, FolderError> {
        let mut bare =
            Self { git: Layers::default(), own: Layers::default(), registry: Layers::default(), volume: volume.into() };
        bare.registry.push(&root.path, root.ignore.join("\n").as_bytes(), Verdict::Ignored);

        // A folder inside a repository is under that repository's rules, unless they ignore the folder itself.
        let enclosing = || root.path.ancestors().find(|folder| folder.join(".git").exists());
        let top = checkout.is_none().then(enclosing).flatten().unwrap_or(&root.path);
        let git_folder = checkout.map_or_else(|| top.join(".git"), |checkout| checkout.common.clone());
        let (global, exclude) = (excludes::global(&git_folder)?, excludes::of_repository(&git_folder)?);
        let git_rules_at = |base: &Path, exclude: &[u8]| {
            let mut layers = Layers::default();
            for bytes in [NEVER_SOURCE, &global, exclude] {
                layers.push(base, bytes, Verdict::IgnoredUnlessTracked);
            }
            layers
        };
        let mut ignores = Self { git: git_rules_at(top, &exclude), ..bare.clone() };
        let steps: Vec<_> = place.ancestors().take_while(|folder| folder.starts_with(top)).collect();
        for pair in steps.windows(2).rev() {
            let (inner, outer) = (pair[0], pair[1]);
            let inside = match Folder::open(outer) {
                // A link to a repository, or a folder that has gone.
                Err(cause) if cause.kind() != io::ErrorKind::PermissionDenied => Ok(ignores),
                opened => opened.and_then(|folder| ignores.within(&folder, outer, false)),
            };
            ignores = inside.map_err(|cause| FolderError::Read { path: outer.into(), cause })?;
            if root.path.starts_with(inner) && ignores.verdict(inner, true) != Verdict::Kept {
                ignores = Self { git: git_rules_at(inner, &[]), ..bare.clone() };
            }
        }
        if checkout.is_some() {
            ignores.git = git_rules_at(place, &exclude);
        }
        Ok(ignores)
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
        if let Some(bytes) = read(GIT_IGNORE)? {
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
        let mut ours = [&self.registry, &self.own].into_iter().filter(|layers| layers.0.is_some());
        name == ".git" || ours.any(|layers| layers.verdict(&place.join(name), false) == Verdict::Ignored)
    }
}

/// A build tool's output, or a bare repository, whose configuration may hold a password.
pub fn holds_no_source(folder: &Folder) -> bool {
    folder.has("CACHEDIR.TAG") || ["HEAD", "objects", "refs"].iter().all(|name| folder.has(name))
}
