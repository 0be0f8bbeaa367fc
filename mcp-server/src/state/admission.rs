//! The spec applied to the catalog. The server does this itself, so narrowing needs no sync and no Git host.

use codeindex_crds::{Cell, LeftOut, Manifest, Problem, RepoFacts, RepoKey, Selection, Span, Visibility};
use codeindex_volume::{Catalog, HiddenBecause, HiddenFiles, Repo};
use foldhash::HashMap;
use jiff::Timestamp;

use crate::access::Gates;

/// For the pass itself, which begins with the listing.
const PASS_ALLOWANCE: std::time::Duration = std::time::Duration::from_mins(45);

/// Why a repository on the volume is shown to nobody.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Withheld {
    #[error("the volume was last written for another CodeIndex or an earlier cell, and no sync has confirmed it since")]
    Adopted,
    #[error("it has moved to another partition")]
    Moved,
    #[error("its source is no longer in the spec")]
    NoSource,
    #[error("it came from another URL than its source has now")]
    OtherOrigin,
    #[error("its source is hidden until this is mended: {0}")]
    Broken(Problem),
    #[error(transparent)]
    Filtered(LeftOut),
    #[error(transparent)]
    Hidden(HiddenBecause),
    #[error("the host has not confirmed it within maxStale ({0})")]
    Stale(Span),
    #[error("the volume was restored from an old copy, and no sync has confirmed it since")]
    Restored,
}

pub fn key_of(repo: &Repo) -> RepoKey {
    RepoKey::of(&repo.source, &repo.origin, &repo.host_id)
}

struct SourceRules {
    origin: Option<String>,
    selection: Selection,
}

pub struct Admission {
    uid: Option<String>,
    max_stale: Span,
    sources: HashMap<String, Result<SourceRules, Problem>>,
    pub cell: Cell,
    pub interval: std::time::Duration,
    pub suspended: bool,
    pub hidden_files: HiddenFiles,
    /// The fingerprint of the embedding model.
    pub model: Option<String>,
}

impl Admission {
    pub fn new(manifest: &Manifest, gates: &Gates) -> Self {
        let Manifest { index, cell, .. } = manifest;
        let spec = &index.spec;
        let hidden = spec.files.hidden();
        let sources = spec.sources.iter().enumerate().map(|(position, source)| {
            let rules = || {
                let placed = |problem: Problem| problem.within(&format!("spec.sources[{position}]"));
                // A bad files.exclude was meant to hide something in any source, and we cannot tell what.
                hidden.as_ref().map_err(Problem::clone)?;
                source.check(&spec.access).map_err(placed)?;
                gates.broken.get(&source.name).cloned().map_or(Ok(()), Err)?;
                Ok(SourceRules { origin: source.origin(), selection: Selection::new(source).map_err(placed)? })
            };
            (source.name.clone(), rules())
        });
        Self {
            uid: index.metadata.uid.clone(),
            cell: cell.clone(),
            max_stale: spec.max_stale,
            interval: spec.interval.duration(),
            suspended: spec.suspend,
            model: spec.semantic.model().map(|model| model.fingerprint()),
            sources: sources.collect(),
            hidden_files: HiddenFiles {
                globs: spec.files.hidden_globs(),
                set: hidden.unwrap_or_default(),
                fingerprint: spec.files.fingerprint(),
            },
        }
    }

    pub fn owns(&self, catalog: &Catalog) -> bool {
        catalog.owner == self.uid && catalog.joined == self.cell.joined
    }

    /// Whether this cell's partition is the one that counts the repository. During a move, two hold it.
    pub fn counts(&self, repo: &Repo) -> bool {
        self.cell.serves(|| key_of(repo))
    }

    /// When what the host confirmed at this time becomes stale.
    pub fn expiry(&self, confirmed_at: Timestamp) -> Option<Timestamp> {
        confirmed_at.checked_add(self.max_stale.duration()).ok()
    }

    /// When a source that was listed at this time has plainly missed its passes.
    pub fn overdue_at(&self, listed_at: Timestamp) -> Option<Timestamp> {
        listed_at.checked_add(self.interval * 2 + PASS_ALLOWANCE).ok()
    }

    /// Each source's name, and its filters or what is wrong with it.
    pub fn sources(&self) -> impl Iterator<Item = (&str, Result<&Selection, &Problem>)> {
        self.sources.iter().map(|(name, rules)| (name.as_str(), rules.as_ref().map(|rules| &rules.selection)))
    }

    /// The filters of its source, if it may be served.
    pub fn admit(&self, catalog: &Catalog, repo: &Repo, now: Timestamp) -> Result<&Selection, Withheld> {
        if !self.owns(catalog) {
            return Err(Withheld::Adopted);
        }
        if !self.cell.holds(|| key_of(repo)) {
            return Err(Withheld::Moved);
        }
        let rules = self.sources.get(&repo.source).ok_or(Withheld::NoSource)?;
        let rules = rules.as_ref().map_err(|problem| Withheld::Broken(problem.clone()))?;
        if rules.origin.as_ref() != Some(&repo.origin) {
            return Err(Withheld::OtherOrigin);
        }
        let facts = RepoFacts {
            fork: repo.facts.fork,
            archived: repo.facts.archived,
            visibility: Visibility::from_name(&repo.facts.visibility),
            topics: repo.facts.topics.clone(),
            size: repo.facts.size,
        };
        rules.selection.admits(&repo.path, &facts).map_err(Withheld::Filtered)?;
        match repo.hidden {
            Some(hidden) => Err(Withheld::Hidden(hidden.because)),
            None if !repo.is_confirmed(self.max_stale.duration(), now) => Err(Withheld::Stale(self.max_stale)),
            None if catalog.distrusts(repo) => Err(Withheld::Restored),
            None => Ok(&rules.selection),
        }
    }
}
