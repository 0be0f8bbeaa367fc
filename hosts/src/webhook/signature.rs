//! How each host proves that a delivery is its own. Every comparison takes constant time.

use aws_lc_rs::{constant_time, digest, hmac};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use codeindex_crds::HostKind;
use jiff::Timestamp;

use super::Delivery;

const MAX_AGE_SECONDS: u64 = 300;

pub(super) fn is_genuine(kind: HostKind, delivery: &Delivery, secret: &str, now: Timestamp) -> bool {
    let signed = |header: &str, prefix: &str| {
        let tag = delivery.header(header).and_then(|value| hex::decode(value.strip_prefix(prefix)?).ok());
        tag.is_some_and(|tag| hmac::verify(&key(secret.as_bytes()), delivery.body, &tag).is_ok())
    };
    match kind {
        HostKind::GitHub | HostKind::Git => signed("x-hub-signature-256", "sha256="),
        HostKind::Gitea => signed("x-gitea-signature", "") || signed("x-forgejo-signature", ""),
        HostKind::BitbucketCloud | HostKind::BitbucketDataCenter => signed("x-hub-signature", "sha256="),
        HostKind::GitLab => {
            is_secret(delivery.header("x-gitlab-token"), secret)
                || has_standard_signature(delivery, secret, now).is_some()
        }
        HostKind::Gerrit => is_secret(delivery.path_secret, secret),
    }
}

fn key(secret: &[u8]) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, secret)
}

/// Compares digests, so that the secret's length does not show either.
fn is_secret(given: Option<&str>, secret: &str) -> bool {
    let hash = |text: &str| digest::digest(&digest::SHA256, text.as_bytes());
    given.is_some_and(|given| {
        constant_time::verify_slices_are_equal(hash(given).as_ref(), hash(secret).as_ref()).is_ok()
    })
}

/// The Standard Webhooks scheme, which GitLab uses with a signing token.
fn has_standard_signature(delivery: &Delivery, secret: &str, now: Timestamp) -> Option<()> {
    let secret = BASE64_STANDARD.decode(secret.strip_prefix("whsec_")?).ok().filter(|secret| !secret.is_empty())?;
    let (id, time) = delivery.header("webhook-id").zip(delivery.header("webhook-timestamp"))?;
    let is_recent = now.as_second().abs_diff(time.parse().ok()?) <= MAX_AGE_SECONDS;
    let mut message = hmac::Context::with_key(&key(&secret));
    message.update(format!("{id}.{time}.").as_bytes());
    message.update(delivery.body);
    let expected = message.sign();
    let tags = delivery.header("webhook-signature")?.split(' ');
    let mut tags = tags.filter_map(|tag| BASE64_STANDARD.decode(tag.strip_prefix("v1,")?).ok());
    (is_recent && tags.any(|tag| constant_time::verify_slices_are_equal(&tag, expected.as_ref()).is_ok())).then_some(())
}
