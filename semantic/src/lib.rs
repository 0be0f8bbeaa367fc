//! Search by meaning: the words and vectors of chunks, and how they are ranked.
//!
//! A repository's layer is a few immutable [`Segment`]s, each with the postings of a run of files, and perhaps a file
//! of [`Vectors`] beside it from an embedding [`Model`]. A [`Query`] is answered in two steps: [`Matches`] counts
//! [`Statistics`] over the segments that it is given and no others, then ranks with them. Statistics add up, and a
//! score depends only on them and on its own repository, so the rankings of several servers can be merged.

mod mapped;
mod model;
mod query;
mod rank;
mod segment;
mod standing;
mod vectors;
pub mod words;

pub use model::{Model, ModelError};
pub use query::{Query, QueryError, Unit};
pub use rank::{About, Candidate, Hit, Matches, Part, Source, Statistics};
pub use segment::{FileEntry, Place, Segment, SegmentWriter, VERSION};
pub use vectors::{Key, Vector, VectorWriter, Vectors};
