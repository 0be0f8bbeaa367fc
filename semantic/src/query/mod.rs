//! What a caller typed: words to rank by, and filters.

mod terms;
mod vocabulary;

use codeindex_syntax::chunk::NameKind;
pub(crate) use terms::{Concepts, Reading, Wanted};

use crate::words;

/// Each phrase or filter is tried on many chunks.
const MAX_FILTERS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Function,
    Class,
    Test,
    /// Anything but a test.
    Implementation,
}

impl Unit {
    pub const NAMES: [&str; 4] = ["function", "class", "test", "impl"];

    pub fn named(name: &str) -> Result<Self, QueryError> {
        let position = Self::NAMES.iter().position(|known| known.eq_ignore_ascii_case(name));
        Ok([Self::Function, Self::Class, Self::Test, Self::Implementation][position.ok_or(QueryError::UnknownScope)?])
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum QueryError {
    #[error("The query has no words to search for. Describe what the code does; search_code finds exact text.")]
    NoWords,
    #[error("`scope:` must be one of function, class, test, impl.")]
    UnknownScope,
    #[error("A query may hold at most {MAX_FILTERS} filters and phrases.")]
    TooManyFilters,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Query {
    /// All but the filters.
    pub text: String,
    /// It is code to find the like of, so nothing in it is a filter.
    pub is_snippet: bool,
    /// A chunk must have each.
    pub phrases: Vec<String>,
    /// A chunk must be of a definition with each of these in its name.
    pub names: Vec<(NameKind, String)>,
    /// A chunk must be each.
    pub units: Vec<Unit>,
    /// One of them, if there are any, must match the path.
    pub paths: Vec<String>,
    /// The same for the file's name.
    pub files: Vec<String>,
    pub excluded_paths: Vec<String>,
}

impl Query {
    pub fn parse(typed: &str) -> Result<Self, QueryError> {
        let mut query = Self { is_snippet: is_code(typed), ..Self::default() };
        match query.is_snippet {
            true => query.text = typed.trim().to_owned(),
            false => tokens(typed).try_for_each(|token| query.take(token))?,
        }
        let patterns = query.paths.len() + query.files.len() + query.excluded_paths.len();
        if patterns + query.phrases.len() + query.names.len() + query.units.len() > MAX_FILTERS {
            return Err(QueryError::TooManyFilters);
        }
        if words::words(&query.text).any(words::is_indexed) { Ok(query) } else { Err(QueryError::NoWords) }
    }

    fn take(&mut self, token: &str) -> Result<(), QueryError> {
        // `std::fs` is a name, and `type:` alone is a word.
        let filter = token.split_once(':').filter(|(_, value)| !value.is_empty() && !value.starts_with(':'));
        let (key, value) = filter.map_or(("", ""), |(key, value)| (key, value.trim_matches('"')));
        let mut text = "";
        match key {
            "path" => self.paths.push(value.into()),
            "file" => self.files.push(value.into()),
            "-path" | "-file" => self.excluded_paths.push(value.into()),
            "scope" => self.units.push(Unit::named(value)?),
            "function" | "fn" | "def" | "method" | "class" | "struct" | "type" => {
                let is_type = matches!(key, "class" | "struct" | "type");
                self.names.push((if is_type { NameKind::Type } else { NameKind::Function }, value.into()));
                text = value;
            }
            _ => {
                let phrase = token.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
                self.phrases.extend(phrase.map(str::to_owned));
                text = phrase.unwrap_or(token);
            }
        }
        if !text.is_empty() {
            self.text.extend([if self.text.is_empty() { "" } else { " " }, text]);
        }
        Ok(())
    }
}

/// Splits at white space that is not between quotes. A quote that nothing closes is only a character.
fn tokens(typed: &str) -> impl Iterator<Item = &str> {
    let mut quotes_left = typed.matches('"').count() / 2 * 2;
    let separates = move |c: char| {
        quotes_left -= usize::from(c == '"' && quotes_left > 0);
        c.is_whitespace() && quotes_left.is_multiple_of(2)
    };
    typed.split(separates).filter(|token| !token.is_empty())
}

/// A question may name `charge()`, but it has few brackets, and no indented lines.
fn is_code(typed: &str) -> bool {
    let unquoted: String = typed.split('"').step_by(2).collect();
    let marks = unquoted.replace("()", "").matches(['(', ')', '{', '}', '[', ']', ';', '=']).count();
    let has_pattern = tokens(typed).any(|token| ["path:", "-path:", "file:"].iter().any(|key| token.starts_with(key)));
    match typed.trim().lines().count() {
        0 | 1 => !has_pattern && marks >= 4 && marks * 3 >= typed.split_whitespace().count(),
        _ => marks >= 2 || typed.trim().lines().any(|line| line.starts_with([' ', '\t']) || line.ends_with("()")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_leave_the_text_and_names_and_phrases_stay() {
        let typed =
            r#"retry std::fs def:charge struct:Card "max tries" path:"my src" -path:gen file:*.rs scope:impl 5""#;
        let expected = Query {
            text: r#"retry std::fs charge Card max tries 5""#.into(),
            is_snippet: false,
            phrases: vec!["max tries".into()],
            names: vec![(NameKind::Function, "charge".into()), (NameKind::Type, "Card".into())],
            units: vec![Unit::Implementation],
            paths: vec!["my src".into()],
            files: vec!["*.rs".into()],
            excluded_paths: vec!["gen".into()],
        };
        assert_eq!(Query::parse(typed), Ok(expected));
        assert_eq!(Query::parse("path:src ?"), Err(QueryError::NoWords));
        assert_eq!(Query::parse("pay scope:all"), Err(QueryError::UnknownScope));
        assert_eq!(Query::parse(&"fn:pay ".repeat(17)), Err(QueryError::TooManyFilters));
    }

    #[test]
    fn code_is_told_from_questions() {
        for (typed, is_snippet) in [
            ("where is charge() called after refund()?", false),
            ("how are errors (and retries) logged", false),
            ("retry path:{a,b}/*.{rs,go}", false),
            ("for (i = 0; i < n; i++) sum += a[i];", true),
            ("def pay(card):\n    return type:x", true),
        ] {
            assert_eq!(Query::parse(typed).unwrap().is_snippet, is_snippet, "{typed}");
        }
    }
}
