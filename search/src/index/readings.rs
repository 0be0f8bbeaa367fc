//! The ways to read a query, in the order to try them: agents paste code, which is rarely the regex that it looks like.

use codeindex_zoekt::query::{self, Expr, Field, Filter, ParseError, Text};
use itertools::Itertools;

use crate::Error;

pub(super) struct Reading {
    pub expr: Expr,
    /// Announces a reading that was not asked for.
    pub notice: Option<String>,
}

pub(super) struct Readings {
    /// Never empty.
    pub in_order: Vec<Reading>,
    /// To report if no reading finds anything.
    pub error: Option<Error>,
}

pub(super) fn readings(text: &str, literal: bool) -> Result<Readings, Error> {
    let as_asked = |expr| Reading { expr, notice: None };
    if literal {
        return Ok(Readings { in_order: vec![as_asked(literally(text))], error: None });
    }
    let announced = |why: &str| {
        let notice = Some(format!("Searched as literal text, since {why}."));
        let exprs = [literally(text.trim())].into_iter().chain(literal_between_filters(text));
        exprs.map(|expr| Reading { expr, notice: notice.clone() }).collect_vec()
    };
    let (mut in_order, error) = match query::parse(text) {
        Err(ParseError::TypeRepo) => {
            return Err(Error::Invalid("`type:repo` is not supported; use mode=repos.".into()));
        }
        Err(error @ (ParseError::Empty | ParseError::TooLong)) => return Err(error.into()),
        Err(error) => {
            let advice = format!(
                "The query is not valid ({error}), and as literal text it matches nothing. Words are regexes: escape \
                 with a backslash, as in `foo\\(`, quote phrases, as in `\"a b\"`, or pass literal=true."
            );
            (announced(&format!("it is not a valid query ({error})")), Some(Error::Invalid(advice)))
        }
        Ok(expr) if is_pasted_code(text) => {
            let mut readings = announced("it looks like pasted code (put `regex:` before a regex)");
            readings.push(as_asked(expr));
            (readings, None)
        }
        Ok(expr) if let Some(parts) = parts_of_message(text) => {
            let notice = Some("No file has the whole message, so its parts were searched for.".to_owned());
            let mut readings = announced("it looks like a pasted message");
            readings.extend([Reading { expr: parts, notice }, as_asked(expr)]);
            (readings, None)
        }
        Ok(expr) if has_syntax(&expr, text) => {
            ([as_asked(expr)].into_iter().chain(announced("as a query it matches nothing")).collect(), None)
        }
        Ok(expr) => (vec![as_asked(expr)], None),
    };
    // As words they would find the files that have a licence's `OR` besides both sides, which looks like an answer.
    match has_capital_operator(text) && in_order[0].notice.is_none() {
        true => drop(in_order.splice(..0, from_other_dialect(text, "Outside quotes, OR, AND and NOT are operators"))),
        false => in_order.extend(from_other_dialect(text, "Nothing matched as typed")),
    }
    Ok(Readings { in_order, error })
}

/// Agents bring the syntax of other search engines: `a OR b`, `/regex/`, `path:src`, `file:*.go`.
fn from_other_dialect(text: &str, why: &str) -> Option<Reading> {
    const PREFIXES: [(&str, &str); 4] =
        [("path:", "file:"), ("filename:", "file:"), ("language:", "lang:"), ("symbol:", "sym:")];
    let respell = |word: &str| {
        let (sign, word) = word.split_at(usize::from(word.starts_with('-')));
        let renamed = PREFIXES.iter().find_map(|(theirs, ours)| Some(format!("{ours}{}", word.strip_prefix(theirs)?)));
        let word = renamed.as_deref().unwrap_or(word);
        let extension = word.strip_prefix("file:").and_then(|glob| glob.trim_start_matches("**/").strip_prefix("*."));
        let regex = word.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')).filter(|regex| !regex.is_empty());
        match (word, extension, regex) {
            ("OR", ..) => "or ".to_owned(),
            ("AND", ..) => String::new(),
            ("NOT", ..) => "-".to_owned(),
            (_, Some(extension), _) => format!("{sign}file:\\.{extension}$ "),
            (_, _, Some(regex)) if regex.contains(['\\', '*', '+', '|', '[', '^', '$']) => format!("{sign}{regex} "),
            _ => format!("{sign}{word} "),
        }
    };
    let respelled: String = text.split(' ').map(respell).collect();
    let respelled = Some(respelled.trim()).filter(|respelled| *respelled != text.trim())?;
    let notice = Some(format!("{why}, so it was read as `{respelled}`."));
    Some(Reading { expr: query::parse(respelled).ok()?, notice })
}

fn has_capital_operator(text: &str) -> bool {
    let is_operator = |(_, word, _): (&str, &str, &str)| matches!(word, "OR" | "AND" | "NOT");
    !text.contains('"') && text.split_whitespace().tuple_windows().any(is_operator)
}

/// Whether the query says which refs to search.
pub(super) fn names_refs(expr: &Expr) -> bool {
    expr.leaves().iter().any(|(leaf, _)| matches!(leaf, Expr::Filter(Filter::Branch(_))))
}

fn literally(text: &str) -> Expr {
    Expr::Text(Text::literal(text, Field::Content))
}

/// `lang:go foo(` is pasted code with a filter.
fn literal_between_filters(text: &str) -> Option<Expr> {
    let (mut rest, mut filters) = (text.trim(), Vec::new());
    let mut case_sensitive = None;
    let mut take = |word: &str| {
        match (word, query::parse(word)) {
            ("case:yes" | "case:no", _) => case_sensitive = Some(word == "case:yes"),
            (_, Ok(expr)) if is_filter(&expr) => filters.push(expr),
            _ => return false,
        }
        true
    };
    while let Some((_, after)) = rest.split_once(' ').filter(|(word, _)| take(word)) {
        rest = after.trim_start();
    }
    while let Some((before, _)) = rest.rsplit_once(' ').filter(|(_, word)| take(word)) {
        rest = before.trim_end();
    }
    let mut literal = Text::literal(rest, Field::Content);
    literal.case_sensitive = case_sensitive.unwrap_or(literal.case_sensitive);
    filters.push(Expr::Text(literal));
    (rest != text.trim() && filters.len() <= query::MAX_TERMS).then_some(Expr::And(filters))
}

fn is_filter(expr: &Expr) -> bool {
    matches!(expr.leaves()[..], [(Expr::Filter(_) | Expr::Text(Text { field: Field::Path, .. }), _)])
}

/// In `cannot load user: connection timed out`, each part of the error was written somewhere else.
fn parts_of_message(text: &str) -> Option<Expr> {
    let is_prose = |part: &&str| part.split(' ').all(|word| word != "or" && word.chars().all(char::is_alphanumeric));
    let parts = text.trim().split(": ").collect_vec();
    let phrases = parts.iter().copied().filter(|part| part.contains(' ')).collect_vec();
    let is_message = (2..=query::MAX_TERMS).contains(&parts.len())
        && parts.iter().all(is_prose)
        && phrases.iter().any(|phrase| phrase.split(' ').count() >= 3);
    is_message.then(|| Expr::Or(phrases.into_iter().map(literally).collect()))
}

/// `a[0]` and `close()` are valid regexes that would find `a0` and `close`.
fn is_pasted_code(text: &str) -> bool {
    const REGEX_MARKS: [&str; 14] =
        ["\\", "|", "^", "(?", ".*", ".+", "]+", "]*", "]{", ")?", "-9", "-z", "-Z", "regex:"];
    let follows_a_name = |(a, b): (char, char)| (a.is_alphanumeric() || a == '_' || a == '!') && matches!(b, '(' | '[');
    text.chars().tuple_windows().any(follows_a_name) && !REGEX_MARKS.iter().any(|mark| text.contains(mark))
}

/// Whether the text could match literally where the query does not. Plain words find all that their phrase does.
fn has_syntax(expr: &Expr, text: &str) -> bool {
    let leaves = expr.leaves();
    leaves.iter().any(|(leaf, wanted)| !wanted && !is_filter(leaf))
        || text.contains(['\\', '$', '^', '*', '+', '?', '(', '[', '{', '"', '|'])
        || text.split_whitespace().any(|word| word.find(':') == Some(1) || word.starts_with("meta."))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `q` for the query as parsed; the text for a literal reading, after `+` if it keeps filters.
    fn order(text: &str) -> Vec<String> {
        let describe = |reading: Reading| {
            let leaves = reading.expr.leaves();
            match (&reading.notice, leaves.last()) {
                (Some(_), Some((Expr::Text(text), _))) => {
                    format!("{}{}", "+".repeat(leaves.len() - 1), text.pattern.required_text())
                }
                _ => "q".to_owned(),
            }
        };
        readings(text, false).unwrap().in_order.into_iter().map(describe).collect()
    }

    #[test]
    fn falls_back_on_other_engines_syntax() {
        for (typed, meant) in
            [("/a.*b/ -path:test language:go", "a.*b -file:test lang:go"), ("file:*.toml x", r"file:\.toml$ x")]
        {
            assert_eq!(readings(typed, false).unwrap().in_order.pop().unwrap().expr, query::parse(meant).unwrap());
        }
        assert!(from_other_dialect("/usr/bin/  \"a b\"", "").is_none());
    }

    #[test]
    fn a_capital_operator_is_one_unless_quoted() {
        let first = |typed| readings(typed, false).unwrap().in_order.remove(0);
        let operators = first("a OR b AND NOT c");
        assert_eq!((operators.expr, operators.notice.is_some()), (query::parse("a or b -c").unwrap(), true));
        assert_eq!([first("\"id NOT NULL\"").notice, first("NOT NULL").notice], [None, None]);
    }

    #[test]
    fn tries_the_likeliest_meaning_first() {
        assert_eq!(order("plain words lang:go"), ["q"]);
        assert_eq!(order("name: a"), ["q"]);
        assert_eq!(order("cannot load it: timed out"), ["cannot load it: timed out", "+timed out", "q"]);
        assert_eq!(order("foo("), ["foo("]);
        assert_eq!(order("a[0]"), ["a[0]", "q"]);
        assert_eq!(order("$var"), ["q", "$var"]);
        assert_eq!(order("x -1"), ["q", "x -1"]);
        assert_eq!(order("get(User|Group)"), ["q", "get(User|Group)"]);
        assert_eq!(order("lang:go f(a, b) -f:test"), ["lang:go f(a, b) -f:test", "++f(a, b)"]);
    }
}
