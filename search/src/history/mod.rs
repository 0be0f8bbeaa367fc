//! How files came to be: log, diff and blame, with the results that `git` gives by default. Everything here blocks.

mod blame;
mod log;
mod patch;
mod range;
mod renames;

pub use blame::{Blame, Origin, blame};
pub use log::{Filter, Log, Logged, Pattern, Wanted, log, matching_lines, renamed_from};
pub use patch::{Patch, PatchLine};
pub use range::{Comparison, Range};
pub use renames::{Diff, FileChange};
