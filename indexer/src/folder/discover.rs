//! Finds the repositories in a root folder.
//!
//! A Git repository is one, and so is each of its submodules. In any other root, so is each Git repository down to
//! [`DEPTH`] and, unless the root is itself a package, each package. Whatever remains is one more, named as the root.

use std::{
    collections::HashSet,
    ffi::OsString,
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use codeindex_crds::FolderRoot;
use rustix::fs::FileType;

use super::{
    FolderError, Observing,
    ignores::{GIT_IGNORE, Ignores, Verdict, holds_no_source},
    observe,
    open::Folder,
};
use crate::patterns::OWN_IGNORE;

const DEPTH: usize = 3;
const SUBMODULE_DEPTH: usize = 8;
const PACKAGE_FILES: [&str; 12] = [
    "Cargo.toml",
    "go.mod",
    "package.json",
    "pyproject.toml",
    "setup.py",
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
    "Gemfile",
    "composer.json",
    "Package.swift",
    "mix.exs",
];

pub struct Project {
    /// The root's name, then the way from the root.
    pub name: String,
    /// By way of the root.
    pub place: PathBuf,
    /// Where it really is.
    pub path: PathBuf,
}

struct Search<'a> {
    root: &'a FolderRoot,
    observing: Observing<'a>,
    splits_packages: bool,
    has_remainder: bool,
    found: Vec<Project>,
    /// They go last, so that a repository's own name comes before a link's.
    linked: Vec<(PathBuf, PathBuf)>,
}

pub fn discover(root: &FolderRoot, volume: &Path, observing: Observing<'_>) -> Result<Vec<Project>, FolderError> {
    let unread = |cause| FolderError::Read { path: root.path.clone(), cause };
    let (found, linked) = (Vec::new(), Vec::new());
    let mut search = Search { root, observing, splits_packages: false, has_remainder: false, found, linked };
    match Folder::open(&root.path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
        Err(cause) => return Err(unread(cause)),
        Ok(folder) if folder.has(".git") => search.repository(&root.path, &root.path, 0),
        Ok(folder) => {
            search.splits_packages = !is_package(&folder);
            let above = Ignores::above(root, &root.path, None, volume)?;
            search.collection(&folder, &root.path, &above, 1).map_err(unread)?;
            for (place, path) in std::mem::take(&mut search.linked) {
                search.repository(&place, &path, 0);
            }
            if search.has_remainder || search.found.is_empty() {
                search.add(&root.path, &root.path);
            }
        }
    }
    Ok(search.found)
}

fn is_package(folder: &Folder) -> bool {
    PACKAGE_FILES.iter().any(|name| folder.has(name))
}

impl Search<'_> {
    fn add(&mut self, place: &Path, path: &Path) {
        let way = place.strip_prefix(&self.root.path).ok().and_then(Path::to_str);
        match way.filter(|way| !way.contains(char::is_control) && path.to_str().is_some()) {
            Some(way) => {
                let name = format!("{}/{way}", self.root.name).trim_end_matches('/').to_owned();
                self.found.push(Project { name, place: place.into(), path: path.into() });
            }
            None => tracing::warn!("{place:?} cannot be a repository of its own: its path is not plain UTF-8 text"),
        }
    }

    fn repository(&mut self, place: &Path, path: &Path, depth: usize) {
        self.add(place, path);
        observe(self.observing, path, |name| name == ".gitmodules" || name == ".git");
        let modules = Folder::open(path).and_then(|folder| folder.read(".gitmodules", 1 << 20)).unwrap_or_default();
        let modules = String::from_utf8_lossy(&modules);
        let settings = modules.lines().filter_map(|line| line.split_once('='));
        let ways: HashSet<_> = settings.filter(|(key, _)| key.trim() == "path").map(|(_, way)| way.trim()).collect();
        for way in ways.into_iter().map(|way| way.trim_matches('"')).filter(|_| depth < SUBMODULE_DEPTH) {
            let inner = path.join(way);
            // Only a path without links or `..` is its own canonical form.
            if inner.canonicalize().is_ok_and(|real| real == inner && real != path && real.starts_with(path)) {
                observe(self.observing, &inner, |name| name == ".git");
                if inner.join(".git").exists() {
                    self.repository(&place.join(way), &inner, depth + 1);
                }
            }
        }
    }

    /// `depth` is that of the folder's entries.
    fn collection(&mut self, folder: &Folder, place: &Path, above: &Ignores, depth: usize) -> io::Result<()> {
        // Until it has been read, anything may matter.
        observe(self.observing, place, |_| true);
        let ignores = above.within(folder, place, false)?;
        let mut folders = HashSet::<OsString>::new();
        let mut entries = folder.entries()?;
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        for (name, kind) in entries {
            let inner = place.join(&name);
            if name.as_bytes().starts_with(b".")
                || ignores.verdict(&inner, kind != FileType::RegularFile) != Verdict::Kept
            {
                continue;
            }
            match kind {
                FileType::Directory => {
                    self.entry(folder.child(&name).ok(), &inner, &ignores, depth);
                    folders.insert(name);
                }
                FileType::Symlink => {
                    let target = inner.canonicalize().ok().filter(|target| target.join(".git").exists());
                    // A package is somebody's code, and its links are no list of what the user wants searched.
                    self.linked.extend(target.filter(|_| self.splits_packages).map(|target| (inner, target)));
                    folders.insert(name);
                }
                _ => self.has_remainder = true,
            }
        }
        let (at, files_matter) = (place.to_owned(), !self.has_remainder);
        observe(self.observing, place, move |name| {
            let is_marker = PACKAGE_FILES.iter().chain(&[".git", GIT_IGNORE, OWN_IGNORE]).any(|marker| name == *marker);
            let is_kept = || ignores.verdict(&at.join(name), true) == Verdict::Kept;
            is_marker || folders.contains(name) || (files_matter || at.join(name).is_dir()) && is_kept()
        });
        Ok(())
    }

    fn entry(&mut self, folder: Option<Folder>, place: &Path, ignores: &Ignores, depth: usize) {
        match folder {
            Some(folder) if folder.has(".git") => self.repository(place, place, 0),
            Some(folder) if self.splits_packages && is_package(&folder) => self.add(place, place),
            Some(folder) if holds_no_source(&folder) => {}
            // The root's snapshot will name a folder that cannot be read.
            Some(folder) if depth < DEPTH => {
                self.has_remainder |= self.collection(&folder, place, ignores, depth + 1).is_err();
            }
            _ => {
                observe(self.observing, place, |name| name == ".git" || PACKAGE_FILES.iter().any(|it| name == *it));
                self.has_remainder = true;
            }
        }
    }
}
