//! What source files hold: their language, their symbols and their outline.

pub mod ctags;
pub mod language;
pub mod outline;
