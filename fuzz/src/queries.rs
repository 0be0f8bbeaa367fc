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

/// What is searched for in place of a pattern must lose none of its matches.
fn check_shortcuts(text: &Text, searched: &str) {
    let Pattern::Regex(regex) = &text.pattern else { return };
    let Ok(compiled) = text.pattern.compile(text.case_sensitive) else { return };
    let found = compiled.find(searched.as_bytes());
    let contains = |literal: &str| has(searched, literal, text.case_sensitive);
    if let Some(choices) = regex.as_choices().filter(|_| text.case_sensitive) {
        assert_eq!(choices.iter().any(|choice| contains(choice)), found.is_some(), "{choices:?}");
    }
    let Some(found) = found else { return };
    assert!(!found.is_empty() || text.pattern.may_be_empty() && !text.is_looked_up());
    assert!(contains(text.pattern.required_text()) && text.pattern.as_whole().is_none_or(contains));
    assert!(selects(&text.required_query(), searched), "{:?}", text.required_query());
}

fn has(searched: &str, literal: &str, case_sensitive: bool) -> bool {
    let in_any_case = || Pattern::Literal(literal.into()).compile(false).ok();
    searched.contains(literal) || !case_sensitive && in_any_case().is_none_or(|it| it.is_match(searched.as_bytes()))
}

fn selects(query: &Query, searched: &str) -> bool {
    match query {
        Query::Const(all) => *all,
        Query::And(children) => children.iter().all(|child| selects(child, searched)),
        Query::Or(children) => children.iter().any(|child| selects(child, searched)),
        Query::Text(Text { pattern: Pattern::Literal(text), case_sensitive, .. }) => {
            has(searched, text, *case_sensitive)
        }
        other => panic!("the index cannot look up {other:?}"),
    }
}

struct Leaves<'a> {
    searched: &'a str,
    seen: usize,
    has_branch: bool,
}

impl Resolve for Leaves<'_> {
    type Error = Infallible;

    fn text(&mut self, text: &Text) -> Query {
        self.seen += 1;
        check_shortcuts(text, self.searched);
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
