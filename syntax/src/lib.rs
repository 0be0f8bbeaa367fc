//! What source files hold: their language, their symbols and their outline.

pub mod outline;
