//! A host's complete answer, and what its status means.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use http::{HeaderMap, StatusCode, header};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::error::{Error, ErrorKind, Result, excerpt};

pub(crate) struct Answer {
    /// Where the answer came from, after redirects.
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub credential_sent: bool,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Whether the host turned down the credential itself.
    pub fn rejects_credential(&self) -> bool {
        // Bitbucket Data Center also answers 401 for too little permission, but then names the account.
        self.credential_sent && self.status == StatusCode::UNAUTHORIZED && self.header("x-ausername").is_none()
    }

    /// Fails unless the status is 2xx.
    pub fn success(self) -> Result<Self> {
        let (kind, verdict) = match self.status.as_u16() {
            200..=299 => return Ok(self),
            _ if self.rejects_credential() => (ErrorKind::Credential, "the host rejected the credential"),
            401 if !self.credential_sent => {
                (ErrorKind::Denied, "the host wants a credential, and there is no secretRef")
            }
            401 | 403 => (ErrorKind::Denied, "the host denied access"),
            404 | 410 | 451 => (ErrorKind::Denied, "not found, or not visible to the account"),
            300..=399 => (ErrorKind::Other, "the host redirects, and only the configured URL is followed"),
            500.. => (ErrorKind::Unreachable, "the host is failing"),
            _ => (ErrorKind::Other, "the host refused the request"),
        };
        Err(Error::new(kind, format!("{verdict}: {}", self.describe())))
    }

    /// The request and the host's own explanation, for an error message.
    pub fn describe(&self) -> String {
        let line = format!("{} answered {}", without_query(&self.url), self.status);
        let location = self.header(header::LOCATION.as_str()).and_then(|location| self.url.join(location).ok());
        match location.map(|url| format!("to {}", without_query(&url))).or_else(|| self.explanation()) {
            Some(detail) => format!("{line} ({})", excerpt(&detail)),
            None => line,
        }
    }

    fn explanation(&self) -> Option<String> {
        let text = String::from_utf8_lossy(&self.body);
        let Ok(json) = serde_json::from_str::<Value>(&text) else {
            return Some(text.trim().to_owned()).filter(|text| !text.is_empty() && !text.starts_with('<'));
        };
        let places = ["/message", "/error/message", "/errors/0/message", "/error_description", "/error"];
        places.iter().find_map(|place| json.pointer(place)?.as_str()).map(str::to_owned)
    }

    /// The body of a successful answer.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        // Gerrit guards its JSON against inclusion as a script.
        let body = self.body.strip_prefix(b")]}'").unwrap_or(&self.body);
        serde_json::from_slice(body).map_err(|error| {
            let (url, error) = (without_query(&self.url), excerpt(&error.to_string()));
            Error::other(format!("{url} did not answer as this kind of host does; is the URL right? ({error})"))
        })
    }
}

/// Removes what an `Authorization` header carried: hosts quote a rejected token, and we pass their words on.
pub(crate) fn redact(text: &str, authorization: &str) -> String {
    let sent = authorization.rsplit(' ').next().unwrap_or_default();
    let decoded = BASE64_STANDARD.decode(sent).ok().and_then(|pair| String::from_utf8(pair).ok());
    let password = decoded.as_deref().and_then(|pair| pair.split_once(':')).unwrap_or_default().1;
    let secrets = [sent, password].into_iter().filter(|secret| !secret.is_empty());
    secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "[redacted]"))
}

/// Queries hold identities, and a login page's may hold tokens.
pub(crate) fn without_query(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub fn answer(status: u16, headers: &[(&'static str, &str)], body: &str) -> Answer {
        Answer {
            url: "https://git.example/api/repos?page=2".parse().unwrap(),
            status: StatusCode::from_u16(status).unwrap(),
            headers: headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect(),
            body: body.to_owned().into(),
            credential_sent: true,
        }
    }

    fn failure(answer: Answer) -> Error {
        answer.success().err().unwrap()
    }

    #[test]
    fn a_401_is_about_the_credential_only_if_one_was_sent_and_not_recognised() {
        assert_eq!(failure(answer(401, &[], "")).kind(), ErrorKind::Credential);
        assert_eq!(failure(answer(401, &[("x-ausername", "bot")], "")).kind(), ErrorKind::Denied);
        assert_eq!(failure(Answer { credential_sent: false, ..answer(401, &[], "") }).kind(), ErrorKind::Denied);
    }

    #[test]
    fn a_refusal_is_quoted_on_one_line_without_the_secret() {
        for authorization in ["Bearer s3cret", "Basic Ym90OnMzY3JldA=="] {
            let refusal = answer(401, &[], &redact(r#"{"message": "no such token\n[sha: s3cret]"}"#, authorization));
            assert_eq!(
                failure(refusal).to_string(),
                "the host rejected the credential: https://git.example/api/repos answered 401 Unauthorized \
                 (no such token [sha: [redacted]])"
            );
        }
    }

    #[test]
    fn a_login_page_is_not_an_empty_list() {
        assert!(answer(200, &[], "<html>Sign in</html>").json::<Vec<u8>>().is_err());
    }
}
