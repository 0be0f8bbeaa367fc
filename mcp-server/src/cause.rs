//! The words to report for a failed request.

use std::error::Error;

/// An HTTP client's outer errors say only that the request failed.
pub fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
