//! What a sync would take and leave, without writing anything.

use codeindex_crds::{Manifest, Problem};
use codeindex_volume::{Catalog, Volume, VolumeError};

use crate::{
    build::{self, BuildError},
    run::file_rules,
    source::{ConnectError, Connected},
};

/// A repository or a file.
pub struct Verdict {
    pub name: String,
    pub left_out: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum PreviewError {
    #[error(transparent)]
    Spec(#[from] Problem),
    #[error(transparent)]
    Volume(#[from] VolumeError),
    #[error(transparent)]
    Build(#[from] BuildError),
    #[error(
        "no mirror here has the full name {0}; a dry run without a name lists the repositories, and a sync mirrors them"
    )]
    NotMirrored(String),
}

/// Every repository that the source at `position` in the spec lists, by name.
pub async fn preview_source(manifest: &Manifest, position: usize) -> Result<Vec<Verdict>, ConnectError> {
    let source = Connected::new(manifest, position)?;
    let mut repos = source.host.list().await?;
    repos.sort_by(|a, b| a.path.cmp(&b.path));
    let verdicts = repos.iter().map(|repo| Verdict {
        name: format!("{}/{}", source.spec.name, repo.path),
        left_out: source.selection.admits(&repo.path, &repo.facts).err().map(|reason| reason.to_string()),
    });
    Ok(verdicts.collect())
}

/// Every file of a mirrored repository, under the manifest's current rules.
pub fn preview_files(manifest: &Manifest, volume: &Volume, name: &str) -> Result<Vec<Verdict>, PreviewError> {
    let catalog = Catalog::load(volume)?.unwrap_or_default();
    let repo = catalog.repos.values().find(|repo| repo.hidden.is_none() && repo.name() == name);
    let (number, index) = repo
        .and_then(|repo| Some((repo.number, repo.index.as_ref()?)))
        .ok_or_else(|| PreviewError::NotMirrored(name.to_owned()))?;
    let files = build::preview(&volume.mirror(number), &index.refs, &file_rules(&manifest.index.spec.files)?)?;
    let verdict =
        |file: build::PreviewedFile| Verdict { name: file.path, left_out: file.left_out.map(|why| why.to_string()) };
    Ok(files.into_iter().map(verdict).collect())
}
