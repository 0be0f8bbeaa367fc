//! What can go wrong with a host, classified by what the caller should do about it.

use std::fmt::Display;

/// The consequence of a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The credential is missing, or the host rejected it. Further requests would fail too, and may lock the account.
    Credential,
    /// This one repository does not exist, or the account may not read it.
    Denied,
    /// The host asks for a longer pause than we are willing to make.
    Throttled,
    /// The host did not answer, or kept answering with server errors.
    Unreachable,
    /// Anything else, such as an answer that breaks the host's contract.
    Other,
}

/// A failed exchange with a host. The message names the cause and never holds a secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The result of an exchange with a host.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(crate) fn other(message: impl Display) -> Self {
        Self::new(ErrorKind::Other, message)
    }

    pub(crate) fn credential(message: impl Display) -> Self {
        Self::new(ErrorKind::Credential, message)
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// For work on a whole source, where a refusal must not be read as a verdict on one repository.
    pub(crate) fn for_whole_source(self) -> Self {
        match self.kind {
            ErrorKind::Denied => Self { kind: ErrorKind::Other, ..self },
            _ => self,
        }
    }
}

/// An error followed by its causes, on one line.
pub(crate) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut texts: Vec<_> =
        std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect();
    texts.dedup();
    texts.join(": ")
}

/// A host's own words as one short line, fit for a status or a log.
pub(crate) fn excerpt(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let characters = words.flat_map(|word| [" ", word]).skip(1).flat_map(str::chars);
    characters.take(300).collect()
}
