//! Takes the volume for a run, in whatever state it is: new, emptied, damaged or an old copy.

use std::{collections::BTreeSet, sync::Arc};

use codeindex_volume::{BuildId, Catalog, Repair, Retired, Volume, VolumeError, WriteLock, entries};
use jiff::Timestamp;

pub struct Opened {
    pub lock: Arc<WriteLock>,
    pub catalog: Catalog,
    pub repair: Option<Repair>,
    /// Handling pushes would leave the volume as it is until the next pass is due.
    pub needs_pass: bool,
}

pub fn open(volume: &Volume) -> Result<Opened, VolumeError> {
    volume.lay_out()?;
    let lock = Arc::new(volume.lock()?);
    let found = match Catalog::load(volume) {
        Err(error @ VolumeError::Damaged { .. }) => {
            tracing::error!(%error, "starting afresh");
            None
        }
        loaded => loaded?,
    };
    let mut catalog = found.map_or_else(|| afresh(volume), Ok)?;
    let (distrusted_before, repair) = (catalog.distrusted_before, volume.inbox().take_repair());
    catalog.notice_copying(volume);
    repair.iter().filter_map(|repair| repair.distrust_before).for_each(|time| catalog.distrust_before(time));
    if catalog.distrusted_before != distrusted_before {
        tracing::warn!("the volume was lost or is an old copy; each repository is hidden until its host confirms it");
    }
    Ok(Opened { needs_pass: catalog.pass.is_none() || repair.is_some(), lock, catalog, repair })
}

/// A server goes on with the last catalog that it could read, so the builds on the volume stay until it has switched.
fn afresh(volume: &Volume) -> Result<Catalog, VolumeError> {
    let builds: BTreeSet<_> = entries(&volume.shards())?.iter().filter_map(|file| BuildId::of_file(file)).collect();
    let mut catalog = Catalog::afresh();
    catalog.retired = builds.into_iter().map(|build| Retired { build, at: Timestamp::now() }).collect();
    Ok(catalog)
}
