//! Webhook deliveries. The body is only a hint: what gets indexed always comes from the host.

mod delivery;
mod event;
mod signature;

use codeindex_crds::{GitHost, HostKind, Secrets, Source};
use delivery::Delivery;
pub use delivery::{Event, MAX_BODY_BYTES, Refusal};
use http::HeaderMap;
use jiff::Timestamp;
use secrecy::ExposeSecret;

/// Checks a delivery by its host's scheme, and only then reads it. `path_secret` is the segment after
/// `/hooks/<source>/`, which stands in for a signature on Gerrit.
pub fn verify(
    source: &Source,
    secrets: &Secrets,
    headers: &HeaderMap,
    path_secret: Option<&str>,
    body: &[u8],
) -> Result<Event, Refusal> {
    let ((kind, _), webhook) = source.host().zip(source.webhook.as_ref()).ok_or(Refusal::NotEnabled)?;
    if body.len() > MAX_BODY_BYTES {
        return Err(Refusal::TooLarge);
    }
    let secret = secrets.read(&webhook.secret_ref, "token").map_err(|error| Refusal::NoSecret(error.to_string()))?;
    let delivery = Delivery { headers, path_secret, body };
    let mut accepted = [secret].into_iter().chain(secrets.previous(&webhook.secret_ref));
    if !accepted.any(|secret| signature::is_genuine(kind, &delivery, secret.expose_secret(), Timestamp::now())) {
        return Err(Refusal::Forged);
    }
    match kind {
        HostKind::GitHub => event::github(&delivery),
        HostKind::Gitea => event::gitea(&delivery),
        HostKind::GitLab => event::gitlab(&delivery),
        HostKind::Gerrit => event::gerrit(&delivery),
        HostKind::BitbucketCloud => event::bitbucket_cloud(&delivery),
        HostKind::BitbucketDataCenter => event::bitbucket_data_center(&delivery),
        HostKind::Git => event::git(&delivery, |named| {
            let mut entries = source.git.iter().flat_map(|git| &git.repos);
            Some(GitHost::path_of(named)).filter(|path| entries.any(|entry| GitHost::path_of(entry) == *path))
        }),
    }
}

#[cfg(test)]
mod tests;
