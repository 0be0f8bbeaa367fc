//! Runs a query's regexes in this process, on the files that Zoekt's index picks out.
//!
//! Zoekt runs a regex over all of every file that has its literal parts, with an engine that is some fifty times slower
//! than ours. So it is asked only which files those are. What is found here is reported and scored much as it would be.

use std::{borrow::Cow, io, ops::Range};

use bytes::Bytes;
use memchr::{memchr, memchr_iter, memrchr};

use crate::{
    FileMatch, Fragment, LineMatch,
    query::{Field, Query, Text},
    shard::{DocumentNumber, StoredShard},
};

// Zoekt's scale.
const WORD: f64 = 500.0;
const EDGE_OF_WORD: f64 = 50.0;
const NAME: f64 = 7000.0;
const EDGE_OF_NAME: f64 = 5500.0;
const PART_OF_NAME: f64 = 4000.0;
const ANY_KIND: f64 = 100.0;
/// A file's score is the whole score of its matches times this, plus tie-breakers that depend on the build.
pub const FILE_SCORE_SCALE: f64 = 1e7;

/// A query that is a conjunction, at least one of whose patterns is costly for Zoekt.
#[derive(Clone, Debug)]
pub struct Scan {
    /// Selects every file that may match.
    pub candidates: Query,
    /// Each with whether the path may match in place of the content.
    patterns: Vec<(regex::bytes::Regex, bool)>,
}

impl Scan {
    /// `None` if Zoekt had better run all of it.
    pub fn of(query: &Query) -> Option<Self> {
        let (mut texts, mut conditions) = (Vec::new(), Vec::new());
        split(query, &mut texts, &mut conditions)?;
        if texts.iter().all(|text| text.is_looked_up()) || texts.iter().all(|text| text.pattern.required().is_nothing())
        {
            return None;
        }
        let compile =
            |text: &&Text| Some((text.pattern.compile(text.case_sensitive).ok()?, text.field != Field::Content));
        let patterns: Vec<_> = texts.iter().map(compile).collect::<Option<_>>()?;
        // Such a pattern also matches where no line has anything to show.
        if texts.iter().any(|text| text.pattern.may_be_empty()) {
            return None;
        }
        conditions.extend(texts.iter().map(|text| text.required_query()));
        Some(Self { candidates: Query::And(conditions).quiet(), patterns })
    }

    /// Gives a candidate its lines, and says whether it matches. `content` is room to work in.
    pub fn confirm(
        &self,
        file: &mut FileMatch,
        (shard, document): (&StoredShard, DocumentNumber),
        context_lines: usize,
        content: &mut Vec<u8>,
        is_late: &dyn Fn() -> bool,
    ) -> io::Result<bool> {
        shard.read_content(document, u32::MAX, content)?;
        let text = as_go_reads(content);
        let (mut matches, mut in_path) = (Vec::new(), None);
        for (regex, or_path) in &self.patterns {
            let known = matches.len();
            for found in regex.find_iter(&text) {
                // Finding them all can take quadratic time.
                if matches.len() % 64 == 63 && is_late() {
                    return Err(io::ErrorKind::TimedOut.into());
                }
                matches.push(found.range());
            }
            if matches.len() == known {
                in_path = or_path.then(|| regex.find(&as_go_reads(&file.path)).map(|found| found.range())).flatten();
                if in_path.is_none() {
                    return Ok(false);
                }
            }
        }
        let mut lines = match in_path.filter(|_| matches.is_empty()) {
            Some(found) => vec![path_line(&file.path, found)],
            None => {
                let names = shard.symbols(document)?;
                let kind_of = |symbol| shard.describe(document, symbol).unwrap_or_default().kind;
                let mut lines = lines_of(content, matches, context_lines);
                lines.iter_mut().for_each(|line| line.score = line_score(line, &names, &kind_of));
                lines
            }
        };
        lines.sort_by(|a, b| b.score.total_cmp(&a.score));
        file.score = lines.first().map_or(0.0, |best| best.score) * FILE_SCORE_SCALE;
        file.set_lines(&lines);
        Ok(true)
    }
}

/// Parts a conjunction into the patterns whose matches are shown and the conditions on a file.
fn split<'q>(query: &'q Query, texts: &mut Vec<&'q Text>, conditions: &mut Vec<Query>) -> Option<()> {
    match query {
        Query::And(all) => all.iter().try_for_each(|query| split(query, texts, conditions))?,
        Query::Text(text @ Text { field: Field::Content | Field::ContentOrPath, .. }) => texts.push(text),
        _ if shows_lines(query) => return None,
        _ => conditions.push(query.clone()),
    }
    Some(())
}

fn shows_lines(query: &Query) -> bool {
    match query {
        Query::Text(text) => text.field != Field::Path,
        Query::And(children) | Query::Or(children) => children.iter().any(shows_lines),
        _ => false,
    }
}

/// To Go each byte of invalid UTF-8 is a character, which `.` matches.
fn as_go_reads(text: &[u8]) -> Cow<'_, [u8]> {
    if text.is_ascii() || str::from_utf8(text).is_ok() {
        return text.into();
    }
    const SUBSTITUTE: u8 = 0x1a;
    text.utf8_chunks()
        .flat_map(|chunk| chunk.valid().bytes().chain(chunk.invalid().iter().map(|_| SUBSTITUTE)))
        .collect()
}

/// In order. A match over several lines is cut at their ends, and one that overlaps an earlier one is dropped.
fn lines_of(text: &[u8], mut matches: Vec<Range<usize>>, context_lines: usize) -> Vec<LineMatch> {
    matches.sort_unstable_by_key(|found| (found.start, usize::MAX - found.end));
    matches.dedup_by(|later, earlier| later.start < earlier.end);
    let start_of = |at: usize| memrchr(b'\n', &text[..at]).map_or(0, |end| end + 1);
    let end_of = |at: usize| memchr(b'\n', &text[at..]).map_or(text.len(), |end| at + end + 1);
    let (mut lines, mut line, mut number) = (Vec::<LineMatch>::new(), 0..0, 1);
    for found in matches {
        let mut at = found.start;
        for part in text[found].split(|byte| *byte == b'\n') {
            if !part.is_empty() && at >= line.end {
                number += memchr_iter(b'\n', &text[line.start..at]).count() as u32;
                line = start_of(at)..end_of(at);
                let first = (0..context_lines).fold(line.start, |start, _| start_of(start.saturating_sub(1)));
                let last = (0..context_lines).fold(line.end, |end, _| end_of(end));
                let [before, text, after] =
                    [first..line.start, line.clone(), line.end..last].map(|range| Bytes::copy_from_slice(&text[range]));
                lines.push(LineMatch { text, number, before, after, ..LineMatch::default() });
            }
            if let Some(last) = lines.last_mut().filter(|_| !part.is_empty()) {
                last.fragments.push(fragment(at - line.start, at..at + part.len()));
            }
            at += part.len() + 1;
        }
    }
    lines
}

fn fragment(line_offset: usize, bytes: Range<usize>) -> Fragment {
    Fragment {
        line_offset: line_offset as u32,
        file_offset: bytes.start as u32,
        length: bytes.len() as u32,
        symbol: None,
    }
}

fn path_line(path: &Bytes, found: Range<usize>) -> LineMatch {
    let name = memrchr(b'/', path).map_or(0, |slash| slash + 1)..path.len();
    let score = word_score(path, &found) + if found.end > name.start { name_score(&name, &found) } else { 0.0 };
    LineMatch {
        text: path.clone(),
        is_path: true,
        score,
        fragments: vec![fragment(found.start, found)],
        ..LineMatch::default()
    }
}

fn line_score(line: &LineMatch, names: &[Range<u32>], kind_of: &dyn Fn(usize) -> String) -> f64 {
    let score = |found: &Fragment| {
        let from = |start: u32| start as usize..(start + found.length) as usize;
        let (in_line, in_file) = (from(found.line_offset), from(found.file_offset));
        let symbol = names.partition_point(|name| name.end <= found.file_offset);
        let name = names.get(symbol).map(|name| name.start as usize..name.end as usize);
        word_score(&line.text, &in_line)
            + name.filter(|name| name.start < in_file.end).map_or(0.0, |name| {
                name_score(&name, &in_file) + if name == in_file { kind_score(&kind_of(symbol)) } else { ANY_KIND }
            })
    };
    line.fragments.iter().map(score).fold(0.0, f64::max)
}

fn word_score(text: &[u8], found: &Range<usize>) -> f64 {
    let class = |byte: &u8| {
        [byte.is_ascii_lowercase(), byte.is_ascii_uppercase(), byte.is_ascii_digit(), byte.is_ascii_whitespace()]
    };
    let is_edge = |at: usize| at == 0 || text.get(at - 1).map(class) != text.get(at).map(class);
    [0.0, EDGE_OF_WORD, WORD][usize::from(is_edge(found.start)) + usize::from(is_edge(found.end))]
}

fn name_score(name: &Range<usize>, found: &Range<usize>) -> f64 {
    [PART_OF_NAME, EDGE_OF_NAME, NAME][usize::from(name.start == found.start) + usize::from(name.end == found.end)]
}

fn kind_score(kind: &str) -> f64 {
    match kind {
        "class" | "struct" | "enum" | "interface" | "trait" | "type" => 9.0 * ANY_KIND,
        "function" | "func" | "method" => 7.0 * ANY_KIND,
        "field" | "member" | "constant" | "const" | "variable" | "var" => 5.0 * ANY_KIND,
        _ => ANY_KIND,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        query::Pattern,
        shard::tests::{checksum_of, shard_of},
    };

    fn text(source: &str) -> Query {
        let pattern = Pattern::parse(source).unwrap();
        Query::Text(Text { case_sensitive: pattern.has_capital(), pattern, field: Field::ContentOrPath })
    }

    #[test]
    fn leaves_to_zoekt_what_it_does_well_or_alone() {
        let either = Query::Or(vec![text("abc"), text("def")]);
        for query in
            [text("abc"), text("ab(c|d)"), text(r"\bAbc\b"), text(r"\w+"), Query::And(vec![text("abc.d"), either])]
        {
            assert!(Scan::of(&query).is_none(), "{query:?}");
        }
        assert!(Scan::of(&Query::And(vec![text("abc"), text(r"\d+"), text("def").negated()])).is_some());
    }

    #[test]
    fn reports_lines_best_first_with_their_context() {
        let content = "a\ncall(poll_x)\nfn\n  poll_y() {}\nz";
        let shard = shard_of(&[("src/some_file.rs", content, &["poll_y"])]);
        let shard = StoredShard::open(shard.path()).unwrap();
        let found = |source| {
            let mut file = FileMatch::default();
            file.path = "src/some_file.rs".into();
            let document = (&shard, shard.find(&file.path, &checksum_of(content)).unwrap().unwrap());
            let matches = Scan::of(&text(source)).unwrap().confirm(&mut file, document, 1, &mut Vec::new(), &|| false);
            let show = |line: LineMatch| {
                let parts = [line.before, line.text, line.after].map(|part| String::from_utf8(part.into()).unwrap());
                format!("{} {}", line.number, parts.join("|"))
            };
            matches.unwrap().then(|| file.lines().map(show).collect::<Vec<_>>())
        };
        assert_eq!(found(r"POLL_\w+"), None);
        assert_eq!(found(r"poll_\w+").unwrap(), ["4 fn\n|  poll_y() {}\n|z", "2 a\n|call(poll_x)\n|fn\n"]);
        assert_eq!(
            found(r"fn\s+poll_").unwrap(),
            ["4 fn\n|  poll_y() {}\n|z", "3 call(poll_x)\n|fn\n|  poll_y() {}\n"]
        );
        assert_eq!(found("some.file").unwrap(), ["0 |src/some_file.rs|"]);
    }
}
