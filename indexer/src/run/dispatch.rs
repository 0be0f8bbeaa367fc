//! Starts whatever can start: listings, pushes, the pass's checks, and publishing.

use std::{fs, mem, sync::atomic::Ordering};

use codeindex_volume::{Claim, Pass, RepoNumber, VolumeError};
use jiff::Timestamp;
use tokio::time::Instant;

use super::{Event, ListingDone, Runner, UpdateDone, budget};
use crate::{
    sweep,
    update::{Cause, Update},
};

/// Repositories that a pass works on at once. Most of their time goes to waiting for the host.
const LEAST_CHECK_SLOTS: usize = 8;
/// Kept free for pushes, however long the pass's work takes.
const PUSH_SLOTS: usize = 4;
/// One death may have been a neighbour's doing, or a kill from outside.
const CRASHES_TO_CONVICT: u32 = 2;

impl Runner {
    pub(super) fn dispatch(&mut self) -> Result<(), VolumeError> {
        if !self.is_stopping() {
            self.start_listings();
            self.start_pushes();
            self.start_checks();
            self.end_pass();
        }
        self.start_layers();
        self.note_working_model();
        self.start_publishing()
    }

    fn start_listings(&mut self) {
        let is_leaving = self.is_leaving();
        for (name, lane) in &mut self.lanes {
            if lane.is_listing || !lane.listing_due && lane.unplaced.is_empty() {
                continue;
            }
            let has_room = lane.has_room(0, Timestamp::now());
            if !lane.listing_due && (!has_room || lane.has_failed) {
                // The next pass lists anyway.
                self.outbox.claims.append(&mut lane.unplaced);
                continue;
            }
            if !lane.listing_due && !is_leaving && Instant::now() < lane.next_listing_at {
                continue;
            }
            let for_pass = mem::take(&mut lane.listing_due);
            let listed_at = self.catalog.sources.get(name).and_then(|state| state.listed_at);
            if !has_room && budget::may_put_off_listing(listed_at, Timestamp::now()) {
                tracing::warn!(source = name, "the request budget is used up; listing next time");
                self.oldest_left_out = self.oldest_left_out.into_iter().chain(listed_at).min();
                continue;
            }
            lane.is_listing = true;
            let (source, claims, workshop) =
                (lane.source.clone(), mem::take(&mut lane.unplaced), self.workshop.clone());
            let known = self.catalog.repos.values().filter(|repo| repo.source == *name && repo.hidden.is_none());
            let known = known.cloned().collect();
            self.tasks.spawn(async move {
                let began_at = Timestamp::now();
                let result = workshop.cancel.run_until_cancelled(source.list(known, &workshop)).await;
                Event::Listed(ListingDone { source: source.spec.name.clone(), for_pass, began_at, claims, result })
            });
        }
    }

    fn start_pushes(&mut self) {
        while self.running.len() - self.running_checks < PUSH_SLOTS {
            let next = self.pushes.iter().position(|push| self.may_start(push.number));
            let Some(push) = next.and_then(|position| self.pushes.remove(position)) else { return };
            let change_hint = self.catalog.repos[&push.number].change_hint.clone();
            self.start_update(push.source, push.number, push.cause, change_hint, push.claims);
        }
    }

    /// A repository that has crashed runs works alone, with all else published, so that it can only hurt itself.
    fn may_start(&self, number: RepoNumber) -> bool {
        let is_convicted = self.catalog.repos[&number].crashes >= CRASHES_TO_CONVICT;
        !self.running.contains(&number) && (!is_convicted || self.tasks.is_empty() && !self.outbox.is_dirty)
    }

    /// Each free slot goes to the source that has the fewest, so that a slow host cannot hold them all.
    fn start_checks(&mut self) {
        self.leave_out_what_cannot_run();
        let only_suspects_left = self.only_left(1);
        while self.running_checks < LEAST_CHECK_SLOTS.max(2 * self.workshop.builder.workers()) {
            let now = Timestamp::now();
            let mut ready = Vec::new();
            for (name, lane) in &mut self.lanes {
                // Until a credential has worked once, it is tried once at a time.
                let is_open = lane.is_listing_published && (lane.is_proven || lane.running == 0);
                if let Some(check) = lane.checks.front().filter(|_| is_open).map(|check| check.number)
                    && lane.has_room(lane.running, now)
                {
                    ready.push((lane.running, name.clone(), check));
                }
            }
            let is_its_turn = |number: &RepoNumber| {
                let is_suspect = self.catalog.repos[number].crashes > 0;
                self.may_start(*number) && (!is_suspect || only_suspects_left && self.running_checks == 0)
            };
            let Some((_, source, _)) = ready.into_iter().filter(|(_, _, number)| is_its_turn(number)).min() else {
                return;
            };
            let Some(check) = self.lane(&source).checks.pop_front() else { return };
            self.start_update(source, check.number, Cause::Pass, check.change_hint, Vec::new());
        }
    }

    /// Whether all that the pass has left to start has crashed at least this many runs.
    fn only_left(&self, crashes: u32) -> bool {
        self.lanes.values().all(|lane| {
            let next = lane.checks.front().map(|check| &self.catalog.repos[&check.number]);
            !lane.listing_due && !lane.is_listing && next.is_none_or(|repo| repo.crashes >= crashes)
        })
    }

    fn leave_out_what_cannot_run(&mut self) {
        let now = Timestamp::now();
        for (name, lane) in &mut self.lanes {
            // What a push is updating right now needs no other check, and must not hold up those behind it.
            let mut dropped = 0;
            while lane.checks.pop_front_if(|check| self.running.contains(&check.number)).is_some() {
                dropped += 1;
            }
            if !lane.checks.is_empty() && lane.running == 0 && !lane.has_room(0, now) && !lane.has_failed {
                tracing::warn!(source = name, left_out = lane.checks.len(), "the request budget is used up");
                let checked =
                    lane.checks.iter().map(|check| self.catalog.repos[&check.number].checked_at.unwrap_or(now));
                self.oldest_left_out = checked.chain(self.oldest_left_out).min();
                dropped += mem::take(&mut lane.checks).len();
            }
            if lane.has_failed {
                dropped += mem::take(&mut lane.checks).len();
            }
            if let Some(progress) = &mut self.pass {
                progress.done += dropped as u32;
            }
        }
    }

    fn start_update(
        &mut self,
        source: String,
        number: RepoNumber,
        cause: Cause,
        change_hint: Option<String>,
        claims: Vec<Claim>,
    ) {
        self.running.insert(number);
        self.running_checks += usize::from(cause == Cause::Pass);
        // If this fails, so will the update, with the same cause.
        let _ = fs::File::create(sweep::work_marker(&self.request.volume, number));
        let (workshop, repo) = (self.workshop.clone(), self.catalog.repos[&number].clone());
        let lane = self.lane(&source);
        lane.running += usize::from(cause == Cause::Pass);
        let update =
            Update { workshop, source: lane.source.clone(), repo, cause, git_requests: lane.git_requests.clone() };
        self.tasks.spawn(async move {
            let result = update.run().await;
            Event::Updated(Box::new(UpdateDone { source, number, cause, change_hint, claims, result }))
        });
    }

    /// Records the pass before trying the repositories that crash runs: they must not keep the index from being ready.
    fn end_pass(&mut self) {
        if self.pass.is_none() || self.running_checks > 0 || !self.only_left(CRASHES_TO_CONVICT) {
            return;
        }
        if !self.is_pass_recorded {
            let now = Timestamp::now();
            self.catalog.pass = Some(Pass {
                fingerprint: self.request.manifest.index.spec.sync_fingerprint(),
                held: self.request.manifest.cell.topology.held.clone(),
                finished_at: now,
                lag_seconds: self.oldest_left_out.map(|oldest| now.duration_since(oldest).as_secs().max(0) as u64),
            });
            self.catalog.passes.record(self.began.elapsed());
            if self.catalog.sources.values().all(|source| source.error.is_none()) {
                self.catalog.passes.complete_at = Some(now);
            }
            self.is_pass_recorded = true;
            self.outbox.is_dirty = true;
        }
        if self.lanes.values().all(|lane| lane.checks.is_empty()) {
            self.pass = None;
            self.plan_leaving();
            self.plan_layers();
        }
    }

    fn start_publishing(&mut self) -> Result<(), VolumeError> {
        if self.outbox.is_publishing {
            return Ok(());
        }
        if !self.outbox.is_dirty {
            return mem::take(&mut self.outbox.claims).into_iter().try_for_each(Claim::finish);
        }
        let is_at_work = !self.tasks.is_empty() || self.layers.is_busy();
        if self.outbox.claims.is_empty() && is_at_work && Instant::now() < self.outbox.next_at {
            return Ok(());
        }
        let now = Timestamp::now();
        if self.outbox.no_room.is_none() {
            sweep::remove_retired(&self.request.volume, &mut self.catalog, now)?;
        }
        for (name, lane) in &mut self.lanes {
            lane.record_usage(self.catalog.sources.entry(name.clone()).or_default(), now);
        }
        self.catalog.next_number = self.workshop.next_number.load(Ordering::Relaxed);
        self.catalog.serial += 1;
        self.outbox.is_dirty = false;
        self.outbox.is_publishing = true;
        self.layers.publishing_began();

        let (catalog, volume, lock) = (self.catalog.clone(), self.request.volume.clone(), self.lock.clone());
        let (claims, progress) = (mem::take(&mut self.outbox.claims), self.pass);
        let listed =
            self.lanes.iter().filter(|(_, lane)| !lane.checks.is_empty()).map(|(name, _)| name.clone()).collect();
        self.tasks.spawn_blocking(move || {
            let start = Instant::now();
            let result = catalog.publish(&volume, &lock).and_then(|()| {
                claims.into_iter().try_for_each(Claim::finish)?;
                progress
                    .map_or_else(|| sweep::remove(&volume.progress_path()), |progress| progress.save(&volume, &lock))
            });
            Event::Published { took: start.elapsed(), listed, result }
        });
        Ok(())
    }
}
