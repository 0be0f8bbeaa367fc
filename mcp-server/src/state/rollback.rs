//! Noticing that the volume has gone back in time, by what this server and those before it have seen of it.

use std::collections::BTreeMap;

use codeindex_crds::CodeIndexSpec;
use codeindex_volume::Catalog;
use jiff::Timestamp;

#[derive(Default)]
pub struct Memory {
    /// Each source's latest listing. It goes into the report, which outlasts the server and the volume.
    pub listed_at: BTreeMap<String, Timestamp>,
    /// The serial number of the last catalog, and when that was read.
    last: Option<(u64, Timestamp)>,
    distrusted_before: Option<Timestamp>,
}

impl Memory {
    pub fn new(listed_at: BTreeMap<String, Timestamp>) -> Self {
        Self { listed_at, ..Self::default() }
    }

    /// Makes a catalog that was just read distrust what it may have missed.
    pub fn judge(&mut self, catalog: &mut Catalog, now: Timestamp) {
        let listed_in_catalog = |source: &String| catalog.sources.get(source).and_then(|state| state.listed_at);
        let lost_listings = self.listed_at.iter().filter(|(source, at)| listed_in_catalog(source) < Some(**at));
        let lost_catalog = self.last.filter(|(serial, _)| catalog.serial < *serial).map(|(_, read_at)| read_at);
        let lost = lost_listings.map(|(_, at)| *at).chain(lost_catalog).max();
        self.distrusted_before = self.distrusted_before.max(lost);
        self.distrusted_before.into_iter().for_each(|time| catalog.distrust_before(time));

        self.last = Some((catalog.serial, now));
        for (source, at) in catalog.sources.iter().filter_map(|(name, state)| Some((name, state.listed_at?))) {
            self.listed_at.entry(source.clone()).and_modify(|known| *known = at.max(*known)).or_insert(at);
        }
    }

    /// A sync forgets a source that has left the spec, which is no loss.
    pub fn keep_sources_of(&mut self, spec: &CodeIndexSpec) {
        self.listed_at.retain(|source, _| spec.source(source).is_some());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn judge(memory: &mut Memory, serial: u64, listed_at: i64, now: i64) -> Option<Timestamp> {
        let mut catalog = Catalog::default();
        catalog.serial = serial;
        catalog.sources.entry("git".into()).or_default().listed_at = Some(at(listed_at));
        memory.judge(&mut catalog, at(now));
        catalog.distrusted_before
    }

    #[test]
    fn an_earlier_catalog_is_distrusted_by_the_server_and_by_its_successor() {
        let mut memory = Memory::default();
        assert_eq!([judge(&mut memory, 1, 10, 11), judge(&mut memory, 5, 20, 25)], [None, None]);
        let mut successor = Memory::new(memory.listed_at.clone());
        assert_eq!(judge(&mut memory, 4, 20, 30), Some(at(25)));
        // A sync may have published on top of the copy before anybody looked.
        assert_eq!(judge(&mut successor, 9, 10, 30), Some(at(20)));
    }
}
