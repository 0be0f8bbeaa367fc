//! What the `repo`, `path` and `exclude` arguments share: comma-separated globs.

use codeindex_zoekt::query::{Field, Pattern, Query, Text};
use globset::{Glob, GlobBuilder};
use itertools::Itertools;

use crate::Error;

/// The most globs that one argument may hold.
const MAX_GLOBS: usize = 200;

/// Splits at the commas that are not inside braces.
pub(crate) fn split(list: &str) -> Result<Vec<&str>, Error> {
    let mut depth = 0_usize;
    let separates = |c| {
        depth = (depth + usize::from(c == '{')).saturating_sub(usize::from(c == '}'));
        c == ',' && depth == 0
    };
    let parts = list.split(separates).map(str::trim).filter(|part| !part.is_empty()).collect_vec();
    if parts.len() > MAX_GLOBS {
        return Err(Error::Invalid(format!("An argument may hold at most {MAX_GLOBS} names or globs.")));
    }
    Ok(parts)
}

pub(crate) fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '[', '{'])
}

pub(crate) fn compile(glob: &str) -> Result<Glob, Error> {
    const MAX_BRACES: usize = 32;
    if glob.matches('{').count() > MAX_BRACES {
        return Err(Error::Invalid(format!("A glob may hold at most {MAX_BRACES} pairs of braces.")));
    }
    GlobBuilder::new(glob).literal_separator(true).empty_alternates(true).build().map_err(invalid)
}

pub(crate) fn invalid(error: globset::Error) -> Error {
    Error::Invalid(format!("`{}` is not a valid glob: {}.", error.glob().unwrap_or("The list"), error.kind()))
}

/// Selects the files whose path matches one of `globs` as far as `ending`, a regex.
pub(crate) fn path_query<'a>(globs: impl IntoIterator<Item = &'a Glob>, ending: &str) -> Result<Query, Error> {
    let regex = format!("(?s:{}){ending}", globs.into_iter().map(go_regex).join("|"));
    Ok(Query::Text(Text::exact(Pattern::parse(&regex)?, Field::Path)).quiet())
}

/// The glob's regex without its final anchor, as Go reads it.
fn go_regex(glob: &Glob) -> String {
    let regex = glob.regex().trim_start_matches("(?-u)^");
    let regex = decode_bytes(regex.strip_suffix('$').unwrap_or(regex));
    // Zoekt compiles a regex anew for every shard, so the common `**/*.x` is worth its short form.
    match regex.strip_prefix("(?:/?|.*/)[^/]*") {
        Some(rest) if !rest.is_empty() => rest.to_owned(),
        _ => format!(r"\A{regex}"),
    }
}

/// globset spells other than ASCII as `\xNN` bytes, which Go would take for code points.
fn decode_bytes(regex: &str) -> String {
    let mut decoded = Vec::new();
    let mut rest = regex;
    while let Some((before, escape)) = rest.split_once('\\') {
        decoded.extend(before.bytes());
        let byte = escape.strip_prefix('x').and_then(|hex| u8::from_str_radix(hex.get(..2)?, 16).ok());
        let (taken, after) = escape.split_at(if byte.is_some() { 3 } else { escape.len().min(1) });
        match byte {
            Some(byte) => decoded.push(byte),
            None => decoded.extend("\\".bytes().chain(taken.bytes())),
        }
        rest = after;
    }
    decoded.extend(rest.bytes());
    String::from_utf8_lossy_owned(decoded)
}
