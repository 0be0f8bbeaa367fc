//! Reading a paged list to its end: complete, or an error.

use std::collections::{HashMap, HashSet};

use serde::de::DeserializeOwned;

use super::{Call, Caller, concurrently};
use crate::error::{Error, Result};
use crate::http::Answer;

const MAX_PAGES: usize = 20_000;
const MAX_RESTARTS: usize = 3;

pub(crate) struct Page<T> {
    pub items: Vec<T>,
    /// The next page's query string. Taking only that from a host's link keeps every request on the configured URL,
    /// whatever the host believes its own address to be.
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// A page whose successor is named by the `Link` header.
    pub fn linked(answer: &Answer, items: Vec<T>) -> Self {
        Self { items, next: link(answer, "next") }
    }
}

/// The query string of the `Link` header's entry with this relation.
fn link(answer: &Answer, relation: &str) -> Option<String> {
    let links = answer.headers.get_all("link").iter().filter_map(|value| value.to_str().ok());
    links.flat_map(|value| value.split('<')).find_map(|link| {
        let (url, parameters) = link.split_once('>')?;
        let relations = parameters.split(';').find_map(|parameter| parameter.trim().strip_prefix("rel="))?;
        relations.split(['"', ' ', ',']).any(|name| name == relation).then(|| query_of(url))
    })
}

/// A page that is a bare JSON array with a `Link` header.
pub(crate) fn array<T: DeserializeOwned>(answer: &Answer) -> Result<Page<T>> {
    Ok(Page::linked(answer, answer.json()?))
}

pub(crate) fn query_of(url: &str) -> String {
    url.split_once('?').unwrap_or_default().1.to_owned()
}

/// Every item of a list. It ends on the host's signal alone, since pages in the middle may be short or empty.
pub(crate) async fn all<T>(
    caller: &impl Caller,
    first: Call,
    read: impl Fn(&Answer) -> Result<Page<T>>,
) -> Result<Vec<T>> {
    if_present(caller, first, read).await?.map_err(|missing| missing.0)
}

/// The 404 that a list's first page answered.
pub(crate) struct Missing(Error);

/// Like [`all`], for a list whose owner may not exist. A 404 after the first page is a failure like any other.
pub(crate) async fn if_present<T>(
    caller: &impl Caller,
    first: Call,
    read: impl Fn(&Answer) -> Result<Page<T>>,
) -> Result<Result<Vec<T>, Missing>> {
    let path = first.route.split('?').next().unwrap_or_default();
    'restart: for _ in 0..=MAX_RESTARTS {
        let (mut items, mut seen, mut total, mut call) = (Vec::new(), HashSet::new(), None, first.clone());
        let mut ahead = HashMap::new();
        loop {
            let answer = match ahead.remove(&call.route) {
                Some(answer) => answer,
                None => caller.call(call.clone()).await?,
            };
            let missing = seen.is_empty() && answer.status == http::StatusCode::NOT_FOUND;
            let answer = match answer.success() {
                Err(error) if missing => return Ok(Err(Missing(error))),
                answer => answer?,
            };
            // A deletion shifts later pages, and one entry would fall between two of them.
            let earlier_total = std::mem::replace(&mut total, total_of(&answer));
            if total.zip(earlier_total).is_some_and(|(now, earlier)| now < earlier) {
                continue 'restart;
            }
            let page = read(&answer)?;
            items.extend(page.items);
            let Some(next) = page.next else { return Ok(Ok(items)) };
            if seen.is_empty() {
                let routes: Vec<_> = later_pages(&answer).iter().map(|query| format!("{path}?{query}")).collect();
                let calls = routes.iter().map(|route| caller.call(Call { route: route.clone(), ..first.clone() }));
                let answers = concurrently(calls.collect()).await?;
                ahead = routes.into_iter().zip(answers).collect();
            }
            call.route = format!("{path}?{next}");
            if !seen.insert(next) || seen.len() > MAX_PAGES {
                return Err(Error::other(format!("the pages of {path} do not end")));
            }
        }
    }
    Err(Error::other(format!("{path} kept shrinking while it was read")))
}

/// The queries of the pages after a first one, where they can be asked for at once: the host numbers them, names the
/// last, and states a total that would give away a shift between them. Gitea's pages are small and slow.
fn later_pages(first: &Answer) -> Vec<String> {
    let last = link(first, "last").filter(|_| total_of(first).is_some()).unwrap_or_default();
    let count = last.split('&').find_map(|pair| pair.strip_prefix("page=")?.parse().ok()).unwrap_or(0);
    let with_page = |number: usize| {
        let pairs =
            last.split('&').map(|pair| if pair.starts_with("page=") { format!("page={number}") } else { pair.into() });
        pairs.collect::<Vec<_>>().join("&")
    };
    (2..=count.min(MAX_PAGES)).map(with_page).collect()
}

fn total_of(answer: &Answer) -> Option<u64> {
    answer.header("x-total-count").or_else(|| answer.header("x-total"))?.parse().ok()
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;
    use crate::http::answer;

    struct Script {
        answers: Mutex<std::vec::IntoIter<Answer>>,
        routes: Mutex<Vec<String>>,
    }

    impl Caller for Script {
        async fn call(&self, call: Call) -> Result<Answer> {
            self.routes.lock().push(call.route);
            Ok(self.answers.lock().next().unwrap())
        }
    }

    async fn read(answers: Vec<Answer>) -> (Result<Option<Vec<u32>>>, Vec<String>) {
        let script = Script { answers: Mutex::new(answers.into_iter()), routes: Mutex::default() };
        let items = if_present(&script, Call::get("/repos?page=1"), array).await.map(Result::ok);
        (items, script.routes.into_inner())
    }

    fn page(body: &str, total: &str, next: u32) -> Answer {
        let link = format!(r#"<https://x.example/?page=1>; rel="first",<https://x.example/y?page={next}>; rel="next""#);
        answer(200, &[("link", &link), ("x-total-count", total)], body)
    }

    #[tokio::test]
    async fn reads_past_empty_pages_and_stays_on_its_own_route() {
        let (items, routes) = read(vec![page("[1]", "13", 2), page("[]", "13", 3), answer(200, &[], "[2,3]")]).await;
        assert_eq!(items.unwrap().unwrap(), [1, 2, 3]);
        assert_eq!(routes, ["/repos?page=1", "/repos?page=2", "/repos?page=3"]);
    }

    #[tokio::test]
    async fn starts_again_when_a_deletion_shifts_the_pages() {
        let pages = vec![page("[1,2]", "4", 2), page("[4]", "3", 3), page("[2,3]", "3", 2), answer(200, &[], "[4]")];
        assert_eq!(read(pages).await.0.unwrap().unwrap(), [2, 3, 4]);
    }

    #[test]
    fn numbered_pages_are_read_ahead_only_under_a_total() {
        let last = ("link", r#"<https://x.example/?per_page=5&page=3&q=a>; rel="last""#);
        let counted = answer(200, &[last, ("x-total-count", "11")], "");
        assert_eq!(later_pages(&counted), ["per_page=5&page=2&q=a", "per_page=5&page=3&q=a"]);
        assert_eq!(later_pages(&answer(200, &[last], "")), [""; 0]);
    }

    #[tokio::test]
    async fn only_a_first_page_can_be_missing() {
        assert_eq!(read(vec![answer(404, &[], "")]).await.0.unwrap(), None);
        assert!(read(vec![page("[1]", "2", 2), answer(404, &[], "")]).await.0.is_err());
    }

    #[tokio::test]
    async fn pages_that_loop_are_an_error() {
        let error = read(vec![page("[1]", "9", 2), page("[2]", "9", 2)]).await.0.unwrap_err();
        assert_eq!(error.to_string(), "the pages of /repos do not end");
    }
}
