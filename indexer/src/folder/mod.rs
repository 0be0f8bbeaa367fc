//! A user's folders in place of a Git host: [`discover`] is the listing, and [`snapshot`] is the fetch.
//!
//! A folder may be a stranger's download, so it is only ever read, as data, through [`open`]. No program runs in it or
//! sees its Git configuration, and no link in it is followed.

mod checkout;
mod discover;
mod disk;
mod excludes;
mod git_config;
mod ignores;
mod left_out;
mod memory;
mod off_disk;
mod open;
mod snapshot;
mod tracked;

use std::{
    ffi::OsStr,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use checkout::Checkout;
use codeindex_crds::Folders;
use codeindex_hosts::Listed;
use codeindex_volume::{Hint, Omissions, Repo, Volume};
use discover::{Project, discover};
use tokio::task::spawn_blocking;

use crate::{
    mirror::Mirror,
    refs::Tip,
    update::{UpdateError, Workshop},
};

/// Told of each folder just before it is read, so that a watcher misses no later change.
pub type Observer = Arc<dyn Fn(Watch) + Send + Sync>;

/// A change to an entry of `folder` calls for `hint`, if the entry's name `matters`. It replaces any earlier watch
/// of that folder for that hint.
pub struct Watch {
    pub folder: PathBuf,
    pub hint: Hint,
    pub matters: Box<dyn Fn(&OsStr) -> bool + Send + Sync>,
}

#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    #[error("the folder {} has gone", .0.display())]
    Gone(PathBuf),
    #[error("cannot read {}: {cause}", .path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot tell from Git's configuration which files to ignore: {0}")]
    GitConfig(String),
    #[error("cannot write a snapshot: {0}")]
    Write(#[from] io::Error),
    #[error("{} has over {} files; ignore some, or name the folders in it that matter", .0.display(), snapshot::MAX_FILES)]
    TooManyFiles(PathBuf),
}

/// The repositories in the folders, and those of `known` whose disk is not mounted. Blocks.
pub fn list(
    source: &str,
    folders: &Folders,
    known: &[Arc<Repo>],
    volume: &Volume,
    observer: Option<&Observer>,
) -> Vec<Listed> {
    let hint = Hint::Listing { source: source.to_owned() };
    let listed = |id: String, path: String| Listed {
        description: disk::path_of(&id).display().to_string(),
        id,
        path,
        ..Listed::default()
    };
    let as_before = |repo: &Arc<Repo>| listed(repo.host_id.clone(), repo.path.clone());
    let mut repos = Vec::new();
    let observing = observer.map(|observer| (observer, &hint));
    let names: Arc<[_]> = folders.roots.iter().filter_map(|root| Some(root.path.file_name()?.to_owned())).collect();
    for root in &folders.roots {
        // A root can come and go, too.
        let names = names.clone();
        observe(observing, root.path.parent().unwrap_or(&root.path), move |name| names.iter().any(|it| it == name));
        let found = discover(root, volume.root(), observing).unwrap_or_else(|_| {
            // Nothing is known to have gone, and the root's snapshot will say what is wrong.
            let own = known.iter().filter(|repo| root_of(folders, repo).is_some_and(|its| its.name == root.name));
            repos.extend(own.map(as_before));
            vec![Project { name: root.name.clone(), place: root.path.clone(), path: root.path.clone() }]
        });
        repos.extend(found.into_iter().filter_map(|project| Some(listed(disk::id_of(&project.path)?, project.name))));
    }
    // Of two ways to one folder, the listing keeps the later. That should be the first that was found.
    repos.reverse();
    // These come last, to win over the empty folder that a disk leaves behind.
    let away = known.iter().filter(|repo| root_of(folders, repo).is_some() && disk::is_away(&repo.host_id));
    repos.extend(away.map(as_before));
    repos
}

fn root_of<'a>(folders: &'a Folders, repo: &Repo) -> Option<&'a codeindex_crds::FolderRoot> {
    folders.roots.iter().find(|root| repo.path.split('/').next() == Some(&root.name))
}

pub struct Taken {
    /// `None` if there is neither a file nor a commit.
    pub tip: Option<Tip>,
    pub omissions: Omissions,
}

/// Commits the working tree on top of its history, into the mirror. `None` if its disk is not mounted.
pub async fn take(
    workshop: &Arc<Workshop>,
    folders: &Folders,
    repo: &Repo,
    mirror: &Mirror,
    distrust_mirror: bool,
) -> Result<Option<Taken>, UpdateError> {
    if disk::is_away(&repo.host_id) {
        return Ok(None);
    }
    let path = disk::path_of(&repo.host_id);
    let root = root_of(folders, repo).ok_or_else(|| FolderError::Gone(path.clone()))?.clone();
    let hint = Hint::Push { source: repo.source.clone(), host_id: repo.host_id.clone(), path: None };
    let (observer, folder, watched) = (workshop.observer.clone(), path.clone(), hint.clone());
    let mut checkout =
        spawn_blocking(move || Checkout::read(&folder, observer.as_ref().map(|it| (it, &watched)))).await?;

    let hash = checkout.as_ref().map_or(gix::hash::Kind::Sha1, |checkout| checkout.hash);
    let shallow = checkout.as_ref().and_then(|checkout| checkout.shallow.as_deref());
    mirror.prepare(hash, shallow, distrust_mirror).await?;
    let mut omissions = Omissions::default();
    if let Some(checkout) = &mut checkout {
        if let Some(head) = checkout.head
            && let Some(Err(error)) =
                workshop.cancel.run_until_cancelled(mirror.copy_history(&checkout.objects(), head)).await
        {
            (checkout.head, checkout.trouble) = (None, Some(error.to_string()));
        }
        if let Some(trouble) = &checkout.trouble {
            omissions.unreadable(".git", trouble);
        }
    }

    let name = checkout.as_ref().and_then(|checkout| checkout.branch.clone()).unwrap_or_else(|| "HEAD".to_owned());
    let place = repo.path.split_once('/').map_or_else(|| root.path.clone(), |(_, rest)| root.path.join(rest));
    let (workshop, written) = (workshop.clone(), mirror.clone());
    let cancel = workshop.cancel.clone();
    let (commit, omissions) = spawn_blocking(move || {
        let inner = match place == root.path && checkout.is_none() {
            true => discover(&root, workshop.volume.root(), None)?.into_iter().map(|project| project.place).collect(),
            false => Default::default(),
        };
        let request = snapshot::Request {
            ignores: ignores::Ignores::above(
                &root,
                &place,
                checkout.as_ref().map(|_| path.as_path()),
                workshop.volume.root(),
            )?,
            path: &path,
            place: &place,
            inner,
            checkout: checkout.as_ref(),
            hash,
            observer: workshop.observer.as_ref().map(|observer| (observer, &hint)),
            cancel: &workshop.cancel,
        };
        snapshot::snapshot(request, &written.path, &mut omissions).map(|commit| (commit, omissions))
    })
    .await??;
    if cancel.is_cancelled() {
        return Err(UpdateError::Stopped);
    }
    if omissions.unreadable > 0 && omissions != repo.omissions {
        tracing::warn!(repo = repo.name(), "left out: {}", omissions.examples.join("; "));
    }
    mirror.finish_snapshot(commit).await?;
    Ok(Some(Taken { tip: commit.map(|id| Tip { name, object: id.to_string(), is_default: true }), omissions }))
}

/// An observer, and the hint that it is to give.
type Observing<'a> = Option<(&'a Observer, &'a Hint)>;

fn observe(observing: Observing<'_>, folder: &Path, matters: impl Fn(&OsStr) -> bool + Send + Sync + 'static) {
    if let Some((observer, hint)) = observing {
        observer(Watch { folder: folder.into(), hint: hint.clone(), matters: Box::new(matters) });
    }
}
