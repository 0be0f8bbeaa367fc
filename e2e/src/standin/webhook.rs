//! Webhook deliveries, shaped and signed as each host does.

use anyhow::Result;
use aws_lc_rs::hmac;
use codeindex_crds::HostKind;
use reqwest::StatusCode;
use reqwest::blocking::Client;
use serde_json::{Value, json};

use super::{StandIn, bitbucket_cloud, bitbucket_data_center, forgejo, github};

impl StandIn {
    /// Tells `hook_url`, such as `<server>/hooks/<source>`, of a push to `path`.
    pub fn deliver_push(&self, hook_url: &str, secret: &str, path: &str) -> Result<StatusCode> {
        let repo = self.world().repo(path).clone();
        let (event, payload) = match self.kind {
            HostKind::GitHub => ("push", json!({"ref": "refs/heads/main", "repository": github::repo_json(&repo)})),
            HostKind::Gitea => {
                ("push", json!({"ref": "refs/heads/main", "repository": forgejo::repo_json(&repo, None)}))
            }
            HostKind::GitLab => {
                let project = json!({"id": repo.id, "path_with_namespace": path});
                (
                    "Push Hook",
                    json!({"object_kind": "push", "event_name": "push", "project_id": repo.id, "project": project}),
                )
            }
            HostKind::Gerrit => {
                ("", json!({"type": "ref-updated", "refUpdate": {"project": path, "refName": "refs/heads/main"}}))
            }
            HostKind::BitbucketCloud => ("repo:push", json!({"repository": bitbucket_cloud::repo_json(&repo)})),
            HostKind::BitbucketDataCenter => {
                ("repo:refs_changed", json!({"repository": bitbucket_data_center::repo_json(&repo)}))
            }
            HostKind::Git => ("", json!({"repo": path})),
        };
        self.deliver(hook_url, secret, event, &payload)
    }

    /// Tells `hook_url` that a repository was created or renamed. A `git` source has no such event, and refuses it.
    pub fn deliver_listing_change(&self, hook_url: &str, secret: &str) -> Result<StatusCode> {
        let (event, payload) = match self.kind {
            HostKind::GitHub | HostKind::Gitea | HostKind::Git => ("repository", json!({"action": "created"})),
            HostKind::GitLab => ("System Hook", json!({"event_name": "project_create"})),
            HostKind::Gerrit => ("", json!({"type": "project-created"})),
            HostKind::BitbucketCloud => ("repo:created", json!({})),
            HostKind::BitbucketDataCenter => ("repo:modified", json!({})),
        };
        self.deliver(hook_url, secret, event, &payload)
    }

    fn deliver(&self, hook_url: &str, secret: &str, event: &str, payload: &Value) -> Result<StatusCode> {
        let body = payload.to_string();
        let tag = hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body.as_bytes()));
        let url = if self.kind == HostKind::Gerrit { format!("{hook_url}/{secret}") } else { hook_url.to_owned() };
        let request = Client::builder().no_proxy().tls_certs_only([]).build()?.post(url);
        let request = match self.kind {
            HostKind::GitHub => {
                request.header("x-github-event", event).header("x-hub-signature-256", format!("sha256={tag}"))
            }
            HostKind::Gitea => request.header("x-forgejo-event", event).header("x-forgejo-signature", tag),
            HostKind::GitLab => request.header("x-gitlab-event", event).header("x-gitlab-token", secret),
            HostKind::Gerrit => request,
            HostKind::Git => request.header("x-hub-signature-256", format!("sha256={tag}")),
            HostKind::BitbucketCloud | HostKind::BitbucketDataCenter => {
                request.header("x-event-key", event).header("x-hub-signature", format!("sha256={tag}"))
            }
        };
        Ok(request.header("content-type", "application/json").body(body).send()?.status())
    }
}
