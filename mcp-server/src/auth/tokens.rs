//! Static bearer tokens. Only their digests are kept.

use std::{collections::HashMap, sync::Arc};

use aws_lc_rs::{constant_time, digest};
use codeindex_crds::{Problem, Secrets, Token};
use secrecy::ExposeSecret;

use super::{Caller, Claims, Principal};

const MIN_LENGTH: usize = 16;

pub type Digest = [u8; 32];

pub fn digest(token: &str) -> Digest {
    digest::digest(&digest::SHA256, token.as_bytes()).as_ref().try_into().expect("SHA-256 yields 32 bytes")
}

/// The values of the tokens' Secrets at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TokenValues {
    names: HashMap<Digest, String>,
    pub problems: Vec<Problem>,
    /// Rotations that have not been finished.
    pub warnings: Vec<Problem>,
}

impl TokenValues {
    pub fn read(tokens: &[Token], secrets: &Secrets) -> Self {
        let mut values = Self::default();
        let mut shared = Vec::new();
        for (position, token) in tokens.iter().enumerate() {
            let previous = secrets.previous(&token.secret_ref);
            let field = format!("spec.access.tokens[{position}].secretRef");
            let reminder = "the old token is still accepted; remove the key \"previous\" once clients have the new one";
            values.warnings.extend(previous.is_some().then(|| Problem::new(&field, reminder)));
            let current = secrets.read(&token.secret_ref, "token");
            for (key, value) in [("token", Some(current)), ("previous", previous.map(Ok))] {
                let place = format!("key {key:?} of Secret {:?}", token.secret_ref.name);
                let message = match value.as_ref().map(|read| read.as_ref().map(ExposeSecret::expose_secret)) {
                    None => continue,
                    Some(Err(error)) => error.to_string(),
                    Some(Ok(value)) if value.len() < MIN_LENGTH => {
                        format!("{place} is too short: a token needs at least {MIN_LENGTH} characters")
                    }
                    Some(Ok(value)) if !value.bytes().all(|byte| byte.is_ascii_graphic()) => {
                        format!("{place} cannot be sent in a header: use printable ASCII without spaces")
                    }
                    Some(Ok(value)) => match values.names.insert(digest(value), token.name.clone()) {
                        Some(other) if other != token.name => {
                            shared.push(digest(value));
                            format!("{place} has the same value as token {other:?}, so neither is accepted")
                        }
                        _ => continue,
                    },
                };
                values.problems.push(Problem::new(&field, message));
            }
        }
        values.names.retain(|digest, _| !shared.contains(digest));
        values
    }
}

#[derive(Default)]
pub struct StaticTokens(Vec<(Digest, Arc<Caller>)>);

impl StaticTokens {
    pub fn new(values: &TokenValues) -> Self {
        let caller = |name: &String| Arc::new(Caller::new(Principal::Token(name.clone()), Claims::new()));
        Self(values.names.iter().map(|(digest, name)| (*digest, caller(name))).collect())
    }

    /// Takes the same time whichever token matches, and however nearly.
    pub fn find(&self, presented: &Digest) -> Option<&Arc<Caller>> {
        self.0.iter().fold(None, |found, (digest, caller)| {
            constant_time::verify_slices_are_equal(digest, presented).map_or(found, |()| Some(caller))
        })
    }
}

#[cfg(test)]
mod tests {
    use codeindex_crds::SecretRef;

    use super::*;

    #[test]
    fn only_sound_tokens_are_accepted_and_the_rest_are_named() {
        let secrets = Secrets::inline([
            ("ci", "token", "the-current-value\n"),
            ("ci", "previous", "the-previous-value"),
            ("short", "token", "tiny"),
            ("left", "token", "one-value-for-two"),
            ("right", "token", "one-value-for-two"),
        ]);
        let tokens = ["ci", "short", "absent", "left", "right"]
            .map(|name| Token { name: name.into(), secret_ref: SecretRef { name: name.into() } });
        let values = TokenValues::read(&tokens, &secrets);
        let accepted = StaticTokens::new(&values);
        let holder = |token| accepted.find(&digest(token)).map(|caller| caller.principal.to_string());

        assert_eq!(holder("the-current-value").as_deref(), Some("token:ci"));
        assert_eq!(holder("the-previous-value").as_deref(), Some("token:ci"));
        assert_eq!([holder("tiny"), holder(""), holder("one-value-for-two")], [None, None, None]);
        assert_eq!(values.problems.len(), 3);
        for (problem, cause) in values.problems.iter().zip(["too short", "\"absent\" is missing", "same value"]) {
            assert!(problem.message.contains(cause), "{problem}");
        }
    }
}
