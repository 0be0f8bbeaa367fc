//! Searching the index.
//!
//! A `Selection` turns the caller's scope and [`Filters`] into the only queries that reach Zoekt, and checks what comes
//! back. [`Searcher`]'s methods decide what to ask, rank the files, and cut out the [`Window`] that is to be shown.

mod attempt;
mod candidates;
mod code;
mod confirm;
mod documents;
mod doubts;
pub(crate) mod elsewhere;
mod enclosing;
mod foreign;
mod found;
mod gather;
mod lower;
mod narrow;
mod outlines;
mod rank;
mod readings;
mod references;
mod searcher;
mod selection;
mod sketches;
mod symbols;

pub use code::{CodeSearch, FileLines};
pub use codeindex_syntax::outline::Role;
pub use doubts::Doubts;
pub use foreign::ForeignIndex;
pub use found::{Coverage, File, Found, Line, RepoCount, Totals, Window};
pub(crate) use narrow::listing;
pub(crate) use outlines::on_threads;
pub use references::{Reference, References};
pub use searcher::Searcher;
pub use selection::Filters;
pub(crate) use selection::Selection;
pub use symbols::Definition;
