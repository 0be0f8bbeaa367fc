//! Code search.

use std::{cmp::Reverse, collections::BTreeMap};

use codeindex_volume::Scope;
use codeindex_zoekt::query::{Expr, Field};
use itertools::Itertools;

use super::{
    Searcher,
    attempt::{Attempt, Effort, wanted_texts, words},
    enclosing::Spots,
    found::{Coverage, File, Found, Hit, Line, RepoCount, Totals, Window},
    gather::Hits,
    rank::{Closeness, ranked},
    selection::Filters,
};
use crate::Error;

/// The largest first page that a quick search may fill. Its files are named in the cursor, which must stay short.
const MAX_SAMPLE: usize = 20;
/// Matching lines that the files of a page share.
const LINES_PER_PAGE: usize = 40;
/// Matching lines that a file is shown with, however many files there are.
const LINES_PER_FILE: usize = 2;
/// Matching lines that can be paged through when only one file matches.
const LINES_OF_LONE_FILE: usize = 5000;

#[derive(Clone, Copy, Debug)]
pub struct CodeSearch<'a> {
    pub query: &'a str,
    pub literal: bool,
    pub filters: Filters<'a>,
}

#[derive(Debug)]
pub struct FileLines<'a> {
    pub file: File<'a>,
    /// The best matching lines and their context, in order.
    pub lines: Vec<Line>,
    /// How many lines match, shown or not. None do if only the path matches.
    pub matches: usize,
}

impl Searcher {
    /// Matching files, best first. With `context`, they come with their lines and that many around each.
    pub async fn search_code<'a>(
        &self,
        scope: &'a Scope,
        search: CodeSearch<'_>,
        window: Window<'_>,
        context: Option<usize>,
    ) -> Result<Found<'a, FileLines<'a>>, Error> {
        let is_first = window.offset == 0 && window.seen.is_empty();
        let effort = if is_first && window.limit <= MAX_SAMPLE { Effort::Quick } else { Effort::Thorough };
        let mut attempt = self.first_fruitful(scope, search, effort).await?;
        self.widen(&mut attempt, window.limit).await?;
        let is_sample = attempt.is_sample();
        let words = words(&attempt.expr);
        let (totals, coverage) = self.summed_up(&attempt).await?;
        let Attempt { selection, query, found, .. } = attempt;
        let mut hits = ranked(found.hits, &words);
        if !window.seen.is_empty() {
            hits.retain(|hit| !window.seen.contains(&hit.file.key()));
        }
        let mut page = Found { is_sample, ..Found::windowed(hits, &window, totals, coverage) };
        let mut hits = std::mem::take(&mut page.items);
        let Some(context) = context else {
            let files =
                hits.into_iter().map(|hit| FileLines { matches: hit.line_count(), file: hit.file, lines: vec![] });
            return Ok(page.with_items(files.collect()));
        };
        if context > 0 {
            let files = selection.of_files(hits.iter().map(|hit| &hit.file));
            for fuller in self.with_context(&files, &query, context).await?.hits {
                if let Some(hit) = hits.iter_mut().find(|hit| hit.file.identity() == fuller.file.identity()) {
                    *hit = fuller;
                }
            }
        }
        let each = if totals.files == 1 && totals.exact { LINES_OF_LONE_FILE } else { lines_each(&hits, context) };
        let (mut files, spots): (Vec<_>, Vec<_>) = hits.into_iter().map(|hit| file_lines(hit, &words, each)).unzip();
        let names = self.enclosing(files.iter().map(|file| file.file.repo).zip(spots).collect()).await?;
        for (file, names) in files.iter_mut().zip(names) {
            let matching = file.lines.iter_mut().filter(|line| line.matched_at.is_some());
            matching.zip(names).for_each(|(line, name)| line.within = name);
        }
        Ok(page.with_items(files))
    }

    /// The repositories that match, each with its number of files.
    pub async fn search_repos<'a>(
        &self,
        scope: &'a Scope,
        search: CodeSearch<'_>,
        window: Window<'_>,
    ) -> Result<Found<'a, RepoCount<'a>>, Error> {
        let attempt = self.first_fruitful(scope, search, Effort::PathsOnly).await?;
        let (totals, coverage) = self.summed_up(&attempt).await?;
        let counts = RepoCount::tally(attempt.found.hits.iter().map(|hit| hit.file.repo));
        Ok(Found::windowed(counts, &window, totals, coverage))
    }

    async fn summed_up<'a>(&self, attempt: &Attempt<'a>) -> Result<(Totals, Coverage<'a>), Error> {
        let Hits { hits, gaps } = &attempt.found;
        let totals = Totals::of(hits.iter().map(|hit| (&hit.file, hit.line_count())), !gaps.any());
        let mut coverage = attempt.selection.coverage(*gaps);
        if hits.is_empty() && !gaps.any() && !attempt.selection.targets.is_empty() {
            let advice = self.advice_on_filters(&attempt.selection).await?;
            coverage.notices.insert(0, advice.unwrap_or_else(|| advice_on_query(&attempt.expr).to_owned()));
        }
        Ok((totals, coverage))
    }
}

fn advice_on_query(expr: &Expr) -> &'static str {
    let texts = wanted_texts(expr).collect_vec();
    if texts.len() > 1 {
        "All words must match in one file. Try fewer, or join them with `or`."
    } else if texts.iter().any(|text| text.field == Field::Symbol) {
        "`sym:` finds only definitions. Try without it."
    } else if texts.iter().any(|text| text.case_sensitive) {
        "The search was case-sensitive. Try it in lower case, or a shorter part."
    } else {
        "Try a shorter part of the text, or fewer filters."
    }
}

/// The most matching lines that each file can have while the page keeps to its share.
fn lines_each(hits: &[Hit], context: usize) -> usize {
    let share = LINES_PER_PAGE / (1 + context);
    let fits = |each: &usize| hits.iter().map(|hit| hit.line_count().min(*each)).sum::<usize>() <= share;
    (LINES_PER_FILE..=share).take_while(fits).last().unwrap_or(LINES_PER_FILE)
}

/// Also gives where its matching lines are, in their order.
fn file_lines<'a>(hit: Hit<'a>, words: &[&str], most: usize) -> (FileLines<'a>, Spots) {
    let (mut lines, mut offsets) = (BTreeMap::new(), BTreeMap::new());
    // With one word Zoekt's order is right already, and the other lines need not be decoded.
    let candidates = hit.lines().take(if words.len() > 1 { usize::MAX } else { most });
    for matched in candidates.sorted_by_cached_key(|line| Reverse(Closeness::of(line, words))).take(most) {
        let number = matched.number as usize;
        let before = matched.before.split_inclusive(|byte| *byte == b'\n').rev().zip((1..number).rev());
        let after = matched.after.split_inclusive(|byte| *byte == b'\n').zip(number + 1..);
        for (text, number) in before.chain(after) {
            lines.entry(number).or_insert_with(|| Line::context(number, text));
        }
        lines.insert(number, Line::matching(&matched));
        offsets.insert(number, matched.fragments.first().map_or(0, |first| first.file_offset));
    }
    let spots = Spots::of(&hit, offsets.into_values().collect());
    (FileLines { matches: hit.line_count(), lines: lines.into_values().collect(), file: hit.file }, spots)
}
