//! Turns the inbox's entries into work.

use codeindex_volume::{Catalog, Claim, Hint, RepoNumber, VolumeError};

use super::Runner;
use crate::update::Cause;

/// A repository that waits to be updated ahead of the pass.
pub struct Push {
    pub source: String,
    pub number: RepoNumber,
    pub cause: Cause,
    pub claims: Vec<Claim>,
}

#[derive(Debug, PartialEq)]
enum Route {
    Update(RepoNumber, Cause),
    /// The catalog does not know the repository as the hint describes it.
    List,
    Drop,
}

/// `is_listed` says that the source has been listed since the hint came, so the catalog knows better than the hint.
fn route(catalog: &Catalog, hint: &Hint, is_listed: bool) -> Route {
    let otherwise = if is_listed { Route::Drop } else { Route::List };
    let Hint::Push { source, host_id, path } = hint else { return otherwise };
    let is_at = |known: &String| is_listed || path.as_ref().is_none_or(|path| path.eq_ignore_ascii_case(known));
    let known = catalog.repos.values().find(|repo| {
        (&repo.host_id, &repo.source) == (host_id, source)
            && repo.hidden.is_none_or(|hidden| hidden.because.awaits_fetch())
    });
    let left_out = catalog.sources.get(source).and_then(|state| state.left_out.get(host_id));
    match (known, left_out) {
        (Some(repo), _) if is_at(&repo.path) => {
            Route::Update(repo.number, if path.is_some() { Cause::Push } else { Cause::Refresh })
        }
        (None, Some(repo)) if is_at(&repo.path) => Route::Drop,
        _ => otherwise,
    }
}

impl Runner {
    pub(super) fn take_hints(&mut self) -> Result<(), VolumeError> {
        self.lock.ensure_held(&self.request.volume)?;
        self.is_giving_way |= self.pass.is_none() && self.request.volume.inbox().is_repair_asked_for();
        if self.is_leaving() {
            return Ok(());
        }
        self.request.volume.inbox().claim()?.into_iter().try_for_each(|claim| self.place(claim, false))
    }

    pub(super) fn place(&mut self, claim: Claim, is_listed: bool) -> Result<(), VolumeError> {
        let source = claim.hint.source().to_owned();
        let Some(lane) = self.lanes.get_mut(&source) else { return claim.finish() };
        if matches!(&claim.hint, Hint::Push { host_id, .. } if !lane.source.holds(host_id)) {
            return claim.finish();
        }
        match route(&self.catalog, &claim.hint, is_listed) {
            Route::Update(number, cause) => match self.pushes.iter_mut().find(|push| push.number == number) {
                Some(push) => push.claims.push(claim),
                None => self.pushes.push_back(Push { source, number, cause, claims: vec![claim] }),
            },
            Route::List => lane.unplaced.push(claim),
            Route::Drop => self.outbox.claims.push(claim),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use codeindex_volume::{LeftOutRepo, Repo};

    use super::*;

    #[test]
    fn only_what_the_catalog_cannot_place_costs_a_listing() {
        let mut catalog = Catalog::default();
        let number = RepoNumber(1);
        let repo = Repo { number, source: "git".into(), host_id: "7".into(), path: "a/b".into(), ..Repo::default() };
        catalog.repos.insert(number, Arc::new(repo));
        let sandbox = LeftOutRepo { path: "a/sandbox".into(), reason: String::new(), measured_size: None };
        catalog.sources.entry("git".into()).or_default().left_out = Arc::new([("8".to_owned(), sandbox)].into());

        for (id, path, is_listed, expected) in [
            ("7", Some("a/b"), false, Route::Update(number, Cause::Push)),
            ("7", None, false, Route::Update(number, Cause::Refresh)),
            ("7", Some("a/renamed"), false, Route::List),
            ("7", Some("a/renamed"), true, Route::Update(number, Cause::Push)),
            ("8", Some("a/sandbox"), false, Route::Drop),
            ("8", Some("a/promoted"), false, Route::List),
            ("9", Some("a/new"), false, Route::List),
            ("9", Some("a/new"), true, Route::Drop),
        ] {
            let hint = Hint::Push { source: "git".into(), host_id: id.into(), path: path.map(Into::into) };
            assert_eq!(route(&catalog, &hint, is_listed), expected, "{hint:?} {is_listed}");
        }
    }
}
