//! What source files hold: their language, their symbols, their outline and their chunks.

pub mod chunk;
pub mod ctags;
pub mod enclosing;
pub mod language;
pub mod outline;
pub mod tether;
