//! Searches with a [`Scan`]: Zoekt names the files that may match, and their texts are read from the shards.

use std::{
    collections::HashMap,
    io,
    path::PathBuf,
    time::{Duration, Instant},
};

use codeindex_volume::{BuildId, mirror::Deadline};
use codeindex_zoekt::{FileMatch, Gaps, MAX_RESULT_BYTES, Options, Scan};

use super::{
    Searcher,
    documents::{Documents, shards_of},
    gather::Hits,
    selection::Selection,
};
use crate::Error;

/// With more files than this to read, and few of them matching, the search is left to Zoekt.
const MAX_CANDIDATES: usize = 50_000;
/// How many times longer each list of candidates is than the one before.
const GROWTH: usize = 5;

impl Searcher {
    /// `None` if Zoekt has to run the whole query after all.
    pub(super) async fn scan<'a>(
        &self,
        selection: &Selection<'a>,
        scan: &Scan,
        options: Options,
    ) -> Result<Option<Hits<'a>>, Error> {
        let end = Instant::now() + options.time;
        let left = || end.saturating_duration_since(Instant::now());
        // A candidate counts as one line. If most of them match, as many as there may be lines are enough.
        let longer = |most: &usize| (*most < MAX_CANDIDATES).then(|| (most * GROWTH).min(MAX_CANDIDATES));
        for most in std::iter::successors(Some(options.total_limit.clamp(1, MAX_CANDIDATES)), longer) {
            let listing = Options {
                shard_limit: most,
                total_limit: most,
                context_lines: 0,
                time: left().max(Duration::from_millis(1)),
                ..options
            };
            let candidates = self.ask(selection, &scan.candidates, listing).await?;
            let are_all = !candidates.gaps.limited || candidates.gaps.timed_out;
            if !are_all && most == MAX_CANDIDATES {
                break;
            }
            let _turn = self.zoekt.turn_to_scan().await;
            let Some((found, is_full)) = confirmed(selection, candidates, scan, options, left()).await? else { break };
            // A sample need not be full to be good, and here each of its lines takes many files to find.
            let lines: usize = found.hits.iter().map(|hit| hit.line_count()).sum();
            if are_all || is_full || lines * GROWTH > options.total_limit {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}

/// Also says whether the total limit was reached. `None` if a shard cannot be read.
async fn confirmed<'a>(
    selection: &Selection<'a>,
    Hits { hits, gaps }: Hits<'a>,
    scan: &Scan,
    options: Options,
    time: Duration,
) -> Result<Option<(Hits<'a>, bool)>, Error> {
    let mut shards = HashMap::new();
    for hit in &hits {
        let build = hit.matched.repo_id;
        shards.entry(build).or_insert_with(|| shards_of(hit.file.repo, BuildId(build)));
    }
    let mut files: Vec<_> = hits.into_iter().map(|hit| hit.matched).collect();
    // Equal matches score by their place in the shard, where tests come last.
    files.sort_by(|a, b| a.repo_id.cmp(&b.repo_id).then(b.score.total_cmp(&a.score)).then(a.path.cmp(&b.path)));
    let (scan, deadline) = (scan.clone(), Deadline::after(time));
    let _cancel = deadline.cancel_on_drop();
    let read = tokio::task::spawn_blocking(move || read(files, &shards, &scan, options, &deadline));
    let Ok(Read { files, gaps: more, is_full }) = read.await.map_err(|_| Error::Cancelled)? else { return Ok(None) };
    let mut found = Hits { hits: files.into_iter().filter_map(|file| selection.admit(file)).collect(), gaps };
    found.gaps |= more;
    Ok(Some((found, is_full)))
}

#[derive(Default)]
struct Read {
    files: Vec<FileMatch>,
    gaps: Gaps,
    is_full: bool,
}

fn read(
    candidates: Vec<FileMatch>,
    shards: &HashMap<u32, Vec<PathBuf>>,
    scan: &Scan,
    options: Options,
    deadline: &Deadline,
) -> io::Result<Read> {
    let (mut documents, mut content, mut read) = (Documents::default(), Vec::new(), Read::default());
    let (mut lines, mut bytes, mut lines_by_build) = (0, 0, HashMap::new());
    let is_late = || deadline.check().is_err();
    for mut file in candidates {
        let shards = &shards[&file.repo_id];
        let in_build = lines_by_build.entry(file.repo_id).or_insert(0);
        read.is_full = lines > options.total_limit || bytes > MAX_RESULT_BYTES;
        read.gaps.timed_out = is_late();
        if read.is_full || read.gaps.timed_out {
            read.gaps.limited = true;
            break;
        }
        if *in_build >= options.shard_limit * shards.len().max(1) {
            read.gaps.limited = true;
            continue;
        }
        let document = documents.find(shards, &file.path, &file.checksum)?;
        match scan.confirm(&mut file, document, options.context_lines, &mut content, &is_late) {
            Ok(true) => {
                (lines, bytes, *in_build) =
                    (lines + file.line_count(), bytes + file.size(), *in_build + file.line_count());
                read.files.push(file);
            }
            Ok(false) => {}
            Err(error) if error.kind() == io::ErrorKind::TimedOut => {
                read.gaps |= Gaps { limited: true, timed_out: true, unreadable: false };
                break;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(read)
}
