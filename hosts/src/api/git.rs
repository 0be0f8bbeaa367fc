//! A Git server without an API: the spec is the listing.

use async_trait::async_trait;
use codeindex_crds::{GitHost, Source};

use super::{Api, Client};
use crate::error::{Error, Result};
use crate::host::Listed;
use crate::path;
use crate::permissions::{Mirrored, Readable, Who};

pub(super) struct Git(pub Client);

#[async_trait]
impl Api for Git {
    fn client(&self) -> &Client {
        &self.0
    }

    async fn list(&self, source: &Source) -> Result<Vec<Listed>> {
        self.check_secret()?;
        let paths = source.git.iter().flat_map(|git| &git.repos).map(|entry| GitHost::path_of(entry));
        let listed = |path: &str| Listed { id: path.to_owned(), path: path.to_owned(), ..Listed::default() };
        paths.map(|path| path::check(path).map(|()| listed(path))).collect()
    }

    async fn find(&self, path: &str) -> Result<(String, String)> {
        self.0.site.git_url(path).map(|_| (path.to_owned(), path.to_owned()))
    }

    async fn readable(&self, _: Who<'_>, _: &[Mirrored]) -> Result<Readable> {
        Err(Error::other("a git source has no API to ask for permissions"))
    }
}
