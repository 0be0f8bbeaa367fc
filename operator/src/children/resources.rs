//! Each container's CPU and memory. docs/install.md has the measurements behind the defaults.

use codeindex_crds::{Amounts, Cpu, Requirements, Size};

pub const SERVER: Requirements = defaults(25, 128, None);
/// No limit: it would count the mapped indexes, and no one figure suits every index.
pub const ZOEKT: Requirements = defaults(50, 128, None);
/// Without a limit, a Job would start a worker for each core of the node, far past its request.
pub const SYNC: Requirements = defaults(100, 512, Some(Size::from_bytes(4 << 30)));

const fn defaults(millicores: u32, mebibytes: u64, memory_limit: Option<Size>) -> Requirements {
    let requests = Amounts { cpu: Some(Cpu::from_millis(millicores)), memory: Some(Size::from_bytes(mebibytes << 20)) };
    Requirements { requests: Some(requests), limits: Some(Amounts { cpu: None, memory: memory_limit }) }
}

pub fn with_defaults(given: Option<Requirements>, defaults: Requirements) -> Requirements {
    let bounds = |of: Requirements| (of.requests.unwrap_or_default(), of.limits.unwrap_or_default());
    let ((requests, limits), (usual, most)) = (bounds(given.unwrap_or_default()), bounds(defaults));
    let cpu = settle((requests.cpu, limits.cpu), (usual.cpu, most.cpu));
    let memory = settle((requests.memory, limits.memory), (usual.memory, most.memory));
    let some = |amounts: Amounts| Some(amounts).filter(|amounts| *amounts != Amounts::default());
    Requirements {
        requests: some(Amounts { cpu: cpu.0, memory: memory.0 }),
        limits: some(Amounts { cpu: cpu.1, memory: memory.1 }),
    }
}

/// A request and its limit. A default gives way rather than put the request above the limit.
fn settle<T: Ord + Copy>(given: (Option<T>, Option<T>), default: (Option<T>, Option<T>)) -> (Option<T>, Option<T>) {
    let request = given.0.or(default.0.map(|request| given.1.map_or(request, |limit| request.min(limit))));
    (request, given.1.or(default.1.and(default.1.max(request))))
}
