//! Runs a query over a selection, with as much effort as the answer needs.

use std::time::{Duration, Instant};

use codeindex_zoekt::{Gaps, Options, Scan, query::Query};
use futures::{StreamExt, TryStreamExt, stream};

use super::{Searcher, found::Hit, selection::Selection};
use crate::Error;

const TIME: Duration = Duration::from_secs(10);
const PARALLEL_REQUESTS: usize = 4;
/// Matching lines after which a quick search stops. A page shows about 40.
pub(super) const QUICK_LINES: usize = 250;
/// The same, for a second try when those did not fill a page.
pub(super) const WIDE_LINES: usize = 2000;
/// Matching lines that a thorough search ranks.
const THOROUGH_LINES: usize = 50_000;

#[derive(Debug, Default)]
pub(super) struct Hits<'a> {
    pub hits: Vec<Hit<'a>>,
    pub gaps: Gaps,
}

impl Searcher {
    /// Stops after about so many matching `lines`. If it does, which files it has may differ from one run to the next.
    pub(super) async fn sample<'a>(
        &self,
        selection: &Selection<'a>,
        query: &Query,
        lines: usize,
    ) -> Result<Hits<'a>, Error> {
        // No repository should use the limit up, unless there are so few that all of their lines cost little.
        let shard_limit = (lines * 3 / 5).max(WIDE_LINES / selection.targets.len().max(1));
        self.gather(selection, query, Options { shard_limit, total_limit: lines.max(shard_limit), ..THOROUGH }).await
    }

    /// Gives the same files every time, so that they can be paged through.
    pub(super) async fn thorough<'a>(&self, selection: &Selection<'a>, query: &Query) -> Result<Hits<'a>, Error> {
        let all = self.gather(selection, query, THOROUGH).await?;
        if !all.gaps.limited || all.gaps.timed_out || selection.targets.len() == 1 {
            return Ok(all);
        }
        drop(all);
        // The total limit cuts off whichever shards happen to run last. An equal share for each is repeatable.
        let shard_limit = (THOROUGH_LINES / selection.targets.len()).max(5);
        self.gather(selection, query, Options { shard_limit, total_limit: 20 * THOROUGH_LINES, ..THOROUGH }).await
    }

    /// For a selection of a few known files.
    pub(super) async fn with_context<'a>(
        &self,
        selection: &Selection<'a>,
        query: &Query,
        context_lines: usize,
    ) -> Result<Hits<'a>, Error> {
        self.gather(selection, query, Options { context_lines, ..THOROUGH }).await
    }

    /// For one file, with all of its content.
    pub(super) async fn whole<'a>(&self, selection: &Selection<'a>, query: &Query) -> Result<Hits<'a>, Error> {
        self.gather(selection, query, Options { whole: true, ..THOROUGH }).await
    }

    /// Explains an empty answer if its filters leave no file to search.
    pub(super) async fn advice_on_filters(&self, selection: &Selection<'_>) -> Result<Option<String>, Error> {
        if selection.targets.is_empty() || (selection.paths.selects_all() && selection.language.is_none()) {
            return Ok(None);
        }
        let one = Options { shard_limit: 1, total_limit: 1, ..THOROUGH };
        let has_files = !self.gather(selection, &Query::Const(true), one).await?.hits.is_empty();
        Ok((!has_files).then(|| "No file passes the filters on path and language; list_files shows the tree.".into()))
    }

    /// Over repositories of this volume.
    pub(super) async fn gather_here<'a>(
        &self,
        selection: &Selection<'a>,
        query: &Query,
        options: Options,
    ) -> Result<Hits<'a>, Error> {
        let mut found = if !self.zoekt.is_foreign()
            && let Some(scan) = Scan::of(query)
            && let Some(found) = self.scan(selection, &scan, options).await?
        {
            found
        } else {
            self.ask(selection, query, options).await?
        };
        found.gaps.unreadable |= self.doubts.any(Instant::now(), |build| selection.target_of(build).is_some());
        Ok(found)
    }

    /// Has Zoekt run all of the query.
    pub(super) async fn ask<'a>(
        &self,
        selection: &Selection<'a>,
        query: &Query,
        options: Options,
    ) -> Result<Hits<'a>, Error> {
        let end = Instant::now() + options.time;
        let search = |request: Query| async move {
            // Zero would mean no limit.
            let time = end.saturating_duration_since(Instant::now()).max(Duration::from_millis(1));
            self.zoekt.search(&request, Options { time, ..options }).await
        };
        let mut answers =
            stream::iter(self.sketches.requests(selection, query)?).map(search).buffered(PARALLEL_REQUESTS);
        let (mut found, mut lines) = (Hits::default(), 0);
        while let Some(matches) = answers.try_next().await? {
            if lines > options.total_limit {
                found.gaps.limited = true;
                break;
            }
            found.gaps |= matches.gaps;
            lines += matches.files.iter().map(|file| file.line_count()).sum::<usize>();
            found.hits.extend(matches.files.into_iter().filter_map(|file| selection.admit(file)));
        }
        Ok(found)
    }
}

const THOROUGH: Options =
    Options { shard_limit: THOROUGH_LINES, total_limit: THOROUGH_LINES, context_lines: 0, whole: false, time: TIME };
