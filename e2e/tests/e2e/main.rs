//! Every scenario, in one binary so that it links once.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod access;
mod cells;
mod chart;
mod cluster;
mod docs;
mod drills;
mod files;
mod history;
mod hosts;
mod index;
mod laptop;
mod random_calls;
mod search;
mod semantic;
mod sync;
mod watching;
