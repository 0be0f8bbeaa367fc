//! Code search.

use std::collections::{BTreeMap, HashSet};

use codeindex_syntax::outline::Outline;
use codeindex_volume::Scope;
use codeindex_zoekt::query::{Expr, Field, Pattern, Query, Text};
use itertools::Itertools;

use super::{
    Searcher,
    found::{Coverage, File, Found, Hit, Line, RepoCount, Totals, Window},
    gather::Hits,
    rank::{defined_name, ranked},
    readings::{names_refs, readings},
    selection::{Filters, Selection},
    symbols::whole_symbol,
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

/// The reading of a query that found something, or the one that was asked for.
struct Attempt<'a> {
    selection: Selection<'a>,
    expr: Expr,
    query: Query,
    found: Hits<'a>,
}

#[derive(Clone, Copy, PartialEq)]
enum Effort {
    Quick,
    Thorough,
    PathsOnly,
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
        let is_sample = effort == Effort::Quick && attempt.found.gaps.limited && !attempt.found.gaps.timed_out;
        let words = words(&attempt.expr);
        if is_sample {
            let definitions = self.missed_definitions(&attempt, &words, window.limit).await?;
            attempt.found.hits.extend(definitions);
        }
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
        let outlines = self.outlines_to_show(scope, &hits).await?;
        let files = hits.into_iter().zip(outlines).map(|(hit, outline)| file_lines(hit, each, outline.as_deref()));
        Ok(page.with_items(files.collect()))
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

    async fn first_fruitful<'a>(
        &self,
        scope: &'a Scope,
        search: CodeSearch<'_>,
        effort: Effort,
    ) -> Result<Attempt<'a>, Error> {
        let readings = readings(search.query, search.literal)?;
        let every_ref = readings.in_order.iter().any(|reading| names_refs(&reading.expr));
        let base = Selection::new(scope, &search.filters, every_ref).await?;
        let mut fruitless = None;
        let mut error = readings.error;
        let mut selections = vec![base];
        selections.extend(selections[0].deepened());
        for (selection, reading) in selections.iter().cartesian_product(&readings.in_order) {
            let mut selection = selection.clone();
            let query = match selection.lower(&reading.expr) {
                Ok(query) => query,
                Err(unknown) => {
                    error.get_or_insert(unknown);
                    continue;
                }
            };
            let found = match effort {
                Effort::Quick => self.quick(&selection, &query).await?,
                Effort::Thorough => self.thorough(&selection, &query).await?,
                Effort::PathsOnly => self.thorough(&selection, &query.clone().quiet()).await?,
            };
            selection.notices.extend(reading.notice.clone());
            let attempt = Attempt { selection, expr: reading.expr.clone(), query, found };
            if !attempt.found.hits.is_empty() || attempt.found.gaps.timed_out {
                return Ok(attempt);
            }
            if reading.notice.is_none() {
                fruitless.get_or_insert(attempt);
            }
        }
        fruitless.ok_or_else(|| error.unwrap_or(Error::Unavailable))
    }

    /// Limits must not cost the best hit. Definitions are few, so they can be looked for where uses were too many.
    async fn missed_definitions<'a>(
        &self,
        attempt: &Attempt<'a>,
        words: &[&str],
        limit: usize,
    ) -> Result<Vec<Hit<'a>>, Error> {
        let names = wanted_texts(&attempt.expr).filter(|text| is_name(text.pattern.required_text())).collect_vec();
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let defining = |symbols: Vec<Query>| Query::And(vec![Query::Or(symbols), attempt.query.clone().quiet()]);
        let within_symbol = |text: &&Text| {
            let pattern = Pattern::Literal(text.pattern.required_text().to_owned());
            Query::Text(Text { pattern, field: Field::Symbol, case_sensitive: text.case_sensitive })
        };
        let mut found = self.quick(&attempt.selection, &defining(names.iter().map(within_symbol).collect())).await?;
        let defines = |hit: &Hit| defined_name(hit).is_some();
        if found.gaps.limited && !found.hits.iter().chain(&attempt.found.hits).any(defines) {
            let whole = names.iter().map(|text| whole_symbol(text.pattern.required_text(), text.case_sensitive));
            found = self.quick(&attempt.selection, &defining(whole.try_collect()?)).await?;
        }
        let known: HashSet<_> = attempt.found.hits.iter().map(|hit| hit.file.identity()).collect();
        found.hits.retain(|hit| defines(hit) && !known.contains(&hit.file.identity()));
        let best = ranked(found.hits, words);
        let files = attempt.selection.of_files(best.iter().take(limit).map(|hit| &hit.file));
        let mut missed = self.with_context(&files, &attempt.query, 0).await?.hits;
        missed.retain(|hit| !known.contains(&hit.file.identity()));
        Ok(missed)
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

fn wanted_texts(expr: &Expr) -> impl Iterator<Item = &Text> {
    expr.leaves().into_iter().filter_map(|leaf| match leaf {
        (Expr::Text(text), true) if text.field != Field::Path => Some(text),
        _ => None,
    })
}

fn words(expr: &Expr) -> Vec<&str> {
    wanted_texts(expr).map(|text| text.pattern.required_text()).collect()
}

/// Zoekt cannot look up a text of under three characters.
fn is_name(text: &str) -> bool {
    text.chars().count() >= 3 && text.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '$'))
}

/// The most matching lines that each file can have while the page keeps to its share.
fn lines_each(hits: &[Hit], context: usize) -> usize {
    let share = LINES_PER_PAGE / (1 + context);
    let fits = |each: &usize| hits.iter().map(|hit| hit.line_count().min(*each)).sum::<usize>() <= share;
    (LINES_PER_FILE..=share).take_while(fits).last().unwrap_or(LINES_PER_FILE)
}

fn file_lines<'a>(hit: Hit<'a>, most: usize, outline: Option<&Outline>) -> FileLines<'a> {
    let mut lines = BTreeMap::new();
    for matched in hit.lines().take(most) {
        let number = matched.number as usize;
        let before = matched.before.split_inclusive(|byte| *byte == b'\n').rev().zip((1..number).rev());
        let after = matched.after.split_inclusive(|byte| *byte == b'\n').zip(number + 1..);
        for (text, number) in before.chain(after) {
            lines.entry(number).or_insert_with(|| Line::context(number, text));
        }
        lines.insert(number, Line::matching(&matched).placed_in(outline));
    }
    FileLines { matches: hit.line_count(), lines: lines.into_values().collect(), file: hit.file }
}
