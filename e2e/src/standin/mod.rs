//! Stand-ins for the Git hosts that cannot run in a test, written from their published contracts.
//!
//! Each serves real repositories through `git http-backend`, and is as awkward as its host can be: it lives under a
//! subpath, believes that its address is [`FOREIGN_URL`], filters lists after paging them, sends extra and null fields,
//! and takes a credential only in the form that the host does. [`World`] holds what it serves and how it misbehaves.

mod bitbucket_cloud;
mod bitbucket_data_center;
mod call;
mod forgejo;
mod gerrit;
mod git;
mod github;
mod gitlab;
pub mod network;
mod server;
pub mod sshd;
mod webhook;
mod world;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Result;
use codeindex_crds::HostKind;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use self::network::Authority;
pub use self::world::{ADMIN, BOT, Faults, Hosted, Throttle, User, World};
use crate::local::Site;
use crate::repo::Repo;

/// Where a stand-in's links and clone URLs point. Nothing is there.
pub const FOREIGN_URL: &str = "https://elsewhere.invalid";
/// What [`StandIn::install`] sets as the webhook's secret.
pub const HOOK_SECRET: &str = "a-test-secret-for-webhooks";
const SUBPATH: &str = "/under/here";

/// A running stand-in. It has the accounts [`BOT`] and [`ADMIN`], and ends when dropped.
pub struct StandIn {
    /// [`HostKind::Gitea`] plays Forgejo.
    pub kind: HostKind,
    pub address: SocketAddr,
    /// The private CA's certificate, if it serves HTTPS.
    pub ca: Option<String>,
    world: Arc<Mutex<World>>,
    _runtime: Runtime,
    folder: TempDir,
}

impl StandIn {
    pub fn start(kind: HostKind) -> Result<Self> {
        Self::start_on(kind, Ipv4Addr::LOCALHOST.into())
    }

    /// For an address of this machine that pods can reach.
    pub fn start_on(kind: HostKind, ip: IpAddr) -> Result<Self> {
        Self::start_with(kind, ip, None)
    }

    /// Serves HTTPS, with a certificate from a new private CA.
    pub fn start_tls(kind: HostKind) -> Result<Self> {
        Self::start_with(kind, Ipv4Addr::LOCALHOST.into(), Some(Authority::new()?))
    }

    fn start_with(kind: HostKind, ip: IpAddr, authority: Option<Authority>) -> Result<Self> {
        let world = Arc::new(Mutex::new(World::new()));
        let ca = authority.as_ref().map(|authority| authority.pem.clone());
        let (runtime, address) = server::start(kind, ip, world.clone(), authority)?;
        Ok(Self { kind, address, ca, world, _runtime: runtime, folder: tempfile::tempdir()? })
    }

    pub fn url(&self) -> String {
        format!("{}://{}{SUBPATH}", if self.ca.is_some() { "https" } else { "http" }, self.address)
    }

    /// What it serves, and its faults. Requests wait while this is held.
    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock()
    }

    /// Creates an empty private repository that [`BOT`] can read. A commit in it is a push to the host.
    pub fn repo(&self, path: &str) -> Result<Repo> {
        let repo = Repo::create(self.folder.path().join(rand::random::<u64>().to_string()))?;
        self.world().host(path, &repo);
        Ok(repo)
    }

    /// A source's field for this host, such as `{"github": {"url": …}}`. A `git` source names today's repositories.
    pub fn source(&self) -> Value {
        let mut source = json!({self.kind.to_string(): {"url": self.url()}});
        if self.kind == HostKind::Git {
            source["git"]["repos"] = self.world().repos.iter().map(|repo| format!("{}.git", repo.path)).collect();
        }
        source
    }

    /// The keys of a Secret with this account's current token.
    pub fn credential(&self, login: &str) -> Vec<(&'static str, String)> {
        let user = self.world().user(login).clone();
        let username = match self.kind {
            HostKind::Gerrit | HostKind::Git => Some(user.login.clone()),
            HostKind::BitbucketCloud => Some(user.email()),
            _ => None,
        };
        [("token", user.token)].into_iter().chain(username.map(|username| ("username", username))).collect()
    }

    /// The keys of a Secret for a GitHub App, installed wherever [`BOT`] can read and on those repositories.
    pub fn github_app(&self) -> Result<Vec<(&'static str, String)>> {
        let (public_key, pem) = github::new_app_key()?;
        self.world().app_key = public_key;
        Ok(vec![("appId", github::APP_ID.to_string()), ("privateKey", pem)])
    }

    /// Makes this host the site's only source, mirrored as [`BOT`] with the Secret `<name>-reader`, and with a webhook.
    pub fn install(&self, site: &mut Site, name: &str) {
        let (reader, hook, ca) = (format!("{name}-reader"), format!("{name}-hook"), format!("{name}-ca"));
        let mut source = self.source();
        source["name"] = json!(name);
        source["secretRef"] = json!({"name": reader});
        source["webhook"] = json!({"secretRef": {"name": hook}});
        for (key, value) in self.credential(BOT) {
            site.secret(&reader, key, &value);
        }
        site.secret(&hook, "token", HOOK_SECRET);
        if let Some(pem) = &self.ca {
            site.secret(&ca, "ca.crt", pem);
            source["caSecretRef"] = json!({"name": ca});
        }
        site.spec["sources"] = json!([source]);
    }
}
