//! Who is calling: a bearer token becomes a [`Caller`], or a [`Refusal`].

mod caller;
mod discovery;
mod jwt;
mod keys;
mod tokens;

use std::sync::{Arc, Weak};

#[cfg(test)]
pub use caller::user;
pub use caller::{Caller, Claims, Principal};
use codeindex_crds::{Access, CodeIndex, Issuer, Manifest, Problem};
use jiff::Timestamp;
pub use jwt::Invalid;
use jwt::{Jwt, KeySet};
pub use keys::{FetchKeys, Keys};
use tokens::{Digest, StaticTokens};
pub use tokens::{TokenValues, digest};

/// Room for the claims of about this many bytes of tokens, so that each signature is checked once.
const REMEMBERED_TOKEN_BYTES: u64 = 8 << 20;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("send a token in the header Authorization: Bearer")]
    Missing,
    #[error("the Authorization header must be sent once, as Bearer and a token")]
    Malformed,
    #[error("the token is refused: {0}")]
    Invalid(#[from] Invalid),
    #[error("the token needs the scopes {}", .required.join(" "))]
    Scopes { issuer: String, required: Vec<String> },
    #[error("the token cannot be checked, because its issuer's keys cannot be fetched; try again shortly")]
    KeysUnavailable,
}

/// A party whose signed tokens we accept.
struct Signer {
    /// `None` for the cluster.
    issuer: Option<Issuer>,
    audiences: Vec<String>,
    keys: Arc<Keys>,
}

#[derive(Clone)]
struct Verified {
    caller: Arc<Caller>,
    expires: f64,
    signer: usize,
    /// The verdict lasts only as long as the keys that gave it.
    keys: Weak<KeySet>,
    token_bytes: u32,
}

/// Applies one version of `spec.access` and of its Secrets.
pub struct Authenticator {
    tokens: StaticTokens,
    signers: Vec<Signer>,
    verified: moka::sync::Cache<Digest, Verified>,
    /// Knows only the cluster, and only the audience of this index's cells. `None` outside a cluster.
    cells: Option<Box<Self>>,
}

impl Authenticator {
    /// Takes over the keys that `earlier` has fetched, so that an edit during an issuer's outage locks nobody out.
    pub fn new(manifest: &Manifest, tokens: &TokenValues, cluster: Option<&Arc<Keys>>, earlier: Option<&Self>) -> Self {
        let access = &manifest.index.spec.access;
        let place = |issuer: &Issuer| (issuer.url.clone(), issuer.jwks_url.clone(), issuer.ca_secret_ref.clone());
        let of_spec = access.issuers.iter().map(|issuer| {
            let same = |signer: &&Signer| signer.issuer.as_ref().is_some_and(|old| place(old) == place(issuer));
            let keys = match earlier.and_then(|earlier| earlier.signers.iter().find(same)) {
                Some(signer) => signer.keys.clone(),
                None => Keys::new(discovery::fetcher(issuer, &manifest.secrets)),
            };
            Signer { issuer: Some(issuer.clone()), audiences: issuer.audiences.clone(), keys }
        });
        let of_cluster = |audiences| cluster.map(|keys| Signer { issuer: None, audiences, keys: keys.clone() });
        let cells = of_cluster(vec![manifest.index.peer_audience()])
            .map(|signer| Self::of(StaticTokens::default(), vec![signer]));
        let signers = of_spec.chain(of_cluster(manifest.index.service_account_audiences())).collect();
        Self { cells: cells.map(Box::new), ..Self::of(StaticTokens::new(tokens), signers) }
    }

    fn of(tokens: StaticTokens, signers: Vec<Signer>) -> Self {
        let verified = moka::sync::Cache::builder()
            .max_capacity(REMEMBERED_TOKEN_BYTES)
            .eviction_policy(moka::policy::EvictionPolicy::lru())
            .weigher(|_, verified: &Verified| verified.token_bytes);
        Self { tokens, signers, verified: verified.build(), cells: None }
    }

    /// Whether the token is that of one of the index's cells, and meant for the others.
    pub async fn verify_cell(&self, token: &str, index: &CodeIndex) -> Result<(), Refusal> {
        let account = self.cells.as_ref().ok_or(Invalid::NotACell)?.authenticate(token).await?;
        let is_peer = matches!(&account.values("sub")[..], [subject] if index.is_peer(subject));
        is_peer.then_some(()).ok_or(Invalid::NotACell.into())
    }

    pub async fn authenticate(&self, token: &str) -> Result<Arc<Caller>, Refusal> {
        let digest = digest(token);
        if let Some(caller) = self.tokens.find(&digest) {
            return Ok(caller.clone());
        }
        let now = Timestamp::now().as_duration().as_secs_f64();
        if let Some(known) = self.verified.get(&digest)
            && now < known.expires
            && self.signers[known.signer].keys.current().is_some_and(|keys| Arc::as_ptr(&keys) == known.keys.as_ptr())
        {
            return Ok(known.caller);
        }

        let jwt = Jwt::parse(token)?;
        let mut refusal = Refusal::from(Invalid::Issuer);
        // One issuer may be listed twice, for different audiences.
        for (position, signer) in self.signers.iter().enumerate() {
            let Some(principal) = signer.principal(&jwt)? else { continue };
            match signer.verify(&jwt, now).await {
                Ok((keys, expires)) => {
                    let caller = Arc::new(Caller::new(principal, jwt.claims));
                    let (keys, token_bytes) = (Arc::downgrade(&keys), token.len() as u32);
                    let verified = Verified { caller: caller.clone(), expires, signer: position, keys, token_bytes };
                    self.verified.insert(digest, verified);
                    return Ok(caller);
                }
                Err(cause) if matches!(refusal, Refusal::Invalid(Invalid::Issuer | Invalid::Audience)) => {
                    refusal = cause;
                }
                Err(_) => {}
            }
        }
        Err(refusal)
    }

    pub fn keep_keys_fresh(&self) {
        self.signers.iter().for_each(|signer| signer.keys.keep_fresh());
    }

    /// Issuers whose keys cannot be fetched. `access` is the spec that this was made from.
    pub fn warnings(&self, access: &Access) -> Vec<Problem> {
        let failed = |cause| format!("cannot fetch the issuer's keys: {cause}");
        let of_issuers = self.signers.iter().take(access.issuers.len()).enumerate().filter_map(|(position, signer)| {
            Some(Problem::new(format!("spec.access.issuers[{position}]"), failed(signer.keys.error()?)))
        });
        let of_cluster = access.grants.iter().position(|grant| grant.to.service_account.is_some()).and_then(|first| {
            let message = match self.signers.get(access.issuers.len()) {
                Some(cluster) => failed(cluster.keys.error()?),
                None => "service accounts can call only a server that runs in their cluster".to_owned(),
            };
            Some(Problem::new(format!("spec.access.grants[{first}].to.serviceAccount"), message))
        });
        of_issuers.chain(of_cluster).collect()
    }
}

impl Signer {
    /// Who the token says is calling, if it is this signer's to verify.
    fn principal(&self, jwt: &Jwt) -> Result<Option<Principal>, Invalid> {
        let (iss, subject) = (jwt.text("iss")?, jwt.text("sub")?);
        Ok(match &self.issuer {
            Some(issuer) => (issuer.url.as_str() == iss)
                .then(|| Principal::User { issuer: issuer.name.clone(), subject: subject.to_owned() }),
            // The cluster's `iss` comes with its keys, and `KeySet::verifies` compares it.
            None => Principal::of_service_account(subject)
                .filter(|_| self.keys.current().is_none_or(|keys| keys.issuer == iss)),
        })
    }

    /// The keys that verify the token, and its expiry.
    async fn verify(&self, jwt: &Jwt<'_>, now: f64) -> Result<(Arc<KeySet>, f64), Refusal> {
        let expires = jwt.check(&self.audiences, now)?;
        let keys = match self.keys.current() {
            Some(keys) if keys.verifies(jwt) => keys,
            Some(keys) if keys.knows_key_of(jwt) => return Err(Invalid::Signature.into()),
            _ => {
                let keys = self.keys.refetch().await.ok_or(Refusal::KeysUnavailable)?;
                keys.verifies(jwt).then_some(keys).ok_or(Invalid::Signature)?
            }
        };
        match &self.issuer {
            Some(issuer) if !jwt.has_scopes(&issuer.required_scopes) => {
                Err(Refusal::Scopes { issuer: issuer.name.clone(), required: issuer.required_scopes.clone() })
            }
            _ => Ok((keys, expires)),
        }
    }
}
