//! Builds an [`Expr`] from tokens. `or` binds loosest, then juxtaposition, then `-`.

use std::{iter::Peekable, slice};

use super::{
    Expr, Field, Filter, Pattern, Regex, Text,
    lexer::{Prefix, Token, tokens},
};

/// The longest query, in bytes.
pub const MAX_LENGTH: usize = 8192;
/// How deep groups and negations may nest.
pub const MAX_DEPTH: usize = 32;
/// How many words a query may have.
pub const MAX_TERMS: usize = 256;
/// How many characters a query's counted repetitions may add when written out. Each costs time for every byte of a
/// file, and Zoekt cannot be stopped within a file.
const MAX_REPEATED: u64 = 2000;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ParseError {
    #[error("the query is empty")]
    Empty,
    #[error("the query is longer than {MAX_LENGTH} bytes")]
    TooLong,
    #[error("the query nests deeper than {MAX_DEPTH} levels")]
    TooDeep,
    #[error("the query has more than {MAX_TERMS} terms")]
    TooManyTerms,
    #[error("the query's counted repetitions add up to more than {MAX_REPEATED} characters")]
    TooCostly,
    #[error("a quote is not closed")]
    UnclosedQuote,
    #[error("a pair of quotes is empty")]
    EmptyQuotes,
    #[error("the query ends in a backslash")]
    TrailingBackslash,
    #[error("a parenthesis is not closed")]
    UnclosedGroup,
    #[error("a parenthesis closes nothing")]
    UnopenedGroup,
    #[error("`or` needs a term on each side")]
    DanglingOr,
    #[error("`-` needs a term after it")]
    DanglingMinus,
    #[error("`{prefix}` takes {expected}")]
    BadValue { prefix: &'static str, expected: &'static str },
    #[error("`type:repo` is not supported")]
    TypeRepo,
    #[error("`{pattern}` is not a valid regex: {reason}")]
    BadRegex { pattern: String, reason: String },
}

pub fn parse(query: &str) -> Result<Expr, ParseError> {
    if query.len() > MAX_LENGTH {
        return Err(ParseError::TooLong);
    }
    let tokens = tokens(query)?;
    if tokens.is_empty() {
        return Err(ParseError::Empty);
    }
    if tokens.iter().filter(|token| matches!(token, Token::Word(..))).count() > MAX_TERMS {
        return Err(ParseError::TooManyTerms);
    }
    let mut parser = Parser { tokens: tokens.iter().peekable() };
    let expr = parser.group(0, Case::Auto)?;
    match parser.tokens.next() {
        None if repeated(&expr) > MAX_REPEATED => Err(ParseError::TooCostly),
        None => Ok(expr),
        Some(_) => Err(ParseError::UnopenedGroup),
    }
}

fn repeated(expr: &Expr) -> u64 {
    let of_leaf = |(leaf, _): (&Expr, bool)| match leaf {
        Expr::Text(Text { pattern: Pattern::Regex(regex), .. }) => regex.repeated(),
        _ => 0,
    };
    expr.leaves().into_iter().map(of_leaf).fold(0, u64::saturating_add)
}

#[derive(Clone, Copy)]
enum Case {
    Auto,
    Sensitive(bool),
}

struct Parser<'a> {
    tokens: Peekable<slice::Iter<'a, Token>>,
}

impl Parser<'_> {
    /// Everything up to the group's closing parenthesis or the end.
    fn group(&mut self, depth: usize, inherited: Case) -> Result<Expr, ParseError> {
        let case = self.case_of_group()?.unwrap_or(inherited);
        let mut paths_only = false;
        let mut alternatives = Vec::new();
        let mut terms = Vec::new();
        while let Some(token) = self.tokens.next_if(|token| **token != Token::Close) {
            match token {
                Token::Or if terms.is_empty() => return Err(ParseError::DanglingOr),
                Token::Or => alternatives.push(joined(std::mem::take(&mut terms), Expr::And)),
                Token::Word(Some(Prefix::Case), _) => {}
                Token::Word(Some(Prefix::Type), value) => paths_only |= is_paths_only(value)?,
                token => terms.push(self.term(token, depth, case)?),
            }
        }
        if terms.is_empty() && !alternatives.is_empty() {
            return Err(ParseError::DanglingOr);
        }
        alternatives.push(joined(terms, Expr::And));
        let expr = joined(alternatives, Expr::Or);
        Ok(if paths_only { Expr::PathsOnly(Box::new(expr)) } else { expr })
    }

    /// Looks ahead for the group's last `case:`, which also governs the terms before it.
    fn case_of_group(&self) -> Result<Option<Case>, ParseError> {
        let mut case = None;
        let mut depth = 0;
        for token in self.tokens.clone() {
            match token {
                Token::Open => depth += 1,
                Token::Close if depth == 0 => break,
                Token::Close => depth -= 1,
                Token::Word(Some(Prefix::Case), value) if depth == 0 => {
                    case = Some(match value.as_str() {
                        "auto" => Case::Auto,
                        "yes" => Case::Sensitive(true),
                        "no" => Case::Sensitive(false),
                        _ => return Err(ParseError::BadValue { prefix: "case:", expected: "yes, no or auto" }),
                    });
                }
                _ => {}
            }
        }
        Ok(case)
    }

    fn term(&mut self, token: &Token, depth: usize, case: Case) -> Result<Expr, ParseError> {
        if depth > MAX_DEPTH {
            return Err(ParseError::TooDeep);
        }
        match token {
            Token::Open => {
                let expr = self.group(depth + 1, case)?;
                self.tokens.next().map(|_close| expr).ok_or(ParseError::UnclosedGroup)
            }
            Token::Minus => {
                let operand = self.tokens.next().ok_or(ParseError::DanglingMinus)?;
                Ok(Expr::Not(Box::new(self.term(operand, depth + 1, case)?)))
            }
            Token::Word(prefix, value) => atom(*prefix, value, case),
            Token::Close | Token::Or => Err(ParseError::DanglingMinus),
        }
    }
}

fn joined(mut children: Vec<Expr>, join: fn(Vec<Expr>) -> Expr) -> Expr {
    if children.len() == 1 { children.swap_remove(0) } else { join(children) }
}

fn is_paths_only(value: &str) -> Result<bool, ParseError> {
    match value {
        "file" | "filename" => Ok(true),
        "filematch" => Ok(false),
        // Zoekt would evaluate it over every repository, before any filter.
        "repo" => Err(ParseError::TypeRepo),
        _ => Err(ParseError::BadValue { prefix: "type:", expected: "file or filematch" }),
    }
}

fn atom(prefix: Option<Prefix>, value: &str, case: Case) -> Result<Expr, ParseError> {
    let text = |field| {
        let pattern = Pattern::parse(value)?;
        let case_sensitive = match case {
            Case::Auto => pattern.has_capital(),
            Case::Sensitive(sensitive) => sensitive,
        };
        Ok(Expr::Text(Text { pattern, field, case_sensitive }))
    };
    let flag = |prefix| match value {
        "yes" => Ok(true),
        "no" => Ok(false),
        _ => Err(ParseError::BadValue { prefix, expected: "yes or no" }),
    };
    let filter = match prefix {
        None | Some(Prefix::Regex) => return text(Field::ContentOrPath),
        Some(Prefix::Content) => return text(Field::Content),
        Some(Prefix::File) => return text(Field::Path),
        Some(Prefix::Symbol) if value.is_empty() => Err(ParseError::BadValue { prefix: "sym:", expected: "a name" })?,
        Some(Prefix::Symbol) => return text(Field::Symbol),
        Some(Prefix::Case | Prefix::Type) => return Err(ParseError::DanglingMinus),
        Some(Prefix::Archived) => Filter::Archived(flag("archived:")?),
        Some(Prefix::Fork) => Filter::Fork(flag("fork:")?),
        Some(Prefix::Public) => Filter::Public(flag("public:")?),
        Some(Prefix::Repo) => Filter::Repo(Regex::parse(value)?),
        Some(Prefix::Branch) => Filter::Branch(value.to_owned()),
        Some(Prefix::Language) => Filter::Language(value.to_owned()),
        Some(Prefix::Meta) => {
            let (key, value) =
                value.split_once(':').ok_or(ParseError::BadValue { prefix: "meta.", expected: "key:regex" })?;
            Filter::Meta { key: key.to_owned(), value: Regex::parse(value)? }
        }
    };
    Ok(Expr::Filter(filter))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(expr: &Expr) -> String {
        let list = |children: &[Expr]| children.iter().map(shape).collect::<Vec<_>>().join(" ");
        match expr {
            Expr::And(children) => format!("and({})", list(children)),
            Expr::Or(children) => format!("or({})", list(children)),
            Expr::Not(child) => format!("not({})", shape(child)),
            Expr::PathsOnly(child) => format!("paths({})", shape(child)),
            Expr::Filter(filter) => format!("{filter:?}"),
            Expr::Text(Text { pattern, case_sensitive, .. }) => {
                let mark = if *case_sensitive { "!" } else { "" };
                match pattern {
                    Pattern::Literal(text) => format!("'{text}'{mark}"),
                    Pattern::Regex(regex) => format!("/{}/{mark}", regex.as_str()),
                }
            }
        }
    }

    #[test]
    fn builds_the_tree_that_the_text_means() {
        for (query, expected) in [
            ("a b or c", "or(and('a' 'b') 'c')"),
            ("a (b or -c)", "and('a' or('b' not('c')))"),
            (r#""a b" a\.b"#, "and('a b' 'a.b')"),
            (r#""or" "repo:x" "\\(""#, "and('or' 'repo:x' '(')"),
            ("(a|bc)d Foo", "and(/(a|bc)d/ 'Foo'!)"),
            ("(lang:go) x", r#"and(Language("go") 'x')"#),
            ("a case:yes (b case:no) (c d)", "and('a'! 'b' and('c'! 'd'!))"),
            ("type:file a or b", "paths(or('a' 'b'))"),
            ("type:filematch a\nb", "and('a' 'b')"),
        ] {
            assert_eq!(shape(&parse(query).unwrap()), expected, "{query}");
        }
    }

    #[test]
    fn names_what_is_wrong() {
        for (query, expected) in [
            (" ", ParseError::Empty),
            ("x) or (y", ParseError::UnopenedGroup),
            ("(x y", ParseError::UnclosedGroup),
            ("x -", ParseError::DanglingMinus),
            ("x -case:yes", ParseError::DanglingMinus),
            ("x or", ParseError::DanglingOr),
            ("\"x", ParseError::UnclosedQuote),
            ("x\\", ParseError::TrailingBackslash),
            ("type:repo x", ParseError::TypeRepo),
            (&"x".repeat(MAX_LENGTH + 1), ParseError::TooLong),
            (&"x ".repeat(MAX_TERMS + 1), ParseError::TooManyTerms),
            ("(.{100}){100}", ParseError::TooCostly),
            ("a.{999} or -b.{999,} file:.{0,9}", ParseError::TooCostly),
            (&"( ".repeat(MAX_LENGTH / 2), ParseError::TooDeep),
            (&"-".repeat(MAX_LENGTH), ParseError::TooDeep),
        ] {
            assert_eq!(parse(query), Err(expected), "{query}");
        }
    }
}
