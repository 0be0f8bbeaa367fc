//! A caller's query, in every way that it may be read, down to the tree for Zoekt.

use std::convert::Infallible;

use crate::{
    query::{Expr, Filter, MAX_DEPTH, ParseError, Pattern, Query, Regex, Resolve, Text},
    readings::{Readings, names_refs, readings},
};

/// What `readings` needs of its crate's error.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Parse(#[from] ParseError),
}

/// The input is a query and, after a NUL, a text to search.
pub fn check_query(input: &str) {
    let (text, searched) = input.split_once('\0').unwrap_or((input, input));
    let Ok(Readings { in_order, error }) = readings(text, false) else { return };
    assert!(in_order.iter().any(|reading| reading.notice.is_none()) || error.is_some(), "nothing to say of a miss");
    for reading in in_order {
        let mut leaves = Leaves { searched, seen: 0, has_branch: false };
        let Ok(query) = reading.expr.lower(&mut leaves);
        assert_eq!((leaves.seen, leaves.has_branch), (reading.expr.leaves().len(), names_refs(&reading.expr)));
        // A group is at most a `type:file`, an `or` and an `and`.
        assert!(depth(&query) <= 3 * (MAX_DEPTH + 2));
    }
    if let Ok(Pattern::Regex(_)) | Err(_) = Pattern::parse(&Regex::escape(text)) {
        panic!("escaped text is not a literal");
    }
    assert!(matches!(readings(text, true).expect("any text is a literal").in_order[0].expr, Expr::Text(_)));
}

fn depth(query: &Query) -> usize {
    1 + match query {
        Query::And(children) | Query::Or(children) => children.iter().map(depth).max().unwrap_or(0),
        Query::Not(child) | Query::Quiet(child) => depth(child),
        _ => 0,
    }
}

struct Leaves<'a> {
    searched: &'a str,
    seen: usize,
    has_branch: bool,
}

impl Resolve for Leaves<'_> {
    type Error = Infallible;

    /// Shards that lack the required text are not searched, so a wrong one would lose matches.
    fn text(&mut self, text: &Text) -> Query {
        self.seen += 1;
        if let Pattern::Regex(regex) = &text.pattern
            && let Ok(compiled) = regex.compile(true)
        {
            let is_match = compiled.is_match(self.searched.as_bytes());
            assert!(
                !is_match || self.searched.contains(text.pattern.required_text()),
                "a match lacks the required text"
            );
        }
        Query::Text(text.clone())
    }

    fn filter(&mut self, filter: &Filter) -> Result<Query, Infallible> {
        self.seen += 1;
        self.has_branch |= matches!(filter, Filter::Branch(_));
        Ok(Query::Const(match filter {
            Filter::Repo(regex) | Filter::Meta { value: regex, .. } => {
                regex.compile(true).is_ok_and(|regex| regex.is_match(self.searched.as_bytes()))
            }
            _ => true,
        }))
    }
}
