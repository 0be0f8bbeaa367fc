//! Text as words. Code, paths and queries are all read here, so they agree.

use rust_stemmers::{Algorithm, Stemmer};

/// Longer runs of letters are data.
const MAX_IDENTIFIER_BYTES: usize = 80;

/// Stands for a word in a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Term(pub u64);

impl Term {
    /// `retries`, `Retry` and `retrying` are one term.
    pub fn of(word: &str) -> Self {
        Self::of_stem(&stem(word))
    }

    pub fn of_stem(stem: &str) -> Self {
        Self::hashed(stem.bytes())
    }

    /// The definition of exactly this identifier.
    pub fn defining(identifier: &str) -> Self {
        Self::hashed(identifier.bytes().chain(*b"="))
    }

    /// FNV-1a, then mixed so that terms spread evenly, which lookups rely on.
    fn hashed(bytes: impl Iterator<Item = u8>) -> Self {
        let hash =
            bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
        Self((hash ^ (hash >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }
}

pub(crate) fn stem(word: &str) -> String {
    let word = word.to_lowercase();
    if word.len() <= 3 || !word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        return word;
    }
    Stemmer::create(Algorithm::English).stem(&word).into_owned()
}

/// Runs of letters, digits and underscores. Scripts that are written without spaces give one for each character.
pub(crate) fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    let is_inside = |c: char| c == '_' || c.is_alphanumeric();
    let stands_alone = |c: char| matches!(c, '\u{3040}'..='\u{9fff}');
    let mut rest = text;
    let all = std::iter::from_fn(move || {
        rest = &rest[rest.find(is_inside)?..];
        let end = rest.find(|c| !is_inside(c) || stands_alone(c)).unwrap_or(rest.len());
        let (identifier, after) = rest.split_at(rest.ceil_char_boundary(end.max(1)));
        rest = after;
        Some(identifier)
    });
    all.filter(|identifier| identifier.len() <= MAX_IDENTIFIER_BYTES)
}

/// `parseHTTPHeader_v2` is `parse`, `HTTP`, `Header` and `v2`.
pub(crate) fn parts(identifier: &str) -> impl Iterator<Item = &str> {
    let mut rest = identifier;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches('_');
        let bytes = rest.as_bytes();
        let is_lower = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_lowercase);
        // The `s` of `URLs` starts no word.
        let starts_word = |at: usize| is_lower(at + 1) && (bytes[at + 1] != b's' || is_lower(at + 2));
        let is_break = |&at: &usize| {
            bytes[at] == b'_'
                || bytes[at].is_ascii_uppercase() && (!bytes[at - 1].is_ascii_uppercase() || starts_word(at))
        };
        let (part, after) = rest.split_at((1..bytes.len()).find(is_break).unwrap_or(bytes.len()));
        rest = after;
        (!part.is_empty()).then_some(part)
    })
}

/// The parts of every identifier.
pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    identifiers(text).flat_map(parts)
}

/// Leaves out single letters, and numbers but for those like a status code or a port.
pub(crate) fn is_indexed(word: &str) -> bool {
    match word.starts_with(|c: char| c.is_ascii_digit()) {
        true => (3..=4).contains(&word.len()) && !word.starts_with('0'),
        false => word.len() > 1,
    }
}

/// The term for all of an identifier that has several parts, however they are joined.
pub(crate) fn whole(identifier: &str) -> Option<Term> {
    parts(identifier).nth(1).map(|_| Term::of(&identifier.replace('_', "")))
}

/// A file's name without its folder and its extension.
pub(crate) fn file_stem(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or_default();
    name.rsplit_once('.').map(|(stem, _)| stem).filter(|stem| !stem.is_empty()).unwrap_or(name)
}

/// Whether `text` has the words of `phrase` in a row, whatever their case and whatever stands between them.
pub fn has_phrase(text: &str, phrase: &str) -> bool {
    let spaced = |text| words(text).fold(" ".to_owned(), |all, word| all + word + " ").to_lowercase();
    spaced(text).contains(&spaced(phrase))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifiers_split_as_people_read_them() {
        let split: Vec<_> = words("parseHTTPHeader_v2(__URLs, sha256Sum) café 支付x").collect();
        assert_eq!(split, ["parse", "HTTP", "Header", "v2", "URLs", "sha256", "Sum", "café", "支", "付", "x"]);
        assert_eq!(whole("thread_pools"), whole("ThreadPool"));
        assert_eq!(whole("ThreadPool"), Some(Term::of("threadpool")));
        assert_eq!(Term::of("Retries"), Term::of("retrying"));
    }

    #[test]
    fn a_phrase_is_whole_words_in_order() {
        assert!(has_phrase("fn maxRetry_count()", "retry count"));
        assert!(!has_phrase("count retry", "retry count") && !has_phrase("retry counter", "retry count"));
    }
}
