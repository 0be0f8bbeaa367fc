//! What a caller may see: its grants, less what the Git hosts deny it. This is the only maker of a caller's [`Scope`].

mod gates;
mod grants;
mod pattern;
mod permissions;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use codeindex_crds::CodeIndexSpec;
use codeindex_volume::{Scope, Served};
use futures::future::join_all;
pub use gates::Gates;
pub use grants::{Grants, ShutOut};
pub(crate) use pattern::reaches;
use permissions::Gate;

use crate::auth::Caller;

/// One spec's rules of access, over one snapshot.
pub struct Policy {
    pub served: Arc<Served>,
    pub grants: Arc<Grants>,
    gates: Vec<(Arc<Gate>, Duration)>,
    /// By source: why its repositories may be missing or stale.
    source_notices: BTreeMap<String, String>,
}

impl Policy {
    pub fn new(
        spec: &CodeIndexSpec,
        served: Arc<Served>,
        gates: &Gates,
        source_notices: BTreeMap<String, String>,
        earlier: Option<&Self>,
    ) -> Self {
        let grants = match earlier.filter(|earlier| earlier.grants.holds_for(spec, &earlier.served, &served)) {
            Some(earlier) => earlier.grants.clone(),
            None => Arc::new(Grants::new(spec, &served)),
        };
        Self { gates: gates.with_lifetimes(&served), served, grants, source_notices }
    }

    /// Why hosts could not be asked. Not for callers.
    pub fn host_errors(&self) -> impl Iterator<Item = String> {
        self.gates.iter().filter_map(|(gate, _)| gate.error())
    }

    pub async fn scope(&self, caller: &Caller) -> Result<Scope, ShutOut> {
        let all = self.served.repos();
        let granted = self.grants.of(caller, all)?;
        let mut visible = granted.repos.clone();
        let mut notices = granted.notices.clone();
        let of_sources = self.source_notices.iter().filter(|(source, _)| granted.sources.contains(*source));
        notices.extend(of_sources.map(|(_, notice)| notice.clone()));

        // A host is asked even if nothing of its source is granted yet, or its notice would show that something is.
        let gates = || self.gates.iter().filter(|(gate, _)| granted.sources.contains(&gate.source));
        let questions: Vec<_> = gates().map(|(gate, ttl)| gate.denies(caller, &granted, all, *ttl)).collect();
        let verdicts = join_all(questions).await;
        for ((gate, _), verdict) in gates().zip(verdicts) {
            match verdict {
                Ok(denied) if denied.is_empty() => {}
                Ok(denied) => *Arc::make_mut(&mut visible) -= &*denied,
                Err(why) => {
                    Arc::make_mut(&mut visible).remove_range(gate.positions(all));
                    notices.push(format!("Source {} is left out: {why}.", gate.source));
                }
            }
        }
        Ok(Scope::new(self.served.clone(), visible, notices))
    }
}
