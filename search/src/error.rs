//! Why a search gave no answer. Every message is fit to show to the caller.

use codeindex_zoekt::query::ParseError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An argument is at fault, or names what the caller does not have. The text says what to try.
    #[error("{0}")]
    Invalid(String),
    #[error("The query is not valid: {0}.")]
    Query(#[from] ParseError),
    /// The cause is only logged, since it may name shards of other callers.
    #[error("The search engine is not answering. Try again shortly.")]
    Unavailable,
    #[error(transparent)]
    Mirror(#[from] codeindex_volume::mirror::MirrorError),
    #[error(transparent)]
    Meaning(#[from] codeindex_semantic::QueryError),
    #[error("The call was cancelled.")]
    Cancelled,
}

impl From<codeindex_zoekt::Error> for Error {
    fn from(error: codeindex_zoekt::Error) -> Self {
        match error {
            codeindex_zoekt::Error::Refused(reason) => Self::Invalid(format!("The query is not valid: {reason}.")),
            codeindex_zoekt::Error::Failed(_) => {
                tracing::warn!(%error, "a search failed");
                Self::Unavailable
            }
        }
    }
}
