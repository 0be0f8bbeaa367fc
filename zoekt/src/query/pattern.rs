//! Patterns in Go's regex syntax, which is what Zoekt runs.
//!
//! The [`respell`]ed form is only analysed and run here; Zoekt gets the original.

use regex_syntax::hir::{Class, Hir, HirKind, Look, Repetition};
use serde::{Deserialize, Serialize};

use super::{ParseError, Required, required::spellings, respell::respell};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Pattern {
    Literal(String),
    Regex(Regex),
}

impl Pattern {
    /// Reads a regex. One that matches a single fixed text becomes a literal, which Zoekt finds much faster.
    pub fn parse(source: &str) -> Result<Self, ParseError> {
        if source.chars().all(|c| !regex_syntax::is_meta_character(c)) {
            return Ok(Self::Literal(source.to_owned()));
        }
        let regex = Regex::parse(source)?;
        Ok(match regex.hir.kind() {
            HirKind::Empty => Self::Literal(String::new()),
            HirKind::Literal(text) => Self::Literal(String::from_utf8_lossy(&text.0).into_owned()),
            _ => Self::Regex(regex),
        })
    }

    /// Whether `case:auto` makes the pattern case-sensitive.
    pub fn has_capital(&self) -> bool {
        match self {
            Self::Literal(text) => text.chars().any(char::is_uppercase),
            Self::Regex(regex) => has_capital(&regex.hir),
        }
    }

    /// A text that every match contains: the longest that is plain to see, which may be empty.
    pub fn required_text(&self) -> &str {
        let Self::Regex(regex) = self else { return self.as_literal().unwrap_or_default() };
        let HirKind::Concat(parts) = regex.hir.kind() else { return "" };
        let literals = parts.iter().filter_map(|part| match part.kind() {
            HirKind::Literal(text) => str::from_utf8(&text.0).ok(),
            _ => None,
        });
        literals.max_by_key(|text| text.len()).unwrap_or_default()
    }

    /// All that every match contains. If the pattern [has a case flag](Self::has_case_flag), in any case.
    pub(crate) fn required(&self) -> Required {
        match self {
            Self::Literal(text) => Required::text(text.clone()),
            Self::Regex(regex) => Required::of(&regex.hir, self.has_case_flag()),
        }
    }

    pub(crate) fn has_case_flag(&self) -> bool {
        matches!(self, Self::Regex(regex) if regex.source.contains("(?i"))
    }

    pub(crate) fn may_be_empty(&self) -> bool {
        match self {
            Self::Literal(text) => text.is_empty(),
            Self::Regex(regex) => regex.hir.properties().minimum_len() == Some(0),
        }
    }

    /// The `text` of `^text$`.
    pub(crate) fn as_whole(&self) -> Option<&str> {
        let Self::Regex(regex) = self else { return None };
        regex.between(&[Look::Start, Look::StartLF], &[Look::End, Look::EndLF])
    }

    pub(crate) fn compile(&self, case_sensitive: bool) -> Result<regex::bytes::Regex, ParseError> {
        match self {
            Self::Literal(text) => Regex::parse(&Regex::escape(text))?.compile(case_sensitive),
            Self::Regex(regex) => regex.compile(case_sensitive),
        }
    }

    /// The same, with `$` and line breaks also matching where lines end in CRLF. `None` if it has neither.
    pub fn for_any_line_ending(&self) -> Option<Self> {
        let mut source = match self {
            Self::Literal(text) if !text.contains('\n') => return None,
            Self::Literal(text) => Regex::escape(&text.replace("\r\n", "\n")),
            Self::Regex(regex) => regex.source.clone(),
        };
        let line_ends = respell(&source).ok().map(|(_, line_ends)| line_ends).filter(|ends| !ends.is_empty())?;
        for end in line_ends.into_iter().rev() {
            source.replace_range(end.clone(), &format!(r"(?:\r?{})", &source[end]));
        }
        Self::parse(&source).ok()
    }

    pub fn as_literal(&self) -> Option<&str> {
        match self {
            Self::Literal(text) => Some(text),
            Self::Regex(_) => None,
        }
    }
}

fn has_capital(hir: &Hir) -> bool {
    match hir.kind() {
        HirKind::Literal(text) => text.0.iter().any(u8::is_ascii_uppercase),
        HirKind::Class(Class::Unicode(class)) => {
            class.iter().any(|range| range.start().is_ascii_uppercase() || range.end().is_ascii_uppercase())
        }
        kind => kind.subs().iter().any(has_capital),
    }
}

/// The characters and classes that it has, each counted as often as `copies` says of the repetitions around it.
fn positions(hir: &Hir, copies: fn(&Repetition) -> u32) -> u64 {
    match hir.kind() {
        HirKind::Literal(text) => text.0.len() as u64,
        HirKind::Repetition(repetition) => positions(&repetition.sub, copies).saturating_mul(copies(repetition).into()),
        kind => kind.subs().iter().map(|sub| positions(sub, copies)).fold(0, u64::saturating_add).max(1),
    }
}

/// A valid regex in Go's syntax, in which `^` and `$` match at every line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Regex {
    source: String,
    respelled: String,
    hir: Box<Hir>,
}

impl Regex {
    pub fn parse(source: &str) -> Result<Self, ParseError> {
        let bad = |reason: String| ParseError::BadRegex { pattern: source.to_owned(), reason };
        let (respelled, _) = respell(source).map_err(|reason| bad(reason.to_owned()))?;
        let mut parser = regex_syntax::ParserBuilder::new().multi_line(true).utf8(false).nest_limit(100).build();
        let hir = parser.parse(&respelled).map_err(|error| {
            bad(match error {
                regex_syntax::Error::Parse(error) => error.kind().to_string(),
                regex_syntax::Error::Translate(error) => error.kind().to_string(),
                other => other.to_string(),
            })
        })?;
        Ok(Self { source: source.to_owned(), respelled, hir: Box::new(hir) })
    }

    /// Spells `text` so that a regex matches exactly it.
    pub fn escape(text: &str) -> String {
        regex_syntax::escape(text)
    }

    pub fn as_str(&self) -> &str {
        &self.source
    }

    /// How much longer it gets when its counted repetitions are written out.
    pub(super) fn repeated(&self) -> u64 {
        positions(&self.hir, |repetition| repetition.max.unwrap_or(repetition.min).max(1)) - positions(&self.hir, |_| 1)
    }

    /// Every text that it matches, if they are few and the index can look each up.
    pub(crate) fn as_choices(&self) -> Option<Vec<String>> {
        let choices = self.hir.properties().look_set().is_empty().then(|| spellings(&self.hir, false))??;
        choices.iter().all(|text| text.chars().count() >= 3 && !text.contains('\n')).then_some(choices)
    }

    /// Whether it is `\btext\b`.
    pub(crate) fn is_word(&self) -> bool {
        self.between(&[Look::WordAscii], &[Look::WordAscii]).is_some()
    }

    fn between(&self, starts: &[Look], ends: &[Look]) -> Option<&str> {
        let HirKind::Concat(parts) = self.hir.kind() else { return None };
        match parts.as_array()?.each_ref().map(Hir::kind) {
            [HirKind::Look(start), HirKind::Literal(text), HirKind::Look(end)]
                if starts.contains(start) && ends.contains(end) =>
            {
                str::from_utf8(&text.0).ok()
            }
            _ => None,
        }
    }

    /// Compiles the regex, to run it in this process.
    pub fn compile(&self, case_sensitive: bool) -> Result<regex::bytes::Regex, ParseError> {
        let mut builder = regex::bytes::RegexBuilder::new(&self.respelled);
        let compiled = builder.multi_line(true).case_insensitive(!case_sensitive).size_limit(1 << 20).build();
        compiled.map_err(|error| ParseError::BadRegex { pattern: self.source.clone(), reason: error.to_string() })
    }
}

impl From<Regex> for String {
    fn from(regex: Regex) -> Self {
        regex.source
    }
}

impl TryFrom<String> for Regex {
    type Error = ParseError;

    fn try_from(source: String) -> Result<Self, ParseError> {
        Self::parse(&source)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fixed_text_becomes_a_literal() {
        for (source, text) in [
            (r"a\.b", "a.b"),
            ("if{", "if{"),
            ("a{,3}", "a{,3}"),
            (r"Vec\<T\>", "Vec<T>"),
            (r"\Qa+b\E!", "a+b!"),
            ("a[[]0]", "a[0]"),
            ("(foo)bar", "foobar"),
            (r"\x41\101\x{41}", "AAA"),
            ("a&&b~#-", "a&&b~#-"),
        ] {
            assert_eq!(Pattern::parse(source), Ok(Pattern::Literal(text.to_owned())), "{source}");
        }
    }

    #[test]
    fn matches_what_go_matches() {
        for (source, text, expected) in [
            (r"^\w+$", "é", false),
            (r"^[\w-.]+$", "a-b.c", true),
            ("^[a&&b]$", "&", true),
            ("^[]a]+$", "]a", true),
            ("^[[:digit:]x-]+$", "1x-", true),
            (r"^\p{^Greek}a{2}$", "baa", true),
            ("^b$", "a\nb\n", true),
        ] {
            let regex = Regex::parse(source).unwrap().compile(true).unwrap();
            assert_eq!(regex.is_match(text.as_bytes()), expected, "{source}");
        }
    }

    #[test]
    fn only_line_ends_are_widened_for_crlf() {
        let widened = |source| Pattern::parse(source).unwrap().for_any_line_ending();
        assert_eq!(widened(r"é\n+b$"), Pattern::parse(r"é(?:\r?\n)+b(?:\r?$)").ok());
        assert_eq!([r"a\$", r"[$\n]", r"\Q$\E.", r"a\\n"].map(widened), [const { None }; 4]);
    }

    #[test]
    fn refuses_what_go_refuses() {
        for source in ["c++", "foo(", "a[", "*a", "(?=a)", "(?<!a)b", r"(a)\1", r"\e", "a{1001}", "(?x)a", "[z-a]"] {
            assert!(matches!(Pattern::parse(source), Err(ParseError::BadRegex { .. })), "{source}");
        }
    }

    #[test]
    fn finds_the_text_that_every_match_has() {
        for (source, text) in [("^parse$", "parse"), ("ab.*cde", "cde"), ("abc|def", ""), ("(?i)abc", "")] {
            assert_eq!(Pattern::parse(source).unwrap().required_text(), text, "{source}");
        }
    }
}
