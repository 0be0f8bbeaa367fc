//! A search that keeps Zoekt busy for as long as it may, though no one file takes long.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use crate::local::Site;

/// After this the server gives a search up.
pub const TIME_LIMIT: Duration = Duration::from_secs(10);
/// The token of a caller other than [`TOKEN`](crate::local::TOKEN)'s.
pub const NEIGHBOUR: &str = "the-token-of-a-neighbour";

/// Has `git/one` and `git/two` for [`search`], and `git/plain` with the word `needle`.
pub fn site() -> Result<Site> {
    let mut site = Site::new()?;
    site.spec["semantic"] = json!({"enabled": false});
    site.token("neighbour", NEIGHBOUR, &["**"]);
    site.repo("plain")?.commit(&[("file", "needle\n")])?;
    for name in ["one", "two"] {
        let (repo, text) = (site.repo(name)?, "some words\n".repeat(400));
        (0..1500).try_for_each(|number| repo.write(number.to_string(), &text))?;
        repo.commit_all("Fill")?;
    }
    Ok(site)
}

/// The arguments of `search_code`. It has no text that the index could look up, and keeps 2,000 matches going at once.
pub fn search() -> Value {
    json!({"query": r"content:(?s).{999}\D{999}[!#]"})
}
