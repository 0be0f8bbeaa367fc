//! A grant's globs: filling in claims, and finding the names that match without trying every one.

use std::{ops::Range, sync::Arc};

use codeindex_crds::glob;
use codeindex_volume::ServedRepo;
use roaring::RoaringBitmap;

const PLACEHOLDER: &str = "{claims.";
/// Several placeholders in one glob multiply.
pub const MAX_EXPANSIONS: usize = 10_000;

/// A glob in which `{claims.NAME}` stands for each value of that claim.
#[derive(Debug)]
pub struct Template {
    /// Glob text, each piece followed by the position in `claims` of what comes next.
    pieces: Vec<(String, Option<usize>)>,
    pub claims: Vec<String>,
}

impl Template {
    pub fn new(pattern: &str) -> Self {
        let mut template = Self { pieces: Vec::new(), claims: Vec::new() };
        let (mut start, mut at) = (0, 0);
        while let Some(next) = pattern[at..].chars().next() {
            let rest = &pattern[at..];
            if let Some((name, _)) = rest.strip_prefix(PLACEHOLDER).and_then(|rest| rest.split_once('}')) {
                if !template.claims.iter().any(|known| known == name) {
                    template.claims.push(name.to_owned());
                }
                let position = template.claims.iter().position(|known| known == name);
                template.pieces.push((pattern[start..at].to_owned(), position));
                at += PLACEHOLDER.len() + name.len() + 1;
                start = at;
                continue;
            }
            // Nothing can be escaped inside a class, so a claim is never put there.
            at += match next {
                '\\' => rest.chars().take(2).map(char::len_utf8).sum(),
                '[' => class_length(rest),
                other => other.len_utf8(),
            };
        }
        template.pieces.push((pattern[start..].to_owned(), None));
        template
    }

    /// One glob for each combination of values. `None` if there are too many.
    pub fn expand(&self, values_of: impl Fn(&str) -> Vec<String>) -> Option<Vec<String>> {
        let values: Vec<_> = self.claims.iter().map(|claim| values_of(claim)).collect();
        let combinations = values.iter().try_fold(1usize, |product, values| product.checked_mul(values.len()))?;
        let fill = |combination: usize| {
            let mut filled = String::new();
            for (text, claim) in &self.pieces {
                filled.push_str(text);
                if let &Some(claim) = claim {
                    let period: usize = values[..claim].iter().map(Vec::len).product();
                    push_literally(&mut filled, &values[claim][combination / period % values[claim].len()]);
                }
            }
            filled
        };
        (combinations <= MAX_EXPANSIONS).then(|| (0..combinations).map(fill).collect())
    }

    /// Whether some claims could make it match one of `repos`.
    pub fn may_match(&self, repos: &[Arc<ServedRepo>]) -> bool {
        match self.pieces.as_slice() {
            [(pattern, None)] => !matching(pattern, repos).is_empty(),
            pieces => pieces.first().is_some_and(|(start, _)| !starting_with(&split(start).0, repos).is_empty()),
        }
    }
}

/// A `]` right after the opening, or after its negation, is a member.
fn class_length(class: &str) -> usize {
    let members = class[1..].strip_prefix(['!', '^']).unwrap_or(&class[1..]);
    let end = members.char_indices().skip(1).find(|(_, character)| *character == ']');
    end.map_or(class.len(), |(end, _)| class.len() - members.len() + end + 1)
}

fn push_literally(glob: &mut String, text: &str) {
    for character in text.chars() {
        if r"\*?[]{},".contains(character) {
            glob.push('\\');
        }
        glob.push(character);
    }
}

/// The text that every match starts with, and the rest of the glob.
fn split(pattern: &str) -> (String, &str) {
    let mut literal = String::new();
    let mut characters = pattern.char_indices();
    while let Some((at, character)) = characters.next() {
        match character {
            '*' | '?' | '[' | '{' => return (literal, &pattern[at..]),
            '\\' => literal.extend(characters.next().map(|(_, escaped)| escaped)),
            plain => literal.push(plain),
        }
    }
    (literal, "")
}

/// `repos` is sorted by name.
pub fn starting_with(prefix: &str, repos: &[Arc<ServedRepo>]) -> Range<u32> {
    let start = repos.partition_point(|repo| repo.name.as_str() < prefix);
    let count = repos[start..].partition_point(|repo| repo.name.starts_with(prefix));
    start as u32..(start + count) as u32
}

/// The positions in `repos` of the names that match.
pub fn matching(pattern: &str, repos: &[Arc<ServedRepo>]) -> RoaringBitmap {
    let (prefix, rest) = split(pattern);
    let candidates = starting_with(&prefix, repos);
    let keep = |matches: &dyn Fn(&str) -> bool| {
        candidates.clone().filter(|position| matches(&repos[*position as usize].name)).collect()
    };
    // Compiling a glob takes far longer than these common shapes need.
    match rest {
        _ if candidates.is_empty() => RoaringBitmap::new(),
        "" => keep(&|name| name == prefix),
        "*" => keep(&|name| !name[prefix.len()..].contains('/')),
        "**" if prefix.is_empty() || prefix.ends_with('/') => keep(&|_| true),
        _ => glob(pattern).map_or_else(
            |_| RoaringBitmap::new(),
            |glob| {
                let matcher = glob.compile_matcher();
                keep(&|name| matcher.is_match(name))
            },
        ),
    }
}

/// Whether the glob's first segment admits the source, whatever repositories it holds.
pub fn reaches(pattern: &str, source: &str) -> bool {
    let (first, has_more) = pattern.split_once('/').map_or((pattern, false), |(first, _)| (first, true));
    match split(first) {
        _ if first == "**" => true,
        (literal, "") => has_more && literal == source,
        _ => has_more && glob(first).is_ok_and(|glob| glob.compile_matcher().is_match(source)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::served;

    const NAMES: [&str; 9] =
        ["git/*/x", "git/a,b/x", "git/a/b/c", "git/a/x", "git/a\\/x", "git/ab/x", "git/b/x", "git2/a/x", "v/é/x"];

    fn names(pattern: &str, values: &[&str]) -> Vec<&'static str> {
        let served = served(&NAMES);
        let globs = Template::new(pattern).expand(|_| values.iter().map(ToString::to_string).collect()).unwrap();
        globs.iter().flat_map(|glob| matching(glob, served.repos())).map(|at| NAMES[at as usize]).collect()
    }

    #[test]
    fn shortcuts_agree_with_the_glob_library() {
        let starts = ["", "git", "git/", "git/a", "git/a/", "git/a/x", "git/\\*/", "*/a/", "v/é/", "{git,v}/"];
        let ends = ["", "*", "**", "/**", "*/x", "?", "**/c", "[ab]/x"];
        for pattern in starts.iter().flat_map(|start| ends.map(|end| format!("{start}{end}"))) {
            let matcher = glob(&pattern).unwrap().compile_matcher();
            let expected: Vec<_> = NAMES.into_iter().filter(|name| matcher.is_match(name)).collect();
            assert_eq!(names(&pattern, &[]), expected, "{pattern}");
            assert!(expected.iter().all(|name| reaches(&pattern, name.split('/').next().unwrap())), "{pattern}");
        }
        assert!(!reaches("git/**", "git2") && !reaches("{git,v}/**", "w") && !reaches("*", "git"));
    }

    #[test]
    fn a_claim_is_literal_text() {
        assert_eq!(names("git/{claims.g}/**", &["a", "b"]), ["git/a/b/c", "git/a/x", "git/b/x"]);
        assert_eq!(names("git/{claims.g}/?", &["*", "**", "?", "[ab]", "{a,b}", "a\\"]), ["git/*/x", "git/a\\/x"]);
        assert_eq!(names("git/{none,{claims.g}}/x", &["a,b", "a}/x"]), ["git/a,b/x"]);
        assert_eq!(names("git/[{claims.g}]/x", &["b"]), ["git/a/x"]);
        assert!(names("git/{claims.g}*/x", &[]).is_empty());
    }

    #[test]
    fn one_claim_has_one_value_in_a_glob_and_combinations_are_bounded() {
        let digits = |count: usize| move |_: &str| (0..count).map(|digit| digit.to_string()).collect();
        let expanded = Template::new("{claims.a}{claims.b}{claims.a}").expand(digits(2));
        assert_eq!(expanded.unwrap(), ["000", "101", "010", "111"]);
        assert_eq!(Template::new("{claims.a}{claims.b}").expand(digits(101)), None);
    }
}
