//! What cells say to each other, as MessagePack over HTTP.

use codeindex_search::partitions::Question;
use rmcp::model::JsonObject;
use serde::{Deserialize, Serialize};

use crate::tools::LogErrand;

/// Takes a [`Request`], with the caller's token as `Authorization`.
pub const CALL_PATH: &str = "/peer/call";
/// Takes a list of verified hints.
pub const HINTS_PATH: &str = "/peer/hints";
/// Takes a `Survey`.
pub const SURVEY_PATH: &str = "/peer/survey";
/// Holds the service-account token of the cell that asks.
pub const CELL_HEADER: &str = "codeindex-cell";

/// Of SHA-256. Equal digests mean equal records, for whichever caller and from whichever replica.
pub type Digest = [u8; 16];

#[derive(Serialize, Deserialize)]
pub struct Request {
    /// The number of partitions that the call is answered by. It gives each repository one owner, even during a move.
    pub partitions: u32,
    /// The one that is meant.
    pub partition: u32,
    pub ask: Ask,
}

#[derive(Serialize, Deserialize)]
pub enum Ask {
    /// Gives an [`Offer`].
    Offer,
    /// Gives the records in each of these bundles.
    Records {
        version: Digest,
        bundles: Vec<Digest>,
    },
    Within {
        version: Digest,
        task: Task,
    },
    /// Gives a `Refreshed`; or nothing, at once, from a cell that is not whole and need not be waited for.
    Refresh {
        repo: String,
        is_awaited: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Task {
    Search(Question),
    Log(LogErrand),
    /// A whole call that is about one repository. Gives an `Answer`.
    Tool {
        name: String,
        arguments: JsonObject,
        repo: String,
        notices: Vec<String>,
    },
}

/// What one replica has for one caller.
#[derive(Serialize, Deserialize)]
pub struct Offer {
    pub version: Digest,
    /// The caller's repositories, split so that a push changes one bundle of many.
    pub bundles: Vec<Digest>,
    pub notices: Vec<String>,
    pub fitness: Fitness,
}

/// More is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fitness {
    pub is_whole: bool,
    pub is_searchable: bool,
}

impl Fitness {
    pub const FULL: Self = Self { is_whole: true, is_searchable: true };
}

/// Why a cell gave no reply.
#[derive(Debug, thiserror::Error)]
pub enum Setback {
    /// The call is at fault, and any replica would say so. The text is for the caller.
    #[error("{0}")]
    Invalid(String),
    #[error("what it serves has changed since its offer")]
    Moved,
    /// The text is for the log.
    #[error("{0}")]
    Failed(String),
}

impl From<codeindex_search::Error> for Setback {
    fn from(error: codeindex_search::Error) -> Self {
        use codeindex_search::Error::{Cancelled, Unavailable};
        let text = error.to_string();
        if matches!(error, Unavailable | Cancelled) { Self::Failed(text) } else { Self::Invalid(text) }
    }
}
