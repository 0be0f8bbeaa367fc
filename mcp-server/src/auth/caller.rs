//! A verified caller, and what its claims say.

use std::{
    fmt,
    sync::atomic::{AtomicU64, Ordering},
};

use codeindex_crds::Who;
use serde_json::{Map, Value};

pub type Claims = Map<String, Value>;

/// Who is calling, whichever of their tokens they use.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Principal {
    /// By its name in the spec.
    Token(String),
    /// As `namespace/name`.
    ServiceAccount(String),
    /// `issuer` is its name in the spec.
    User { issuer: String, subject: String },
}

impl Principal {
    /// From the `sub` of a token that the cluster issued.
    pub fn of_service_account(subject: &str) -> Option<Self> {
        let (namespace, name) = subject.strip_prefix("system:serviceaccount:")?.split_once(':')?;
        Some(Self::ServiceAccount(format!("{namespace}/{name}")))
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Token(name) => write!(f, "token:{name}"),
            Self::ServiceAccount(name) => write!(f, "serviceAccount:{name}"),
            Self::User { issuer, subject } => write!(f, "issuer:{issuer}:{subject}"),
        }
    }
}

/// The holder of one token.
#[derive(Debug)]
pub struct Caller {
    pub principal: Principal,
    claims: Claims,
    serial: u64,
}

impl Caller {
    pub fn new(principal: Principal, claims: Claims) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { principal, claims, serial: NEXT.fetch_add(1, Ordering::Relaxed) }
    }

    /// Differs between any two callers, so it can key what follows from their claims.
    pub fn serial(&self) -> u64 {
        self.serial
    }

    pub fn issuer(&self) -> Option<&str> {
        match &self.principal {
            Principal::User { issuer, .. } => Some(issuer),
            _ => None,
        }
    }

    /// The values of a claim that may earn access. Many issuers let users type in any address.
    pub fn values(&self, claim: &str) -> Vec<String> {
        let unverified = claim == "email" && self.stated("email_verified") != ["true"];
        if unverified { Vec::new() } else { self.stated(claim) }
    }

    /// Whether the token says nothing usable of this claim. An empty list does say that there is no value.
    pub fn lacks(&self, claim: &str) -> bool {
        self.values(claim).is_empty()
            && find(&self.claims, claim).and_then(Value::as_array).is_none_or(|it| !it.is_empty())
    }

    /// Whether the issuer left the claim out for its size, as Entra does with more than 200 groups.
    pub fn overflows(&self, claim: &str) -> bool {
        let marked = self.claims.get("_claim_names").is_some_and(|names| names.get(claim).is_some());
        !self.claims.contains_key(claim) && (marked || (claim == "groups" && self.claims.contains_key("hasgroups")))
    }

    /// Whether the token proves that the caller is among `who`.
    pub fn is(&self, who: &Who) -> bool {
        self.is_named_by(who, who.subject.as_deref())
            && who.claims.iter().all(|(claim, wanted)| self.values(claim).contains(wanted))
    }

    /// Whether the token fails to prove that the caller is not among `who`. A blank condition rules nobody out.
    pub fn may_be(&self, who: &Who) -> bool {
        let may_have = |(claim, value): (&String, &String)| {
            value.is_empty() || self.overflows(claim) || self.stated(claim).contains(value)
        };
        self.is_named_by(who, who.subject.as_deref().filter(|it| !it.is_empty())) && who.claims.iter().all(may_have)
    }

    /// What we saw, for a caller who wonders why they get nothing.
    pub fn describe(&self) -> String {
        const SHOWN: usize = 20;
        match &self.principal {
            Principal::Token(name) => format!("token {name:?}"),
            Principal::ServiceAccount(name) => format!("service account {name:?}"),
            Principal::User { issuer, subject } => {
                let groups = self.stated("groups");
                let groups = match groups.len() {
                    0 => "no groups".to_owned(),
                    1..=SHOWN => format!("groups {groups:?}"),
                    count => format!("groups {:?} and {} more", &groups[..SHOWN], count - SHOWN),
                };
                format!("subject {subject:?} of issuer {issuer:?}, with {groups}")
            }
        }
    }

    fn is_named_by(&self, who: &Who, wanted_subject: Option<&str>) -> bool {
        match &self.principal {
            Principal::Token(name) => who.token.as_ref() == Some(name),
            Principal::ServiceAccount(name) => who.service_account.as_ref() == Some(name),
            Principal::User { issuer, subject } => {
                who.issuer.as_ref() == Some(issuer) && wanted_subject.is_none_or(|wanted| wanted == subject)
            }
        }
    }

    fn stated(&self, claim: &str) -> Vec<String> {
        find(&self.claims, claim).map(texts).unwrap_or_default()
    }
}

/// A dot may be part of a name, as in `https://acme.example/groups`, or lead into an object.
fn find<'a>(claims: &'a Claims, name: &str) -> Option<&'a Value> {
    claims.get(name).or_else(|| {
        name.match_indices('.').find_map(|(dot, _)| find(claims.get(&name[..dot])?.as_object()?, &name[dot + 1..]))
    })
}

/// A value or a list of them, as text. Empty text is dropped, since in a template it would widen the glob.
pub fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) if !text.is_empty() => vec![text.clone()],
        Value::Number(_) | Value::Bool(_) => vec![value.to_string()],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
pub fn user(claims: Value) -> Caller {
    let subject = claims["sub"].as_str().unwrap_or("ann").to_owned();
    Caller::new(Principal::User { issuer: "sso".into(), subject }, serde_json::from_value(claims).unwrap())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn who(claim: &str, value: &str) -> Who {
        Who { issuer: Some("sso".into()), claims: [(claim.into(), value.into())].into(), ..Who::default() }
    }

    #[test]
    fn claims_match_in_every_shape() {
        for (claims, name, value) in [
            (json!({"groups": "pay"}), "groups", "pay"),
            (json!({"groups": ["a", ["pay"]]}), "groups", "pay"),
            (json!({"realm_access": {"roles": ["pay"]}}), "realm_access.roles", "pay"),
            (json!({"https://a.example/x": {"groups": ["pay"]}}), "https://a.example/x.groups", "pay"),
            (json!({"repository_id": 7}), "repository_id", "7"),
        ] {
            let caller = user(claims);
            assert!(caller.is(&who(name, value)), "{name}");
            assert!(!caller.is(&who(name, "pa")), "{name}");
            assert!(!caller.is(&Who { issuer: Some("other".into()), ..who(name, value) }), "{name}");
        }
    }

    #[test]
    fn doubtful_claims_earn_nothing_and_escape_no_denial() {
        for (claims, who) in [
            (json!({"_claim_names": {"groups": "src1"}}), who("groups", "pay")),
            (json!({"hasgroups": true}), who("groups", "pay")),
            (json!({"groups": ["pay"]}), who("groups", "")),
            (json!({}), Who { issuer: Some("sso".into()), subject: Some(String::new()), ..Who::default() }),
            (json!({"email": "a@x.example"}), who("email", "a@x.example")),
            (json!({"email": "a@x.example", "email_verified": false}), who("email", "a@x.example")),
        ] {
            let caller = user(claims);
            assert!(!caller.is(&who) && caller.may_be(&who));
        }
    }
}
