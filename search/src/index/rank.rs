//! The order of files: definitions first; tests, vendored and generated code last; and no repository on its own.
//!
//! Nothing here depends on build ids or on the order of shards, so replicas agree.

use std::{
    cmp::Reverse,
    collections::{HashMap, VecDeque},
};

use codeindex_syntax::language::Category;
use codeindex_zoekt::LineMatch;

use super::found::Hit;

/// Zoekt gives a line 7,000 for matching a symbol's whole name, 500 for a whole word, and at least 100 for the kind.
/// Nothing else reaches this.
const DEFINITION_SCORE: f64 = 7550.0;
/// A file's score is the whole score of its matches times this, plus tie-breakers that depend on the build.
const FILE_SCORE_SCALE: f64 = 1e7;
/// Within a tier, repositories take turns with this many files each.
const TURN: usize = 3;
/// After this many files of one repository, another's comes next even if it is of a lower tier.
const LONGEST_RUN: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Tier {
    Definition,
    Source,
    Prose,
    Peripheral,
}

/// Tests, vendored and generated code.
pub(super) fn is_peripheral(category: Category) -> bool {
    matches!(category, Category::Test | Category::Vendored | Category::Generated)
}

pub(super) fn defines_a_name(hit: &Hit) -> bool {
    defining_line(hit).is_some()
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

/// `words` are the query's, for preferring a definition that is spelled the same.
pub(super) fn ranked<'a>(hits: Vec<Hit<'a>>, words: &[&str]) -> Vec<Hit<'a>> {
    let mut judged: Vec<_> = hits.into_iter().map(|hit| (Merit::of(&hit, words), hit)).collect();
    // A name that only a test or vendored code defines is still best explained there.
    let best_spelling = judged.iter().filter(|(merit, _)| merit.tier == Tier::Definition).map(|(merit, _)| merit.name);
    let best_spelling = best_spelling.min().unwrap_or(Name::Undefined);
    for (merit, _) in judged.iter_mut().filter(|(merit, _)| merit.name < best_spelling) {
        merit.tier = Tier::Definition;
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
    name: Name,
    score: Reverse<u64>,
    lines: Reverse<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Name {
    DefinedAsTyped,
    Defined,
    Undefined,
}

impl Merit {
    fn of(hit: &Hit, words: &[&str]) -> Self {
        let is_as_typed = |line: &LineMatch| {
            let texts = line
                .fragments
                .iter()
                .filter_map(|at| line.text.get(at.line_offset as usize..)?.get(..at.length as usize));
            texts.into_iter().any(|text| words.iter().any(|word| word.as_bytes() == text))
        };
        let category = Category::of(&hit.file.path, b"");
        let name = match defining_line(hit) {
            Some(line) if is_as_typed(&line) => Name::DefinedAsTyped,
            Some(_) => Name::Defined,
            None => Name::Undefined,
        };
        let tier = match name {
            _ if is_peripheral(category) => Tier::Peripheral,
            Name::Undefined if is_prose(hit) || category != Category::Source => Tier::Prose,
            Name::Undefined => Tier::Source,
            _ => Tier::Definition,
        };
        let score = Reverse((hit.matched.score / FILE_SCORE_SCALE) as u64);
        Self { tier, name, score, lines: Reverse(hit.matched.line_count()) }
    }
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
