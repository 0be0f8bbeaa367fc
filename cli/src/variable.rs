//! Flags that an environment variable can set.

use std::str::FromStr;

/// A value that may be given as nothing, since `NAME= command` is how a shell user unsets a variable.
#[derive(Clone)]
pub struct OrUnset<T>(Option<T>);

impl<T> OrUnset<T> {
    pub fn get(flag: &Option<Self>) -> Option<&T> {
        flag.as_ref()?.0.as_ref()
    }
}

impl<T: FromStr> FromStr for OrUnset<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        let text = text.trim_start_matches('\u{feff}').trim();
        (!text.is_empty()).then(|| text.parse()).transpose().map(Self)
    }
}
