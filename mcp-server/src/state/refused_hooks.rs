//! Remembers why a source's webhooks are refused, for the status. A wrong secret is otherwise seen only as slowness.

use std::collections::BTreeMap;

use codeindex_crds::{CodeIndexSpec, Problem};
use codeindex_hosts::webhook::Refusal;
use jiff::Timestamp;
use parking_lot::Mutex;

/// By source, its last delivery if that was refused. Anyone can cause one, so it stays out of the report.
#[derive(Default)]
pub struct RefusedHooks(Mutex<BTreeMap<String, String>>);

impl RefusedHooks {
    pub fn note_delivery(&self, source: &str, refusal: Option<&Refusal>) {
        let message = |refusal| format!("its last webhook, at {:.0}, was refused: {refusal}", Timestamp::now());
        match refusal.map(message) {
            Some(message) => self.0.lock().insert(source.to_owned(), message),
            None => self.0.lock().remove(source),
        };
    }

    pub fn warnings(&self, spec: &CodeIndexSpec) -> Vec<Problem> {
        let refused = self.0.lock();
        spec.sources.iter().filter_map(|source| Some(Problem::new(&source.name, refused.get(&source.name)?))).collect()
    }
}
