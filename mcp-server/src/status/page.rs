//! The status as one HTML page with no scripts, which loads nothing else. `html!` escapes all that is put into it.

use maud::{DOCTYPE, Html, html};
use serde::{Deserialize, Serialize};

use super::{
    JSON_PATH, Order, Query, RepoState, RepoStatus, Status,
    words::{NOTHING, ago, bytes},
};

const STYLE: &str = include_str!("page.css");
const ROWS_PER_PAGE: usize = 200;
const RELOAD_SECONDS: u32 = 3;
/// In the order of [`RepoStatus::figures`].
const FIGURES: [(&str, Order); 5] = [
    ("Checked", Order::Checked),
    ("Indexed", Order::Indexed),
    ("Files", Order::Files),
    ("Size", Order::Size),
    ("Skipped", Order::Skipped),
];

/// What the address holds beside a [`Query`].
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// How many rows come before this page.
    #[serde(skip_serializing_if = "is_default")]
    from: usize,
    /// Reload every few seconds.
    #[serde(skip_serializing_if = "is_default")]
    live: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

struct Page<'a> {
    status: &'a Status,
    query: &'a Query,
    options: Options,
}

pub fn render(status: &Status, query: &Query, options: Options) -> String {
    let page = Page { status, query, options };
    let markup = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                @if options.live { meta http-equiv="refresh" content=(RELOAD_SECONDS); }
                title { (status.title()) " · codeindex" }
                link rel="icon" href="data:,";
                style { (Html::from_already_escaped_const(STYLE)) }
            }
            body {
                (page.header())
                main {
                    (page.cards())
                    (page.notices())
                    section.panel {
                        @if query.repo.is_some() { nav.tools { a href=(page.to(&Query::default())) { "← All repositories" } } }
                        @else { (page.filters()) }
                        (page.repos())
                    }
                    @for repo in status.repos.iter().filter(|repo| !repo.skipped_files.is_empty()) { (page.skipped(repo)) }
                }
            }
        }
    };
    markup.into_string()
}

fn address(path: &str, query: &Query, options: Options) -> String {
    #[derive(Serialize)]
    struct Parameters<'a> {
        #[serde(flatten)]
        query: &'a Query,
        #[serde(flatten)]
        options: Options,
    }
    format!("{path}?{}", serde_urlencoded::to_string(Parameters { query, options }).expect("every value is plain"))
}

impl Page<'_> {
    /// The first page of another query.
    fn to(&self, query: &Query) -> String {
        address("", query, Options { from: 0, ..self.options })
    }

    fn header(&self) -> Html {
        let Self { status, query, options } = *self;
        html! {
            header {
                h1 { span.product { "codeindex" } (status.title()) }
                span class={ "badge " @if status.ready { "searchable" } @else { "pending" } } { (status.readiness()) }
                nav {
                    a href=(address("", query, Options { live: !options.live, ..options })) {
                        @if options.live { "Stop reloading" } @else { "Keep reloading" }
                    }
                    a href=(address(JSON_PATH, query, Options::default())) { "JSON" }
                }
            }
        }
    }

    fn cards(&self) -> Html {
        let status = self.status;
        let count = |state| status.counts.get(&state).copied().unwrap_or_default();
        html! {
            section.cards {
                div {
                    h2 { "Repositories served" }
                    strong { (count(RepoState::Searchable) + count(RepoState::Stale)) }
                    p { "of " (status.counts.values().sum::<usize>()) @if status.cells.is_empty() { " on the volume" } @else { " in all partitions" } }
                }
                div {
                    h2 { "Sync" }
                    strong { (status.activity()) }
                    @if let Some(it) = status.progress { progress value=(it.done) max=(it.total.max(1)) {} }
                    p { "last complete: " (ago(status.last_complete_sync_at)) }
                }
                div {
                    h2 { "Indexes" }
                    strong { (bytes(status.index_bytes)) }
                    p { (status.room().as_deref().unwrap_or(NOTHING)) }
                }
            }
        }
    }

    fn notices(&self) -> Html {
        html! {
            ul.panel.notices {
                @for problem in &self.status.problems { li { span.badge.failed { "problem" } span { (problem) } } }
                @for warning in &self.status.warnings { li { span.badge.stale { "warning" } span { (warning) } } }
                @for cell in &self.status.cells {
                    li { span.badge.pending[!cell.is_whole] { "cell" } span { b { (cell.place) } " " span.quiet { (cell.summary) } } }
                }
                @for source in &self.status.sources {
                    li {
                        span.badge.failed[source.error.is_some()] { "source" }
                        span {
                            b { (source.name) } " " span.quiet { (source.summary()) }
                            @if let Some(error) = &source.error { p.error { (error) } }
                        }
                    }
                }
            }
        }
    }

    fn filters(&self) -> Html {
        let Self { status, query, options } = *self;
        let in_use = status.counts.iter().filter(|(state, count)| **count > 0 || query.state == Some(**state));
        let all = ("all", None, status.counts.values().sum());
        let tabs = [all].into_iter().chain(in_use.map(|(state, count)| (state.name(), Some(*state), *count)));
        let others = address("", &Query { filter: None, ..query.clone() }, Options { from: 0, ..options });
        html! {
            nav.tools {
                @for (label, state, count) in tabs {
                    a.tab href=(self.to(&Query { state, ..query.clone() })) aria-current=[(state == query.state).then_some("true")] {
                        (label) " " span.quiet { (count) }
                    }
                }
                form role="search" {
                    @for (name, value) in url::form_urlencoded::parse(&others.as_bytes()[1..]) {
                        input type="hidden" name=(name) value=(value);
                    }
                    input type="search" name="filter" value=[&query.filter] placeholder="Filter by name or error" aria-label="Filter";
                }
            }
        }
    }

    fn repos(&self) -> Html {
        let repos = &self.status.repos;
        // On one repository's page, the pages are those of its files.
        let is_list = self.query.repo.is_none();
        let from = if is_list { self.options.from } else { 0 };
        html! {
            table #repos {
                thead { tr {
                    (self.heading("Repository", Order::Name))
                    (self.heading("State", Order::State))
                    @for (label, order) in FIGURES { (self.heading(label, order)) }
                } }
                tbody { @for repo in repos.iter().skip(from).take(ROWS_PER_PAGE) { (self.row(repo)) } }
            }
            @if repos.is_empty() { p.none { "No repository matches." } }
            @if is_list { (self.pager(repos.len())) }
        }
    }

    fn heading(&self, label: &str, sort: Order) -> Html {
        html! {
            th scope="col" aria-sort=[(sort == self.query.sort).then_some("other")] {
                a href=(self.to(&Query { sort, ..self.query.clone() })) { (label) }
            }
        }
    }

    fn row(&self, repo: &RepoStatus) -> Html {
        html! {
            tr {
                td {
                    a.name href=(self.to(&Query { repo: Some(repo.name.clone()), ..Query::default() })) { (repo.name) }
                    @if let Some(error) = &repo.error { p.error.quiet[repo.state == RepoState::Hidden] { (error) } }
                }
                td { span class={ "badge " (repo.state.name()) } { (repo.state.name()) } }
                @for figure in repo.figures() { td { (figure) } }
            }
        }
    }

    fn skipped(&self, repo: &RepoStatus) -> Html {
        html! {
            section.panel {
                table #skipped {
                    thead { tr { th scope="col" { "Indexed by name only" } th scope="col" { "Because it is" } } }
                    tbody {
                        @for (path, why) in repo.skipped_files.iter().skip(self.options.from).take(ROWS_PER_PAGE) {
                            tr { td.name { (path) } td { (why) } }
                        }
                    }
                }
                (self.pager(repo.skipped_files.len()))
            }
        }
    }

    fn pager(&self, rows: usize) -> Html {
        let from = self.options.from.min(rows);
        let (to, at) =
            (rows.min(from + ROWS_PER_PAGE), |from| address("", self.query, Options { from, ..self.options }));
        html! {
            @if from > 0 || to < rows {
                nav.pager {
                    @if from > 0 { a rel="prev" href=(at(from.saturating_sub(ROWS_PER_PAGE))) { "← Previous" } }
                    span.quiet { (to.min(from + 1)) "–" (to) " of " (rows) }
                    @if to < rows { a rel="next" href=(at(to)) { "Next →" } }
                }
            }
        }
    }
}
