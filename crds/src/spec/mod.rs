//! The spec. Field comments become `kubectl explain` text, so they are written for users.

mod access;
mod folders;
mod network;
mod pods;
mod semantic;
mod source;
mod values;

use std::collections::BTreeSet;

pub use access::*;
use aws_lc_rs::digest;
pub use folders::*;
use kube::CustomResource;
pub use network::*;
pub use pods::*;
use schemars::JsonSchema;
pub use semantic::*;
use serde::{Deserialize, Serialize};
pub use source::*;
pub use values::*;

use crate::{
    CodeIndexStatus,
    schema::{rule, unique_names},
};

#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "codeindex.dev",
    version = "v1alpha1",
    kind = "CodeIndex",
    plural = "codeindexes",
    namespaced,
    status = "CodeIndexStatus",
    derive = "PartialEq",
    doc = "Mirrors and indexes Git repositories, and serves them to coding agents over MCP.",
    // 40 characters leave room for a cell and a run in the 63 of a Job's name.
    validation = Rule::new("self.metadata.name.matches('^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$')")
        .message("metadata.name must be at most 40 lower-case letters, digits and hyphens, starting with a letter"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Synced", type_ = "string", json_path = ".status.conditions[?(@.type==\"Synced\")].status"),
    printcolumn(name = "Repos", type_ = "integer", json_path = ".status.repositories.searchable"),
    printcolumn(name = "Sync", type_ = "string", json_path = ".status.sync"),
    printcolumn(name = "Last Indexed", type_ = "date", json_path = ".status.lastIndexedTime"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message",
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct CodeIndexSpec {
    /// The Git hosts to mirror.
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = [
        rule("size(self) > 0", "must name at least one source"),
        unique_names(),
    ]))]
    pub sources: Vec<Source>,
    /// Who may call, and which repositories each caller sees.
    pub access: Access,
    /// Time between passes that list repositories and check their refs.
    #[serde(default = "default_interval")]
    pub interval: Span,
    /// A repository that its host has not confirmed for this long is hidden until it does.
    #[serde(default = "default_max_stale")]
    pub max_stale: Span,
    /// Start no more syncs. What is indexed keeps being served, until it is `maxStale` old.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspend: bool,
    #[serde(default)]
    pub files: Files,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default)]
    pub semantic: Semantic,
    #[serde(default)]
    pub server: Server,
    #[serde(default)]
    pub storage: Storage,
    /// Into how many parts the repositories are divided, each with its own volume, search pod and syncs. It can be
    /// raised or lowered while the index serves.
    #[serde(default = "one")]
    #[schemars(with = "Between<1, 32>")]
    pub partitions: u32,
    /// How many copies of each partition there are. Each mirrors and indexes by itself, on its own volume.
    #[serde(default = "one")]
    #[schemars(with = "Between<1, 5>")]
    pub replicas: u32,
    /// The image of this index's pods, instead of the operator's own: for trying an upgrade on one index.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub image: Option<String>,
    /// Secrets to pull the image with, besides those that the operator was given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub image_pull_secrets: Vec<SecretRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<Pods>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network_policy: Option<NetworkPolicy>,
}

fn one() -> u32 {
    1
}

fn default_interval() -> Span {
    Span::from_secs(5 * 60)
}

fn default_max_stale() -> Span {
    Span::from_secs(72 * 3600)
}

/// Which files are indexed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Files {
    /// Globs of files that no tool shows, history included. As in `.gitignore`, a glob without a `/` matches at any
    /// depth, and one that matches a folder hides all that is in it.
    #[schemars(length(max = 1000), inner(length(max = 1024)))]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
    /// Larger files can be found by name and read, but their text is not indexed. At most 64Mi.
    pub max_size: Size,
}

impl Default for Files {
    fn default() -> Self {
        Self { exclude: Vec::new(), max_size: Size::from_bytes(2 << 20) }
    }
}

/// Bounds on each caller and each answer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Limits {
    /// Tool calls that one caller may make in a minute.
    #[schemars(with = "Between<1, 100_000_000>")]
    pub calls_per_minute: u32,
    /// Tool calls that one caller may have in flight.
    #[schemars(with = "Between<1, 10_000>")]
    pub concurrent_calls: u32,
    /// Size of one answer.
    #[schemars(with = "Between<1_000, 1_000_000>")]
    pub answer_bytes: u32,
    /// Files in one page of search results.
    #[schemars(with = "Between<1, 1_000>")]
    pub files: u32,
    /// Lines of context that a caller may ask for around a match.
    #[schemars(with = "Between<0, 100>")]
    pub context_lines: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { calls_per_minute: 600, concurrent_calls: 16, answer_bytes: 8000, files: 50, context_lines: 10 }
    }
}

/// The volume that holds mirrors and indexes. Every replica of every partition has one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-kubernetes-validations" = [rule(
    "has(self.className) == has(oldSelf.className) && (!has(self.className) || self.className == oldSelf.className)",
    "className cannot change: delete the CodeIndex and its claim, and apply it anew",
)]))]
pub struct Storage {
    /// Size of the claim. It can grow if its StorageClass allows that.
    pub size: Size,
    /// The claim's StorageClass, instead of the cluster's default. It cannot be changed later.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub class_name: Option<String>,
    /// Keep a claim when the CodeIndex is deleted or scaled down, for a later cell of the same name to adopt.
    pub retain: bool,
}

impl Default for Storage {
    fn default() -> Self {
        Self { size: Size::from_bytes(20 << 30), class_name: None, retain: true }
    }
}

impl CodeIndexSpec {
    pub fn source(&self, name: &str) -> Option<&Source> {
        self.sources.iter().find(|source| source.name == name)
    }

    /// Changes whenever an edit could change what is indexed.
    pub fn sync_fingerprint(&self) -> String {
        fingerprint(&(&self.sources, &self.files))
    }
}

impl Files {
    pub const LARGEST_MAX_SIZE: u64 = 64 << 20;

    /// Changes whenever the same commit would be indexed differently.
    pub fn fingerprint(&self) -> String {
        fingerprint(&(&self.exclude, self.max_size.bytes()))
    }
}

/// A short name for exactly this value.
pub fn fingerprint(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).expect("the spec is plain data");
    hex::encode(&digest::digest(&digest::SHA256, &json).as_ref()[..8])
}

impl CodeIndex {
    /// The Secrets that a sync needs. It gets no others.
    pub fn sync_secrets(&self) -> BTreeSet<&str> {
        let of_sources = self.spec.sources.iter().flat_map(|source| {
            [source.secret_ref.as_ref(), source.ca_secret_ref.as_ref(), source.ssh.as_ref().map(|ssh| &ssh.secret_ref)]
        });
        names(of_sources.chain(self.spec.semantic.model().into_iter().flat_map(Embeddings::secrets)))
    }

    /// The Secrets that the server needs. Mirroring credentials are not among them.
    pub fn server_secrets(&self) -> BTreeSet<&str> {
        let access = &self.spec.access;
        let of_sources = self.spec.sources.iter().flat_map(|source| {
            let permissions = source.permissions.as_ref();
            [
                source.webhook.as_ref().map(|webhook| &webhook.secret_ref),
                permissions.map(|permissions| &permissions.secret_ref),
                permissions.and(source.ca_secret_ref.as_ref()),
            ]
        });
        let of_tokens = access.tokens.iter().map(|token| Some(&token.secret_ref));
        let of_issuers = access.issuers.iter().map(|issuer| issuer.ca_secret_ref.as_ref());
        // A hub is only ever asked by a sync.
        let endpoint = self.spec.semantic.model().filter(|model| model.endpoint.is_some());
        names(of_sources.chain(of_tokens).chain(of_issuers).chain(endpoint.into_iter().flat_map(Embeddings::secrets)))
    }
}

fn names<'a>(references: impl Iterator<Item = Option<&'a SecretRef>>) -> BTreeSet<&'a str> {
    references.flatten().map(|reference| reference.name.as_str()).collect()
}
