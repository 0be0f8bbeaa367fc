//! Signed tokens, and the public keys that verify them.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Claims, caller::texts};

/// An issuer's clock may run this far ahead of ours. Expiry gets no such grace.
const CLOCK_SKEW_SECONDS: f64 = 60.0;

/// Why a token is refused. The text goes to the caller, in a header too, so it quotes nothing from the token.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Invalid {
    #[error("it is neither a known static token nor a JWT")]
    Unknown,
    #[error("it is longer than 32 KiB")]
    TooLong,
    #[error("it is not signed with a supported asymmetric algorithm")]
    Algorithm,
    #[error("its {0} claim is missing or malformed")]
    Lacks(&'static str),
    #[error("its issuer is not among access.issuers")]
    Issuer,
    #[error("none of its issuer's keys verifies its signature")]
    Signature,
    #[error("it was issued for another audience")]
    Audience,
    #[error("it is not that of one of this index's cells")]
    NotACell,
    #[error("it has expired")]
    Expired,
    #[error("it is not valid yet")]
    Early,
}

/// Keys that a token brings or points to are never read.
#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    crit: Option<Value>,
}

/// A token taken apart. Nothing in it is to be trusted until [`KeySet::verifies`] it.
pub struct Jwt<'a> {
    algorithm: Algorithm,
    key_id: Option<String>,
    signed: &'a str,
    signature: &'a str,
    pub claims: Claims,
}

impl<'a> Jwt<'a> {
    pub fn parse(token: &'a str) -> Result<Self, Invalid> {
        fn part<T: DeserializeOwned>(encoded: &str) -> Result<T, Invalid> {
            let json = BASE64_URL_SAFE_NO_PAD.decode(encoded).map_err(|_| Invalid::Unknown)?;
            serde_json::from_slice(&json).map_err(|_| Invalid::Unknown)
        }
        let (signed, signature) = token.rsplit_once('.').ok_or(Invalid::Unknown)?;
        let (header, claims) = signed.split_once('.').ok_or(Invalid::Unknown)?;
        let header: Header = part(header)?;
        let algorithm: Algorithm = header.alg.parse().map_err(|_| Invalid::Algorithm)?;
        if algorithm.family() == AlgorithmFamily::Hmac || header.crit.is_some() {
            return Err(Invalid::Algorithm);
        }
        Ok(Self { algorithm, key_id: header.kid, signed, signature, claims: part(claims)? })
    }

    pub fn text(&self, claim: &'static str) -> Result<&str, Invalid> {
        self.claims.get(claim).and_then(Value::as_str).filter(|text| !text.is_empty()).ok_or(Invalid::Lacks(claim))
    }

    /// Checks audience and time, and returns when the token expires. Times are seconds since 1970.
    pub fn check(&self, audiences: &[String], now: f64) -> Result<f64, Invalid> {
        let meant_for = self.claims.get("aud").map(texts).ok_or(Invalid::Lacks("aud"))?;
        let expires = self.claims.get("exp").and_then(Value::as_f64).ok_or(Invalid::Lacks("exp"))?;
        let starts = self.claims.get("nbf").map_or(Some(now), Value::as_f64).ok_or(Invalid::Lacks("nbf"))?;
        if !meant_for.iter().any(|audience| audiences.contains(audience)) {
            Err(Invalid::Audience)
        } else if expires <= now {
            Err(Invalid::Expired)
        } else if starts > now + CLOCK_SKEW_SECONDS {
            Err(Invalid::Early)
        } else {
            Ok(expires)
        }
    }

    /// Issuers write scopes in `scope` or `scp`, as a list or with spaces between them.
    pub fn has_scopes(&self, required: &[String]) -> bool {
        let held: Vec<_> = ["scope", "scp"].iter().filter_map(|name| self.claims.get(*name)).flat_map(texts).collect();
        required.iter().all(|scope| held.iter().flat_map(|text| text.split(' ')).any(|held| held == scope))
    }
}

struct Key {
    id: Option<String>,
    algorithm: Option<Algorithm>,
    public: DecodingKey,
}

impl Key {
    /// `None` for a symmetric key, an encryption key, or a kind that we do not know.
    fn from_jwk(jwk: &Value) -> Option<Self> {
        let field = |name: &str| jwk[name].as_str();
        // Some issuers pad their numbers, against the RFC.
        let number = |name| field(name).map(|text| text.trim_end_matches('='));
        let public = match field("kty").filter(|_| field("use").is_none_or(|purpose| purpose == "sig"))? {
            "RSA" => DecodingKey::from_rsa_components(number("n")?, number("e")?),
            "EC" => DecodingKey::from_ec_components(number("x")?, number("y")?),
            "OKP" => DecodingKey::from_ed_components(number("x")?),
            _ => return None,
        };
        let algorithm = field("alg").map(str::parse).transpose().ok()?;
        Some(Self { id: field("kid").map(str::to_owned), algorithm, public: public.ok()? })
    }

    fn verifies(&self, jwt: &Jwt) -> bool {
        (jwt.key_id.is_none() || self.id.is_none() || jwt.key_id == self.id)
            && self.public.family() == jwt.algorithm.family()
            && self.algorithm.is_none_or(|only| only == jwt.algorithm)
            && jsonwebtoken::crypto::verify(jwt.signature, jwt.signed.as_bytes(), &self.public, jwt.algorithm)
                .unwrap_or(false)
    }
}

pub struct KeySet {
    /// The `iss` that these keys speak for.
    pub issuer: String,
    keys: Vec<Key>,
}

impl KeySet {
    pub fn new(issuer: String, jwks: &Value) -> Self {
        Self { issuer, keys: jwks["keys"].as_array().into_iter().flatten().filter_map(Key::from_jwk).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn verifies(&self, jwt: &Jwt) -> bool {
        jwt.text("iss") == Ok(&self.issuer) && self.keys.iter().any(|key| key.verifies(jwt))
    }

    /// Whether the token names one of these keys, so that fetching them again would change nothing.
    pub fn knows_key_of(&self, jwt: &Jwt) -> bool {
        jwt.key_id.is_some() && self.keys.iter().any(|key| key.id == jwt.key_id)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn unsigned(header: Value, claims: Value) -> String {
        let [header, claims] = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
        format!("{header}.{claims}.")
    }

    #[test]
    fn audience_and_time_are_required() {
        for (claims, expected) in [
            (json!({"aud": "us", "exp": 1001}), Ok(1001.0)),
            (json!({"aud": ["them", "us"], "exp": 1001, "nbf": 1030}), Ok(1001.0)),
            (json!({"exp": 1001}), Err(Invalid::Lacks("aud"))),
            (json!({"aud": [], "exp": 1001}), Err(Invalid::Audience)),
            (json!({"aud": "us"}), Err(Invalid::Lacks("exp"))),
            (json!({"aud": "us", "exp": "1001"}), Err(Invalid::Lacks("exp"))),
            (json!({"aud": "us", "exp": 1000}), Err(Invalid::Expired)),
            (json!({"aud": "us", "exp": 2000, "nbf": 1100}), Err(Invalid::Early)),
            (json!({"aud": "us", "exp": 2000, "nbf": "1100"}), Err(Invalid::Lacks("nbf"))),
        ] {
            let token = unsigned(json!({"alg": "RS256", "ver": 2}), claims.clone());
            assert_eq!(Jwt::parse(&token).unwrap().check(&["us".into()], 1000.0), expected, "{claims}");
        }
    }

    #[test]
    fn only_asymmetric_algorithms_and_signing_keys_count() {
        for header in [json!({"alg": "none"}), json!({"alg": "HS256"}), json!({"alg": "RS256", "crit": ["b64"]})] {
            assert_eq!(Jwt::parse(&unsigned(header, json!({}))).err(), Some(Invalid::Algorithm));
        }
        let keys = json!({"keys": [
            {"kty": "oct", "k": "c2VjcmV0"},
            {"kty": "RSA", "use": "enc", "n": "AQAB", "e": "AQAB"},
            {"kty": "RSA", "alg": "RSA-OAEP", "n": "AQAB", "e": "AQAB"},
            "junk",
        ]});
        assert!(KeySet::new("iss".into(), &keys).is_empty());
    }

    #[test]
    fn scopes_are_whole_words_in_either_claim() {
        let holds = |claims| Jwt::parse(&unsigned(json!({"alg": "ES256"}), claims)).unwrap().has_scopes(&["a".into()]);
        assert!(holds(json!({"scope": "b a"})) && holds(json!({"scp": ["a"]})) && holds(json!({"scp": "a"})));
        assert!(!holds(json!({"scope": "ab"})) && !holds(json!({})));
    }
}
