//! Zoekt: its shards, queries and server.

pub mod shard;
