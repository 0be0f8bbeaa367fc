//! The MCP server.

pub mod tools;
