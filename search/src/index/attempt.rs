//! Finding a code search's files: trying each reading of the query, then making up for what the limits cost.

use std::collections::HashSet;

use codeindex_syntax::language::Category;
use codeindex_volume::Scope;
use codeindex_zoekt::query::{Expr, Field, Pattern, Query, Text};
use itertools::Itertools;

use super::{
    CodeSearch, Searcher,
    found::Hit,
    gather::{Hits, QUICK_LINES, WIDE_LINES},
    rank::{defines_a_name, defines_weightily, is_peripheral, ranked},
    readings::{names_refs, readings},
    selection::Selection,
    symbols::whole_symbol,
};
use crate::Error;

/// How many of the best files are added to a search that stopped early.
const ADDED_FILES: usize = 10;
/// A query of more words than this is not after a definition.
const MAX_NAMES: usize = 3;

/// The reading of a query that found something, or else the one that was asked for.
pub(super) struct Attempt<'a> {
    pub selection: Selection<'a>,
    pub expr: Expr,
    pub query: Query,
    pub found: Hits<'a>,
    effort: Effort,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effort {
    Quick,
    Wide,
    Thorough,
    /// Thorough, for files without their lines.
    PathsOnly,
}

impl Attempt<'_> {
    pub fn is_sample(&self) -> bool {
        matches!(self.effort, Effort::Quick | Effort::Wide) && self.hit_a_limit()
    }

    fn hit_a_limit(&self) -> bool {
        self.found.gaps.limited && !self.found.gaps.timed_out
    }
}

impl Searcher {
    pub(super) async fn first_fruitful<'a>(
        &self,
        scope: &'a Scope,
        search: CodeSearch<'_>,
        effort: Effort,
    ) -> Result<Attempt<'a>, Error> {
        let readings = readings(search.query, search.literal)?;
        let every_ref = readings.in_order.iter().any(|reading| names_refs(&reading.expr));
        let mut next = Some(Selection::new(self, scope, &search.filters, every_ref).await?);
        let (mut fruitless, mut error) = (None, readings.error);
        while let Some(start) = next {
            for reading in &readings.in_order {
                let mut selection = start.clone();
                let query = match selection.lower(&reading.expr) {
                    Ok(query) => query,
                    Err(unknown) => {
                        error.get_or_insert(unknown);
                        continue;
                    }
                };
                let found = self.with_effort(effort, &selection, &query).await?;
                selection.notices.extend(reading.notice.clone());
                let attempt = Attempt { selection, expr: reading.expr.clone(), query, found, effort };
                if !attempt.found.hits.is_empty() || attempt.found.gaps.timed_out {
                    return Ok(attempt);
                }
                if reading.notice.is_none() {
                    fruitless.get_or_insert(attempt);
                }
            }
            next = start.deepened();
        }
        fruitless.ok_or_else(|| error.unwrap_or(Error::Unavailable))
    }

    /// If the search stopped early, sees to it that the best hits are there, and enough good ones to fill a page.
    pub(super) async fn widen(&self, attempt: &mut Attempt<'_>, page: usize) -> Result<(), Error> {
        for effort in [Effort::Wide, Effort::Thorough] {
            if attempt.is_sample() && attempt.found.hits.iter().filter(|hit| is_good(hit)).take(page).count() < page {
                attempt.effort = effort;
                attempt.found = self.with_effort(effort, &attempt.selection, &attempt.query).await?;
            }
        }
        if !attempt.hit_a_limit() {
            return Ok(());
        }
        let (phrases, definitions) = tokio::try_join!(self.with_phrase(attempt), self.with_definitions(attempt))?;
        // These hold only some of their lines, so the ones that are new are fetched whole.
        let known: HashSet<_> = attempt.found.hits.iter().map(|hit| hit.file.identity()).collect();
        let is_new = |hit: &Hit| !known.contains(&hit.file.identity());
        let best = [phrases, definitions].map(|hits| ranked(hits, &words(&attempt.expr)));
        let best = best.iter().flat_map(|hits| hits.iter().take(ADDED_FILES).filter(|hit| is_new(hit)));
        let files = attempt.selection.of_files(best.map(|hit| &hit.file));
        let mut missed = self.with_context(&files, &attempt.query, 0).await?.hits;
        missed.retain(is_new);
        attempt.found.hits.extend(missed);
        Ok(())
    }

    /// The matching files in which the query's words stand together.
    async fn with_phrase<'a>(&self, attempt: &Attempt<'a>) -> Result<Vec<Hit<'a>>, Error> {
        let Expr::And(_) = attempt.expr else { return Ok(Vec::new()) };
        let words: Option<Vec<_>> = wanted_texts(&attempt.expr).map(|text| text.pattern.as_literal()).collect();
        let Some(words) = words.filter(|words| words.len() > 1) else { return Ok(Vec::new()) };
        let phrase = Query::Text(Text::literal(&words.join(" "), Field::Content));
        let query = Query::And(vec![phrase, attempt.query.clone().quiet()]);
        Ok(self.with_effort(attempt.effort, &attempt.selection, &query).await?.hits)
    }

    /// Definitions are few, so they can be looked for where the uses were too many.
    async fn with_definitions<'a>(&self, attempt: &Attempt<'a>) -> Result<Vec<Hit<'a>>, Error> {
        let Attempt { selection, expr, query, effort, .. } = attempt;
        let names = wanted_texts(expr).filter(|text| may_be_just_a_name(text));
        let names = names.map(|text| (text.pattern.required_text(), text.case_sensitive));
        let names = names.filter(|(name, _)| is_name(name)).collect_vec();
        if names.is_empty() || names.len() > MAX_NAMES {
            return Ok(Vec::new());
        }
        let defining = |as_typed: bool| {
            let wholes = names.iter().map(|(name, exactly)| whole_symbol(name, as_typed || *exactly)).try_collect()?;
            Ok::<_, Error>(Query::And(vec![Query::Or(wholes), query.clone().quiet()]))
        };
        // Those that are spelled as typed rank first, and cost a fraction to find.
        let mut found = self.definitions(*effort, selection, &defining(true)?).await?;
        if names.iter().any(|(_, exactly)| !exactly) && found.iter().filter(|hit| is_good(hit)).count() < ADDED_FILES {
            let others = self.definitions(*effort, selection, &defining(false)?).await?;
            let is_new = |other: &Hit| found.iter().all(|hit| hit.file.identity() != other.file.identity());
            let others = others.into_iter().filter(is_new).collect_vec();
            found.extend(others);
        }
        Ok(found)
    }

    /// Tries harder if a limit leaves it with nothing but the likes of fields and `impl` blocks.
    async fn definitions<'a>(
        &self,
        least: Effort,
        selection: &Selection<'a>,
        query: &Query,
    ) -> Result<Vec<Hit<'a>>, Error> {
        let mut found = self.with_effort(least, selection, query).await?;
        let has_weight = found.hits.iter().any(|hit| defines_weightily(hit) && is_good(hit));
        if least == Effort::Quick && found.gaps.limited && !found.gaps.timed_out && !has_weight {
            found = self.with_effort(Effort::Wide, selection, query).await?;
        }
        found.hits.retain(defines_a_name);
        Ok(found.hits)
    }

    async fn with_effort<'a>(
        &self,
        effort: Effort,
        selection: &Selection<'a>,
        query: &Query,
    ) -> Result<Hits<'a>, Error> {
        match effort {
            Effort::Quick => self.sample(selection, query, QUICK_LINES).await,
            Effort::Wide => self.sample(selection, query, WIDE_LINES).await,
            Effort::Thorough => self.thorough(selection, query).await,
            Effort::PathsOnly => self.thorough(selection, &query.clone().quiet()).await,
        }
    }
}

fn is_good(hit: &Hit) -> bool {
    !is_peripheral(Category::of(&hit.file.path, b""))
}

/// The patterns that a file's text should match.
pub(super) fn wanted_texts(expr: &Expr) -> impl Iterator<Item = &Text> {
    expr.leaves().into_iter().filter_map(|leaf| match leaf {
        (Expr::Text(text), true) if text.field != Field::Path => Some(text),
        _ => None,
    })
}

pub(super) fn words(expr: &Expr) -> Vec<&str> {
    wanted_texts(expr).map(|text| text.pattern.required_text()).collect()
}

/// `\bparse\b` may be, and `fn\s+poll_\w+` is not: looking for definitions of `poll_` would only run it again.
fn may_be_just_a_name(text: &Text) -> bool {
    match &text.pattern {
        Pattern::Literal(_) => true,
        Pattern::Regex(regex) => regex
            .compile(text.case_sensitive)
            .is_ok_and(|regex| regex.is_match(text.pattern.required_text().as_bytes())),
    }
}

/// Zoekt cannot look up a text of under three characters.
fn is_name(text: &str) -> bool {
    text.chars().count() >= 3 && text.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '$'))
}
