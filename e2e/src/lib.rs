//! What scenarios and benchmarks are made of: real servers, stand-ins for those that cannot run here, and ways to
//! drive the `codeindex` binary as its users do.

pub mod browser;
pub mod cells;
pub mod cluster;
pub mod corpus;
pub mod costly;
pub mod docs;
pub mod drill;
pub mod gitea;
pub mod history;
pub mod issuer;
pub mod keycloak;
pub mod laptop;
pub mod local;
pub mod process;
pub mod programs;
pub mod prometheus;
pub mod repo;
pub mod semantic;
pub mod standin;
pub mod table;
pub mod zoekt;
