//! A Secret's `token` and `username`, as each host wants them presented.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use codeindex_crds::{HostKind, SecretRef, Secrets};
use http::HeaderValue;
use secrecy::{ExposeSecret, SecretString};

use crate::error::{Error, Result};
use crate::http::Service;

/// One Secret, read again on every use so that a rotation takes effect at once.
#[derive(Clone)]
pub(crate) struct Keys {
    secrets: Secrets,
    secret: SecretRef,
}

impl Keys {
    pub fn new(secrets: &Secrets, secret: &SecretRef) -> Self {
        Self { secrets: secrets.clone(), secret: secret.clone() }
    }

    pub fn required(&self, key: &str) -> Result<SecretString> {
        self.secrets.read(&self.secret, key).map_err(Error::credential)
    }

    pub fn optional(&self, key: &str) -> Result<Option<SecretString>> {
        self.secrets.read_optional(&self.secret, key).map_err(Error::credential)
    }

    pub fn certificates(&self) -> Result<Vec<reqwest::Certificate>> {
        self.secrets.certificates(&self.secret).map_err(Error::credential)
    }

    /// An error about one of the Secret's values.
    pub fn unusable(&self, key: &str, problem: &str) -> Error {
        Error::credential(format!("key {key:?} of Secret {:?} {problem}", self.secret.name))
    }

    pub fn token(&self) -> Result<SecretString> {
        let token = self.required("token")?;
        if token.expose_secret().contains(char::is_control) {
            return Err(self.unusable("token", "has several lines or a control character"));
        }
        Ok(token)
    }

    /// The `Authorization` header for one of the host's services.
    pub fn authorization(&self, kind: HostKind, service: Service) -> Result<HeaderValue> {
        let token = self.token()?;
        let username = match kind {
            HostKind::Gerrit => Some(self.required("username")?),
            _ => self.optional("username")?,
        };
        let username = username.as_ref().map(ExposeSecret::expose_secret);
        header(basic_username(kind, service, username, token.expose_secret()), &token)
    }
}

/// The name to send beside the token, or `None` to send it as a bearer token.
fn basic_username<'a>(kind: HostKind, service: Service, username: Option<&'a str>, token: &str) -> Option<&'a str> {
    match (kind, service) {
        (HostKind::GitHub | HostKind::GitLab, Service::Api) => None,
        (_, Service::Api) | (HostKind::BitbucketDataCenter, _) => username,
        // An API token goes with an email address to the API, but Git refuses that.
        (HostKind::BitbucketCloud, _) if username.is_some() || token.starts_with("ATATT") => {
            Some("x-bitbucket-api-token-auth")
        }
        (HostKind::BitbucketCloud, _) => Some("x-token-auth"),
        (HostKind::GitHub, _) => Some("x-access-token"),
        _ => username.or(Some("oauth2")),
    }
}

/// Basic authentication if there is a username, else a bearer token.
pub(crate) fn header(username: Option<&str>, token: &SecretString) -> Result<HeaderValue> {
    let token = token.expose_secret();
    let text = match username {
        Some(username) => format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{token}"))),
        None => format!("Bearer {token}"),
    };
    let value = HeaderValue::from_str(&text).ok().filter(|_| text.is_ascii());
    let mut value = value.ok_or_else(|| Error::credential("the token has characters that HTTP cannot carry"))?;
    value.set_sensitive(true);
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unusable_secret_is_named_and_not_shown() {
        let secrets = Secrets::inline([("two", "token", "s3cret\nmore"), ("one", "token", "s3cret")]);
        let failure = |name: &str, kind| {
            Keys::new(&secrets, &SecretRef { name: name.into() }).authorization(kind, Service::Api).unwrap_err()
        };
        let several_lines = r#"key "token" of Secret "two" has several lines or a control character"#;
        assert_eq!(failure("two", HostKind::Gitea).to_string(), several_lines);
        assert!(failure("one", HostKind::Gerrit).to_string().contains(r#"no key "username""#));
        assert_eq!(failure("absent", HostKind::GitLab).kind(), crate::ErrorKind::Credential);
    }
}
