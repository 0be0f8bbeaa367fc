//! Cursors hold a position and nothing else: no server remembers them, and they grant nothing, since the next page
//! is computed afresh under the scope of whoever asks for it.

use std::hash::{DefaultHasher, Hash, Hasher};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

use super::{Failure, params::Args};

#[derive(Debug, Default, PartialEq)]
pub(super) struct Cursor {
    /// A [`fingerprint`] of what was paged through, to tell when it has changed.
    pub state: u32,
    /// Means what the tool likes. The first number is usually how many entries came before.
    pub position: Vec<u32>,
}

/// The same on every replica, given the same value.
pub(super) fn fingerprint(value: impl Hash) -> u32 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish() as u32
}

impl Cursor {
    pub fn read(args: &Args) -> Result<Option<Self>, Failure> {
        let Some(text) = args.text("cursor") else { return Ok(None) };
        let bytes = text.trim().strip_prefix('c').and_then(|text| BASE64_URL_SAFE_NO_PAD.decode(text).ok());
        let cursor = bytes.and_then(|bytes| {
            let words = bytes.get(2..)?.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect::<Vec<_>>();
            let (state, position) = words.split_first()?;
            let cursor = Self { state: *state, position: position.to_vec() };
            (bytes[..2] == cursor.check(args)).then_some(cursor)
        });
        let advice =
            "This cursor is not from a call with these arguments. Repeat them unchanged, or leave `cursor` out.";
        cursor.map(Some).ok_or_else(|| Failure(advice.to_owned()))
    }

    pub fn write(&self, args: &Args) -> String {
        let words = [self.state].into_iter().chain(self.position.iter().copied());
        let bytes: Vec<u8> = self.check(args).into_iter().chain(words.flat_map(u32::to_le_bytes)).collect();
        // The letter keeps a shell from taking the cursor for an option, and a client from taking it for a number.
        format!("c{}", BASE64_URL_SAFE_NO_PAD.encode(bytes))
    }

    /// Catches a miscopied cursor, and one given with other arguments.
    fn check(&self, args: &Args) -> [u8; 2] {
        (fingerprint((args.question(), self.state, &self.position)) as u16).to_le_bytes()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{
        super::params::{CURSOR, Param},
        *,
    };

    fn args(query: &str, cursor: &str) -> Args {
        let given = json!({"query": query, "cursor": cursor});
        Args::check("tool", &[Param::text("query", ""), CURSOR], given.as_object().unwrap()).unwrap()
    }

    #[test]
    fn works_only_unchanged_and_with_the_same_arguments() {
        let cursor = Cursor { state: 7, position: vec![20, u32::MAX] };
        let text = cursor.write(&args("x", ""));
        assert_eq!(Cursor::read(&args("x", &text)).unwrap(), Some(cursor));
        for (query, text) in [("y", text.as_str()), ("x", &text[..text.len() - 4]), ("x", "c"), ("x", "é")] {
            assert!(Cursor::read(&args(query, text)).is_err(), "{query} {text}");
        }
    }
}
