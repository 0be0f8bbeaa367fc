//! What a stand-in serves, whichever host it plays.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use axum::body::Bytes;
use codeindex_crds::{RepoFacts, Visibility};

use super::call::Reply;
use crate::repo::Repo;

/// The service account that mirrors.
pub const BOT: &str = "bot";
/// The account that may ask about others.
pub const ADMIN: &str = "root";

#[derive(Clone, Debug)]
pub struct Hosted {
    pub id: u64,
    /// Change it to rename or transfer the repository.
    pub path: String,
    pub facts: RepoFacts,
    /// Who may read the code.
    pub readers: BTreeSet<String>,
    /// Who may see the repository but not its code, on hosts that have such a role.
    pub visitors: BTreeSet<String>,
    /// The listing's change hint. Nothing moves it but the test.
    pub pushed_at: String,
    pub(super) git_dir: PathBuf,
}

#[derive(Clone, Debug, Default)]
pub struct User {
    pub id: u64,
    pub login: String,
    /// Change it to rotate or revoke the token.
    pub token: String,
    pub admin: bool,
    pub blocked: bool,
    /// Who the single sign-on says this is.
    pub subject: String,
    /// Set when a GitHub App's installation on this owner is acting.
    pub(super) installation: Option<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Throttle {
    /// How many of the next requests are refused.
    pub requests: usize,
    /// 429, or GitHub's 403.
    pub status: u16,
    pub retry_after: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub struct Faults {
    /// Lowers the host's own page size.
    pub page_size: Option<usize>,
    /// This page of every list, counted from 1, answers 500.
    pub failing_page: Option<usize>,
    /// Every request answers 503.
    pub down: bool,
    /// Requests wait for as long as this is set.
    pub hangs: bool,
    /// A fetch gets half of its pack.
    pub cuts_packs: bool,
    pub throttle: Option<Throttle>,
    /// Drops these request headers, as a proxy might. Without `authorization` everyone is anonymous.
    pub dropped_headers: Vec<&'static str>,
    /// Git requests are redirected to the same path under this URL.
    pub git_redirect: Option<String>,
    /// By path: the pack that a first fetch gets, whatever it asks for.
    pub packs: BTreeMap<String, Vec<u8>>,
    /// GitHub leaves organisations with single sign-on out of a token's own list.
    pub partial_sso: bool,
    /// Seconds for which a GitHub App's new tokens last, instead of an hour.
    pub token_lifetime: Option<i64>,
}

#[derive(Debug, Default)]
pub struct World {
    pub repos: Vec<Hosted>,
    pub users: Vec<User>,
    pub faults: Faults,
    /// Each request so far, as `GET /route?query` below the host's URL.
    pub requests: Vec<String>,
    pub packs_cut: usize,
    /// A GitHub App's live tokens, and the owner that each is for.
    pub installation_tokens: BTreeMap<String, String>,
    /// The account that registered the GitHub App. `None` is an enterprise.
    pub app_owner: Option<String>,
    /// What git has answered, once [`World::freeze`] has been called.
    pub(super) git_replies: Option<HashMap<(String, Bytes), Reply>>,
    pub(super) app_key: Vec<u8>,
    last_id: u64,
}

impl World {
    pub(super) fn new() -> Self {
        let mut world = Self::default();
        world.add_user(BOT);
        world.add_user(ADMIN).admin = true;
        world
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// Adds an account whose address is `<login>@example.test` and whose subject is `sub-<login>`.
    pub fn add_user(&mut self, login: &str) -> &mut User {
        let (id, token) = (self.next_id(), format!("secret-{login}-{:x}", rand::random::<u64>()));
        self.users.push(User { id, login: login.into(), token, subject: format!("sub-{login}"), ..User::default() });
        self.user(login)
    }

    /// Serves `repo` at `path`, private and readable by [`BOT`]. One `repo` may be served at many paths.
    pub fn host(&mut self, path: &str, repo: &Repo) -> &mut Hosted {
        let hosted = Hosted {
            id: self.next_id(),
            path: path.into(),
            facts: RepoFacts::default(),
            readers: [BOT.into()].into(),
            visitors: BTreeSet::new(),
            pushed_at: "2026-01-01T10:00:00Z".into(),
            git_dir: repo.path.join(".git"),
        };
        self.repos.push(hosted);
        self.repo(path)
    }

    /// Promises that no repository changes until this is called again, so that git need answer each question only once.
    pub fn freeze(&mut self) {
        self.git_replies = Some(HashMap::new());
    }

    pub fn repo(&mut self, path: &str) -> &mut Hosted {
        self.repos.iter_mut().find(|repo| repo.path == path).expect("the stand-in has this repository")
    }

    pub fn user(&mut self, login: &str) -> &mut User {
        self.users.iter_mut().find(|user| user.login == login).expect("the stand-in has this account")
    }

    /// How many requests so far contain `text`.
    pub fn count(&self, text: &str) -> usize {
        self.requests.iter().filter(|request| request.contains(text)).count()
    }

    pub(super) fn find_repo(&self, path: &str) -> Option<&Hosted> {
        self.repos.iter().find(|repo| repo.path.eq_ignore_ascii_case(path))
    }

    /// Finds an account as loosely as hosts do: by id, or by login in any case.
    pub(super) fn find_user(&self, name: &str) -> Option<&User> {
        self.users.iter().find(|user| user.id.to_string() == name || user.login.eq_ignore_ascii_case(name))
    }

    pub(super) fn holder_of(&self, token: &str) -> Option<&User> {
        self.users.iter().find(|user| user.token == token && !user.blocked)
    }

    pub(super) fn has_owner(&self, owner: &str) -> bool {
        self.repos.iter().any(|repo| repo.is_under(owner))
    }
}

impl User {
    pub fn email(&self) -> String {
        format!("{}@example.test", self.login)
    }
}

impl Hosted {
    pub(super) fn owner(&self) -> &str {
        self.path.split('/').next().unwrap_or_default()
    }

    pub(super) fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub(super) fn is_under(&self, owner: &str) -> bool {
        self.path.to_lowercase().starts_with(&format!("{}/", owner.to_lowercase()))
    }

    pub(super) fn is_public(&self) -> bool {
        self.facts.visibility == Visibility::Public
    }

    /// Blocked users keep their memberships, as on the real hosts.
    pub(super) fn has_reader(&self, user: Option<&User>) -> bool {
        user.is_some_and(|user| {
            self.readers.contains(&user.login) && user.installation.as_ref().is_none_or(|owner| self.is_under(owner))
        })
    }

    pub(super) fn has_member(&self, user: Option<&User>) -> bool {
        self.has_reader(user) || user.is_some_and(|user| self.visitors.contains(&user.login))
    }

    pub(super) fn is_readable_by(&self, user: Option<&User>) -> bool {
        let is_open_to = |user: &User| user.admin || self.facts.visibility == Visibility::Internal;
        self.is_public() || self.has_reader(user) || user.is_some_and(is_open_to)
    }

    pub(super) fn is_visible_to(&self, user: Option<&User>) -> bool {
        self.is_readable_by(user) || self.has_member(user)
    }
}
