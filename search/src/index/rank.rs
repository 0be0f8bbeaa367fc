//! The order of files: definitions first; tests, vendored and generated code last; and no repository on its own.
//!
//! Nothing here depends on build ids or on the order of shards, so replicas agree.

use std::{
    cmp::Reverse,
    collections::{HashMap, VecDeque},
};

use bstr::ByteSlice;
use codeindex_syntax::language::Category;
use codeindex_zoekt::{FILE_SCORE_SCALE, LineMatch};

use super::found::Hit;

/// Zoekt gives a line 7,000 for matching a symbol's whole name, 500 for a whole word, and at least 100 for the kind.
/// Nothing else reaches this.
const DEFINITION_SCORE: f64 = 7550.0;
/// A type or a function gets at least 700 for its kind.
const WEIGHTY_SCORE: f64 = 8200.0;
/// Within a tier, repositories take turns with this many files each.
const TURN: usize = 3;
/// After this many files of one repository, another's comes next even if it is of a lower tier.
const LONGEST_RUN: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Tier {
    Phrase,
    Definition,
    Source,
    Prose,
    Peripheral,
}

impl Tier {
    fn best(aim: Aim) -> Self {
        if aim == Aim::Phrase { Self::Phrase } else { Self::Definition }
    }
}

/// Tests, vendored and generated code.
pub(super) fn is_peripheral(category: Category) -> bool {
    matches!(category, Category::Test | Category::Vendored | Category::Generated)
}

pub(super) fn defines_a_name(hit: &Hit) -> bool {
    defining_line(hit).is_some()
}

pub(super) fn defines_weightily(hit: &Hit) -> bool {
    defining_line(hit).is_some_and(|line| line.score >= WEIGHTY_SCORE)
}

/// ctags also takes headings for symbols.
fn is_prose(hit: &Hit) -> bool {
    matches!(hit.matched.language.as_str(), "Markdown" | "reStructuredText" | "AsciiDoc" | "Text")
}

/// The file's best line, if what matches there is the whole name of a symbol.
fn defining_line(hit: &Hit) -> Option<LineMatch> {
    let may_define = hit.matched.score / FILE_SCORE_SCALE >= DEFINITION_SCORE && !is_prose(hit);
    may_define.then(|| hit.lines().next()).flatten().filter(|line| line.score >= DEFINITION_SCORE)
}

/// `words` are the query's, for preferring files that have them together, or define one as it is spelled.
pub(super) fn ranked<'a>(hits: Vec<Hit<'a>>, words: &[&str]) -> Vec<Hit<'a>> {
    let mut judged: Vec<_> = hits.into_iter().map(|hit| (Merit::of(&hit, words), hit)).collect();
    // What only a test, a document or vendored code has is still best shown there.
    let leading = judged.iter().filter(|(merit, _)| merit.tier <= Tier::Definition);
    let best_aim = leading.map(|(merit, _)| merit.aim).min().unwrap_or(Aim::Mentioned);
    for (merit, _) in judged.iter_mut().filter(|(merit, _)| merit.aim < best_aim) {
        merit.tier = Tier::best(merit.aim);
    }
    judged.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| a.1.file.identity().cmp(&b.1.file.identity())));

    let mut taken = HashMap::new();
    let mut turn = |tier, hit: &Hit| {
        let count = taken.entry((tier, hit.file.repo.repo().number)).or_insert(0);
        *count += 1;
        (*count - 1) / TURN
    };
    let mut queued: Vec<_> = judged.into_iter().map(|(merit, hit)| (merit.tier, turn(merit.tier, &hit), hit)).collect();
    queued.sort_by_key(|(tier, turn, _)| (*tier, *turn));
    let last = queued.split_off(queued.partition_point(|(tier, ..)| *tier != Tier::Peripheral));
    let mut ranked = without_long_runs(queued.into_iter().map(|(.., hit)| hit));
    ranked.extend(last.into_iter().map(|(.., hit)| hit));
    ranked
}

/// Less is better.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Merit {
    tier: Tier,
    aim: Aim,
    words_on_a_line: Reverse<usize>,
    score: Reverse<u64>,
    lines: Reverse<usize>,
}

/// How surely a file is the one that the query was aimed at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Aim {
    /// It has the query's words as they were typed, as when an error message is pasted without quotes.
    Phrase,
    DefinedAsTyped,
    Defined,
    Mentioned,
}

impl Merit {
    fn of(hit: &Hit, words: &[&str]) -> Self {
        let is_as_typed = |line: &LineMatch| matched_texts(line).any(|text| words.iter().any(|w| w.as_bytes() == text));
        let closest = (words.len() > 1).then(|| hit.lines().map(|line| Closeness::of(&line, words)).max());
        let closest = closest.flatten().unwrap_or_default();
        let aim = match defining_line(hit) {
            _ if closest.is_phrase => Aim::Phrase,
            Some(line) if is_as_typed(&line) => Aim::DefinedAsTyped,
            Some(_) => Aim::Defined,
            None => Aim::Mentioned,
        };
        let category = Category::of(&hit.file.path, b"");
        let tier = match aim {
            _ if is_peripheral(category) => Tier::Peripheral,
            Aim::Phrase | Aim::Mentioned if is_prose(hit) || category != Category::Source => Tier::Prose,
            Aim::Mentioned => Tier::Source,
            aim => Tier::best(aim),
        };
        let score = Reverse((hit.matched.score / FILE_SCORE_SCALE) as u64);
        Self { tier, aim, words_on_a_line: Reverse(closest.words), score, lines: Reverse(hit.matched.line_count()) }
    }
}

/// How much of a query of several words is on one line. More is better.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Closeness {
    is_phrase: bool,
    words: usize,
}

impl Closeness {
    pub fn of(line: &LineMatch, words: &[&str]) -> Self {
        let is_there = |word: &&&str| matched_texts(line).any(|text| text.eq_ignore_ascii_case(word.as_bytes()));
        let there = words.iter().filter(is_there).count();
        let has_phrase = || line.text.to_ascii_lowercase().contains_str(words.join(" ").to_ascii_lowercase());
        Self { is_phrase: there > 1 && has_phrase(), words: there.max(1) }
    }
}

fn matched_texts(line: &LineMatch) -> impl Iterator<Item = &[u8]> {
    line.fragments.iter().filter_map(|at| line.text.get(at.line_offset as usize..)?.get(..at.length as usize))
}

fn without_long_runs<'a>(hits: impl Iterator<Item = Hit<'a>>) -> Vec<Hit<'a>> {
    let mut ranked: Vec<Hit> = Vec::new();
    // Files of the repository whose run has reached the limit, until another's has been placed.
    let mut waiting = VecDeque::new();
    let extends_long_run = |ranked: &[Hit], hit: &Hit| {
        let run = ranked.last_chunk::<LONGEST_RUN>();
        run.is_some_and(|run| run.iter().all(|other| other.file.repo.repo().number == hit.file.repo.repo().number))
    };
    for hit in hits {
        if extends_long_run(&ranked, &hit) {
            waiting.push_back(hit);
            continue;
        }
        ranked.push(hit);
        ranked.extend(waiting.drain(..waiting.len().min(LONGEST_RUN)));
    }
    ranked.extend(waiting);
    ranked
}
