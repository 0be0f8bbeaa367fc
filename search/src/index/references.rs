//! Where a name occurs as a whole word, and what part it plays there.

use bstr::ByteSlice;
use codeindex_syntax::outline::{Outline, Role};
use codeindex_volume::Scope;
use codeindex_zoekt::query::{Field, Pattern, Regex, Text};
use itertools::Itertools;

use super::{
    Searcher,
    found::{File, Found, Hit, Line, RepoCount, Totals, Window},
    gather::Hits,
    lower::text_query,
    rank::ranked,
    selection::{Filters, Selection},
    symbols::Name,
};
use crate::Error;

#[derive(Debug)]
pub struct References<'a> {
    pub file: File<'a>,
    /// In order.
    pub lines: Vec<Reference>,
}

#[derive(Debug)]
pub struct Reference {
    pub line: Line,
    /// `None` where no grammar could tell.
    pub role: Option<Role>,
}

impl Searcher {
    /// The files in which `name` occurs, best first. Only those in the window are parsed.
    pub async fn find_references<'a>(
        &self,
        scope: &'a Scope,
        name: &str,
        filters: &Filters<'_>,
        window: Window<'_>,
    ) -> Result<Found<'a, References<'a>>, Error> {
        let mut page = self.occurrences(scope, name, filters, window).await?;
        let hits = std::mem::take(&mut page.items);
        let outlines = self.outlines(scope, &hits.iter().collect_vec()).await?;
        let files = hits.into_iter().zip(outlines).map(|(hit, outline)| references(hit, outline.as_deref()));
        Ok(page.with_items(files.collect()))
    }

    /// The repositories in which `name` occurs, each with its number of files, whatever part it plays in them.
    pub async fn referring_repos<'a>(
        &self,
        scope: &'a Scope,
        name: &str,
        filters: &Filters<'_>,
        window: Window<'_>,
    ) -> Result<Found<'a, RepoCount<'a>>, Error> {
        let all = self.occurrences(scope, name, filters, Window { offset: 0, limit: usize::MAX, seen: &[] }).await?;
        let counts = RepoCount::tally(all.items.iter().map(|hit| hit.file.repo));
        Ok(Found::windowed(counts, &window, all.totals, all.coverage))
    }

    async fn occurrences<'a>(
        &self,
        scope: &'a Scope,
        name: &str,
        filters: &Filters<'_>,
        window: Window<'_>,
    ) -> Result<Found<'a, Hit<'a>>, Error> {
        let name = Name::parse(name)?;
        // Zoekt has a fast path for exactly this form.
        let edge = |c: Option<char>| if c.is_some_and(|c| c.is_ascii_alphanumeric() || c == '_') { r"\b" } else { "" };
        let word = [edge(name.own.chars().next()), &Regex::escape(name.own), edge(name.own.chars().last())].concat();
        let query = text_query(&Text::exact(Pattern::parse(&word)?, Field::Content));

        let mut selection = Selection::new(self, scope, filters, false).await?;
        let mut found = self.thorough(&selection, &query).await?;
        if let Some(deeper) = found.hits.is_empty().then(|| selection.deepened()).flatten() {
            found = self.thorough(&deeper, &query).await?;
            selection = if found.hits.is_empty() { selection } else { deeper };
        }
        let Hits { hits, gaps } = found;
        let mut coverage = selection.coverage(gaps);
        if let Some(parent) = name.parent {
            coverage.notices.push(format!("Every `{}` is matched, whether or not it belongs to `{parent}`.", name.own));
        }
        if hits.is_empty() && !gaps.any() {
            let advice = "Names are matched whole and case-sensitively; search_code finds parts of them.";
            coverage.notices.push(self.advice_on_filters(&selection).await?.unwrap_or_else(|| advice.to_owned()));
        }
        let totals = Totals::of(hits.iter().map(|hit| (&hit.file, hit.line_count())), !gaps.any());
        let mut hits = ranked(hits, &[name.own]);
        if let Some(parent) = name.parent {
            hits.sort_by_cached_key(|hit| !hit.lines().any(|line| line.text.contains_str(parent)));
        }
        Ok(Found::windowed(hits, &window, totals, coverage))
    }
}

fn references<'a>(hit: Hit<'a>, outline: Option<&Outline>) -> References<'a> {
    let lines = hit.lines().sorted_by_key(|line| line.number).map(|line| {
        // Of several on one line the weightiest counts, so that a use beside a comment is a use.
        let roles = line.fragments.iter().filter_map(|at| Some(outline?.role_at(at.file_offset as usize)));
        let within = outline.and_then(|outline| outline.around(line.number));
        Reference { role: roles.min(), line: Line { within, ..Line::matching(&line) } }
    });
    References { lines: lines.collect(), file: hit.file }
}
