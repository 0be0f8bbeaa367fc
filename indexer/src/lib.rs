//! Keeps a volume up to date: list, fetch, build, publish.

pub mod build;
