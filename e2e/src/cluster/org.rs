use std::{
    path::Path,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::Namespace;
use crate::{gitea::Gitea, repo::Repo};

/// The token named `all`, which [`Org::index`] grants every repository.
pub const TOKEN: &str = crate::local::TOKEN;
pub const HOOK_SECRET: &str = "what-gitea-signs-its-webhooks-with";

/// A private organisation on a real Gitea, named after a namespace, and a service account that is a member of it.
pub struct Org {
    pub gitea: Arc<Gitea>,
    pub name: String,
    /// The service account's login and token.
    pub reader: String,
    pub reader_token: String,
    folder: TempDir,
}

impl Org {
    /// The account can read the repositories that [`Org::repo`] makes. `namespace` gets the Secrets that
    /// [`Org::index`] names.
    pub fn create(namespace: &Namespace) -> Result<Self> {
        // Scenarios that overlap share one Gitea, and the last of them stops it.
        static SHARED: Mutex<Weak<Gitea>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        let gitea = shared.upgrade().map_or_else(|| Gitea::start_on(namespace.cluster.host_ip).map(Arc::new), Ok)?;
        *shared = Arc::downgrade(&gitea);

        let (name, reader) = (namespace.name.clone(), format!("{}-reader", namespace.name));
        gitea.create_user(&reader)?;
        gitea.create_org(&name)?;
        gitea.create_team(&name, "members", &["repo.issues"], &[&reader], &[])?;
        let reader_token = gitea.token(&reader)?;
        // With the newline that `echo` leaves.
        namespace.secret("reader", &format!("{reader_token}\n"))?;
        namespace.secret("all", &format!("{TOKEN}\n"))?;
        namespace.secret("hook", HOOK_SECRET)?;
        Ok(Self { gitea, name, reader, reader_token, folder: tempfile::tempdir()? })
    }

    /// A repository that the service account can read, with the one file `main.rs` that defines `fn hello`.
    pub fn repo(&self, name: &str) -> Result<Repo> {
        let repo = self.local_repo(name)?;
        repo.commit(&[("main.rs", format!("fn hello() {{\n    println!(\"from {name}\");\n}}\n"))])?;
        self.import(name, &repo)?;
        Ok(repo)
    }

    /// A repository that the service account can read, with the files under `source`.
    pub fn real_repo(&self, name: &str, source: &Path) -> Result<()> {
        let repo = self.local_repo(name)?;
        repo.git(["--work-tree".as_ref(), source.as_os_str(), "add".as_ref(), "--all".as_ref()])?;
        repo.git(["checkout", "--", "."])?;
        repo.commit_all("Import")?;
        self.import(name, &repo)
    }

    /// An empty repository that is not on the host yet.
    pub fn local_repo(&self, name: &str) -> Result<Repo> {
        Repo::create(self.folder.path().join(name))
    }

    /// Copies a repository to the host, and lets the service account read it.
    pub fn import(&self, name: &str, repo: &Repo) -> Result<()> {
        self.gitea.import_repo(&self.path(name), &repo.path)?;
        self.gitea.add_reader(&self.path(name), &self.reader)
    }

    /// Commits one file and pushes it.
    pub fn push(&self, name: &str, path: &str, content: &str) -> Result<()> {
        let repo = Repo { path: self.folder.path().join(name) };
        repo.commit(&[(path, content)])?;
        repo.push(&self.gitea.push_url(&self.path(name)))
    }

    /// A repository's path on the host.
    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.name)
    }

    /// What `<repository> <path>`, or a repository alone, is called in answers.
    pub fn served(&self, name: &str) -> String {
        format!("git/{}", self.path(name))
    }

    /// A CodeIndex over this organisation, which only an edit or a webhook makes sync again.
    pub fn index(&self, name: &str) -> Value {
        let source = json!({
            "name": "git",
            "gitea": {"url": self.gitea.url()},
            "secretRef": {"name": "reader"},
            "owners": [self.name],
            "webhook": {"secretRef": {"name": "hook"}},
        });
        let access = json!({
            "tokens": [{"name": "all", "secretRef": {"name": "all"}}],
            "grants": [{"to": {"token": "all"}, "repos": ["**"]}],
        });
        json!({
            "apiVersion": "codeindex.dev/v1alpha1",
            "kind": "CodeIndex",
            "metadata": {"name": name},
            "spec": {"interval": "1h", "sources": [source], "access": access, "limits": {"callsPerMinute": 1_000_000}},
        })
    }
}
