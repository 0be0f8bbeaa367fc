//! What running processes use, as Linux tells it. One that has ended uses nothing.

use std::{fs, ops::Range, time::Duration};

use anyhow::{Context, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Process(pub u32);

impl Process {
    pub fn this() -> Self {
        Self(std::process::id())
    }

    fn read(self, file: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{file}", self.0)).unwrap_or_default()
    }

    fn list(self, folder: &str) -> impl Iterator<Item = fs::DirEntry> {
        fs::read_dir(format!("/proc/{}/{folder}", self.0)).into_iter().flatten().flatten()
    }

    pub fn descendants(self) -> Vec<Self> {
        let lists: String =
            self.list("task").flat_map(|task| fs::read_to_string(task.path().join("children"))).collect();
        let children = lists.split_whitespace().flat_map(str::parse).map(Self);
        children.flat_map(|child| [child].into_iter().chain(child.descendants())).collect()
    }

    /// The Zoekt that a `codeindex up` has started.
    pub fn zoekt(self) -> Result<Self> {
        let is_zoekt = |process: &Self| process.read("comm").contains("zoekt");
        self.descendants().into_iter().find(is_zoekt).context("Zoekt is not running")
    }

    fn status_bytes(self, field: &str) -> u64 {
        let kibibytes = |status: &str| status.split_once(field)?.1.split_whitespace().next()?.parse().ok();
        kibibytes(&self.read("status")).unwrap_or(0_u64) << 10
    }

    /// Resident bytes, without mapped files.
    pub fn own_memory(self) -> u64 {
        self.status_bytes("RssAnon:")
    }

    /// [`Self::own_memory`], with that of its descendants.
    pub fn family_memory(self) -> u64 {
        self.descendants().into_iter().chain([self]).map(Self::own_memory).sum()
    }

    /// The most bytes that have been resident, mapped files included.
    pub fn peak_memory(self) -> u64 {
        self.status_bytes("VmHWM:")
    }

    pub fn open_files(self) -> usize {
        self.list("fd").count()
    }

    pub fn mappings(self) -> usize {
        self.read("maps").lines().count()
    }

    /// With [`Self::children_cpu_time`].
    pub fn cpu_time(self) -> Duration {
        self.times(11..15)
    }

    /// Of all that it has waited for, and they in turn.
    pub fn children_cpu_time(self) -> Duration {
        self.times(13..15)
    }

    fn times(self, positions: Range<usize>) -> Duration {
        let stat = self.read("stat");
        let fields = stat.rsplit_once(") ").unwrap_or_default().1.split(' ').take(positions.end).skip(positions.start);
        // Linux reports hundredths of a second, whatever its own clock.
        Duration::from_millis(10 * fields.flat_map(str::parse::<u64>).sum::<u64>())
    }
}
