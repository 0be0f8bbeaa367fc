//! Folds finished work into the catalog.

use std::{mem, sync::Arc, time::Duration};

use codeindex_crds::Problem;
use codeindex_volume::{HiddenBecause, Hint, Index, Repo, Retired, VolumeError};
use jiff::Timestamp;
use tokio::time::Instant;

use super::{Event, ListingDone, Runner, UpdateDone, hints::Push, lane::Blame};
use crate::{
    listing::{self, Listing},
    mirror::{MirrorError, remove_leftovers},
    sweep,
    update::{Cause, UpdateError, Updated},
};

const LEAST_PUBLISHING_PAUSE: Duration = Duration::from_millis(200);
const LEAST_LISTING_PAUSE: Duration = Duration::from_secs(1);
/// Publishing and hinted listings each take at most a tenth of the time.
const PAUSE_FACTOR: u32 = 10;

impl Runner {
    pub(super) fn record(&mut self, event: Event) -> Result<(), VolumeError> {
        match event {
            Event::Listed(done) => self.record_listing(done)?,
            Event::Updated(done) => self.record_update(*done)?,
            Event::Published { took, listed, result } => {
                listed.iter().for_each(|source| self.lane(source).is_listing_published = true);
                self.outbox.is_publishing = false;
                self.outbox.next_at = Instant::now() + (took * PAUSE_FACTOR).max(LEAST_PUBLISHING_PAUSE);
                self.outbox.no_room = None;
                match result {
                    Ok(()) => self.queue_published_layers(),
                    // A listing may yet bring a revocation, for which there is a reserve.
                    Err(error) if error.is_lack_of_room() => self.outbox.no_room = Some(error),
                    Err(error) => return Err(error),
                }
            }
        }
        if let Some(progress) = self.pass {
            self.request.progress.send_replace(progress);
        }
        Ok(())
    }

    fn record_listing(&mut self, done: ListingDone) -> Result<(), VolumeError> {
        let ListingDone { source: name, for_pass, began_at, claims, result } = done;
        let lane = self.lane(&name);
        let source = lane.source.clone();
        lane.is_listing = false;
        lane.next_listing_at = Instant::now()
            + (Timestamp::now().duration_since(began_at).unsigned_abs() * PAUSE_FACTOR).max(LEAST_LISTING_PAUSE);
        let repos = match result {
            None => return Ok(()),
            Some(Ok(repos)) => repos,
            Some(Err(error)) => {
                self.fail_source(&name, &error.to_string());
                self.outbox.claims.extend(claims);
                return Ok(());
            }
        };
        let (listed, confirms) = (repos.len(), source.listing_confirms());
        let listing = Listing {
            source: &name,
            origin: &source.origin,
            selection: &source.selection,
            cell: &source.cell,
            confirms,
            began_at,
            repos,
        };
        let selected = listing::apply(&mut self.catalog, listing, || self.workshop.take_number());
        tracing::info!(source = name, listed, selected = selected.len(), "listed");
        (self.outbox.is_dirty, self.outbox.next_at) = (true, Instant::now());
        self.lane(&name).is_proven |= confirms;

        if let Some(progress) = self.pass.as_mut().filter(|_| for_pass) {
            progress.total += selected.len() as u32;
            self.lanes.entry(name.clone()).and_modify(|lane| lane.plan_checks(selected, &self.catalog));
        } else {
            // Through the inbox, they outlive this run.
            for repo in selected.iter().filter(|selected| selected.appeared).map(|s| &self.catalog.repos[&s.number]) {
                let (host_id, path) = (repo.host_id.clone(), Some(repo.path.clone()));
                self.request.volume.inbox().put(&Hint::Push { source: name.clone(), host_id, path })?;
            }
        }
        claims.into_iter().try_for_each(|claim| self.place(claim, true))?;
        mem::take(&mut self.lane(&name).unplaced).into_iter().try_for_each(|claim| self.place(claim, false))?;
        self.take_hints()
    }

    fn fail_source(&mut self, name: &str, error: &str) {
        self.outbox.is_dirty = true;
        if !mem::replace(&mut self.lane(name).has_failed, true) {
            tracing::error!(source = name, error, "the source failed");
            self.catalog.sources.entry(name.to_owned()).or_default().error = Some(error.to_owned());
            self.outcome.failures.push(Problem::new(name, error));
        }
    }

    fn record_update(&mut self, done: UpdateDone) -> Result<(), VolumeError> {
        let UpdateDone { source, number, cause, change_hint, claims, result } = done;
        self.running.remove(&number);
        sweep::remove(&sweep::work_marker(&self.request.volume, number))?;
        if cause == Cause::Pass {
            self.running_checks -= 1;
            self.lane(&source).running -= 1;
        } else {
            self.linger_until = Instant::now() + self.request.linger;
        }
        if matches!(result, Err(UpdateError::Stopped)) {
            remove_leftovers(&self.request.volume.mirror(number));
            self.pushes.extend((cause != Cause::Pass).then_some(Push { source, number, cause, claims }));
            return Ok(());
        }
        if let Some(progress) = self.pass.as_mut().filter(|_| cause == Cause::Pass) {
            progress.done += 1;
        }
        self.outcome.checked += 1;
        self.outbox.is_dirty = true;
        self.outbox.claims.extend(claims);

        let blame = self.lane(&source).judge(result.as_ref().err().map(UpdateError::kind));
        let Some(repo) = self.catalog.repos.get_mut(&number).map(Arc::make_mut) else { return Ok(()) };
        repo.crashes = 0;
        match result {
            Ok(updated) => {
                if updated.index != repo.index {
                    self.outcome.built += 1;
                    let files = updated.index.as_ref().map_or(0, |index| index.stats.files);
                    tracing::info!(repo = repo.name(), files, ?cause, "indexed");
                    if cause != Cause::Pass || repo.layer.is_some() {
                        self.layers.index_changed(number);
                    }
                }
                repo.change_hint = change_hint;
                self.catalog.retired.extend(accept(repo, updated));
            }
            Err(error @ UpdateError::Mirror(MirrorError::TooLarge(bytes))) => {
                tracing::warn!(repo = repo.name(), "left out: {error}");
                listing::leave_out_as_too_large(&mut self.catalog, number, bytes, Timestamp::now());
            }
            Err(error) => {
                tracing::error!(repo = repo.name(), %error, "the repository failed");
                let newly_denied = blame == Blame::Access && repo.hidden.is_none();
                if newly_denied {
                    listing::hide(repo, HiddenBecause::Denied, Timestamp::now());
                }
                repo.error = Some(error.to_string());
                if blame == Blame::Source {
                    self.fail_source(&source, &error.to_string());
                } else {
                    self.outcome.failures.push(Problem::new(repo.name(), error));
                }
                if newly_denied && cause != Cause::Pass {
                    // Most likely it was renamed.
                    self.request.volume.inbox().put(&Hint::Listing { source })?;
                }
            }
        }
        Ok(())
    }
}

/// Gives the builds that the repository no longer uses.
fn accept(repo: &mut Repo, updated: Updated) -> Vec<Retired> {
    let Updated { checked_at, fetched, index, refs_left_out, omissions } = updated;
    let old = mem::replace(&mut repo.index, index);
    repo.hidden.take_if(|hidden| hidden.because.awaits_fetch());
    repo.confirmed_at = repo.confirmed_at.max(Some(checked_at));
    repo.checked_at = Some(checked_at);
    repo.fetched = Some(fetched);
    repo.refs_left_out = refs_left_out;
    repo.omissions = omissions;
    repo.rebuild = false;
    repo.error = None;

    let kept: Vec<_> = repo.index.iter().flat_map(Index::builds).map(|build| build.id).collect();
    let unused = old.iter().flat_map(Index::builds).filter(|build| !kept.contains(&build.id));
    unused.map(|build| Retired { build: build.id, at: Timestamp::now() }).collect()
}
