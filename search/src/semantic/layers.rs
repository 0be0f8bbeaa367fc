//! Repositories' layers, opened once and kept until something that they follow from changes.

use std::{
    hash::{BuildHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use codeindex_semantic::{About, Part, Segment, VERSION, Vectors};
use codeindex_volume::{RepoHandle, RepoNumber};
use foldhash::quality::FixedState;

/// Each holds a mapping or two, of the 65,000 that a process may have.
const MOST_KEPT: u64 = 25_000;
/// So that a deleted repository's files give their room back.
const IDLE_TIME: Duration = Duration::from_secs(3600);

#[derive(Debug)]
pub(super) struct Loaded {
    /// Stands for all that it was made from.
    stamp: u64,
    pub parts: Vec<Part>,
    pub about: About,
    /// It has the words of all of the index that is served.
    pub is_whole: bool,
}

impl Loaded {
    pub fn is_embedded(&self) -> bool {
        self.parts.iter().all(Part::is_embedded)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Layers(moka::sync::Cache<RepoNumber, Arc<Loaded>, FixedState>);

impl Default for Layers {
    fn default() -> Self {
        Self(
            moka::sync::Cache::builder()
                .max_capacity(MOST_KEPT)
                .time_to_idle(IDLE_TIME)
                .build_with_hasher(FixedState::default()),
        )
    }
}

impl Layers {
    /// `hidden` and `model` are the fingerprints of the spec's file rules and of its model. Blocks.
    pub(super) fn of(&self, handle: RepoHandle, hidden: &str, model: Option<&str>) -> Arc<Loaded> {
        let repo = handle.repo();
        let mut hasher = FixedState::default().build_hasher();
        (hidden, model, &repo.layer, &repo.path, &repo.facts.description, &repo.facts.topics).hash(&mut hasher);
        repo.index.iter().flat_map(|index| index.builds()).for_each(|build| build.id.hash(&mut hasher));
        let stamp = hasher.finish();
        if let Some(loaded) = self.0.get(&repo.number).filter(|loaded| loaded.stamp == stamp) {
            return loaded;
        }
        let (loaded, is_as_published) = load(handle, model, stamp);
        let loaded = Arc::new(loaded);
        // A sync may mend a file without any change to the catalog.
        if is_as_published {
            self.0.insert(repo.number, loaded.clone());
        }
        loaded
    }
}

/// Also tells whether every file that the catalog names could be opened.
fn load(handle: RepoHandle, model: Option<&str>, stamp: u64) -> (Loaded, bool) {
    let (repo, folder) = (handle.repo(), handle.layer_folder());
    let description =
        format!("{} {}", repo.facts.description.as_deref().unwrap_or_default(), repo.facts.topics.join(" "));
    let about = About::new(repo.path.rsplit('/').next().unwrap_or_default(), &description);
    let mut loaded = Loaded { stamp, parts: Vec::new(), about, is_whole: false };
    let Some((index, layer)) = repo.index.as_ref().zip(repo.layer.as_ref().filter(|it| it.version == VERSION)) else {
        return (loaded, true);
    };
    let mut is_readable = true;
    for build in index.builds().filter_map(|build| layer.build(build.id)) {
        let overlay = index.overlay.as_ref().filter(|_| build.id == index.base.id);
        let superseded = overlay.map_or(&[][..], |overlay| &overlay.superseded);
        let is_masked =
            |path: &str| handle.hides(path) || superseded.binary_search_by(|it| it.as_str().cmp(path)).is_ok();
        for (name, _) in &build.segments {
            let vectors = model.and_then(|model| Vectors::open(&folder.vectors(name, model)).ok());
            match Segment::open(&folder.words(name)) {
                Ok(segment) => loaded.parts.push(Part::new(segment, vectors, is_masked)),
                Err(error) => {
                    tracing::warn!(repo = handle.name(), %error, "cannot open a segment of the semantic layer");
                    is_readable = false;
                }
            }
        }
    }
    loaded.is_whole = is_readable && layer.covers(index, VERSION);
    let lacks_vectors = model.is_some() && layer.model.as_deref() == model && !loaded.is_embedded();
    (loaded, is_readable && !lacks_vectors)
}
