//! Repository paths. A host chooses them, and they end up in URLs, names and answers.

mod problem;

pub(crate) use codeindex_crds::is_under;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
pub(crate) use problem::problem;

use crate::error::{Error, Result};

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const PATH: &AsciiSet = &SEGMENT.remove(b'/');

pub(crate) fn check(path: &str) -> Result<()> {
    problem(path).map_or(Ok(()), |problem| Err(Error::other(problem)))
}

/// Percent-encodes text as one URL segment or query value.
pub(crate) fn encode_segment(text: &str) -> String {
    utf8_percent_encode(text, SEGMENT).to_string()
}

/// Percent-encodes a path, keeping its slashes.
pub(crate) fn encode(path: &str) -> String {
    utf8_percent_encode(path, PATH).to_string()
}

/// The first segment: the organisation, top-level group, workspace or project.
pub(crate) fn owner(path: &str) -> &str {
    path.trim_start_matches('/').split('/').next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepts_the_paths_that_hosts_allow() {
        for path in ["acme/api", "a/b/c/.github", "~ann/notes", "gerrit project+x", "grüße/straße", "a..b/-c"] {
            assert!(check(path).is_ok(), "{path}");
        }
    }

    #[test]
    fn rejects_paths_that_escape_or_break_lines() {
        for path in ["", "/a", "a/", "a//b", "../a", "a/./b", "a/..", "a\nb", "a\\b", "a\0", &"a".repeat(2000)] {
            assert!(check(path).is_err(), "{path:?}");
        }
    }

    #[test]
    fn url_syntax_in_a_path_stays_text() {
        assert_eq!(encode("a/b?c#d%2e {x}"), "a/b%3Fc%23d%252e%20%7Bx%7D");
        assert_eq!(encode_segment("a/b&c"), "a%2Fb%26c");
    }

    #[test]
    fn an_owner_is_whole_segments() {
        assert!(is_under("Acme/sub/api", "acme") && is_under("acme/sub/api", "acme/sub/") && is_under("acme", "acme"));
        assert!(!is_under("acme-labs/api", "acme") && !is_under("ä/x", "a"));
    }
}
