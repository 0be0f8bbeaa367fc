//! A real Gitea in a temporary folder, with helpers for what scenarios set up on it.

use std::fs::{self, File};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::programs::{output, tool};
use crate::repo::git;

/// The site administrator's login.
pub const ADMIN: &str = "root";
/// Every account's password.
pub const PASSWORD: &str = "test-only";
/// The least scopes that mirroring needs.
pub const MIRROR_SCOPES: &[&str] = &["read:repository", "read:user", "read:organization"];

/// Who runs servers when the tests run as root.
pub(crate) const NOBODY: u32 = 65534;

/// A running Gitea. Dropping it ends the server and deletes its data.
pub struct Gitea {
    server: Child,
    home: Home,
    address: SocketAddr,
    admin_token: String,
    client: Client,
}

impl Gitea {
    /// Starts on loopback.
    pub fn start() -> Result<Self> {
        Self::start_on(Ipv4Addr::LOCALHOST.into())
    }

    /// Starts on a free port of `ip`, and returns once the API answers.
    pub fn start_on(ip: IpAddr) -> Result<Self> {
        Self::start_with(ip, "")
    }

    /// Like [`Self::start_on`], with more sections for `app.ini`.
    pub fn start_with(ip: IpAddr, more_settings: &str) -> Result<Self> {
        let address = TcpListener::bind((ip, 0)).with_context(|| format!("find a free port on {ip}"))?.local_addr()?;
        let home = Home::create(address, more_settings)?;
        let client = Client::builder().no_proxy().timeout(Duration::from_secs(120)).build()?;
        let log = File::create(home.log())?;
        let server = home.gitea().arg("web").stdout(log.try_clone()?).stderr(log).spawn().context("start gitea")?;
        let mut gitea = Self { server, home, address, admin_token: String::new(), client };
        gitea.wait_until_up()?;
        output(
            gitea.home.gitea().args(["admin", "user", "create", "--admin", "--must-change-password=false"]).args([
                "--username",
                ADMIN,
                "--password",
                PASSWORD,
                "--email",
                "root@example.test",
            ]),
        )?;
        gitea.admin_token = gitea.token_with(ADMIN, &["all"])?;
        Ok(gitea)
    }

    fn wait_until_up(&mut self) -> Result<()> {
        let deadline = Instant::now() + Duration::from_secs(180);
        let health = format!("{}/api/healthz", self.url());
        while !self.client.get(&health).send().is_ok_and(|answer| answer.status().is_success()) {
            if self.server.try_wait()?.is_some() || Instant::now() > deadline {
                bail!("gitea did not start:\n{}", fs::read_to_string(self.home.log())?);
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    /// The base URL, without a trailing slash.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The administrator's token, with every scope.
    pub fn admin_token(&self) -> &str {
        &self.admin_token
    }

    /// Where `git push` can write to `owner/name`, as the administrator.
    pub fn push_url(&self, path: &str) -> String {
        format!("http://{ADMIN}:{}@{}/{path}.git", self.admin_token, self.address)
    }

    /// Calls `/api/v1{route}` as the administrator. A null `body` sends none; any status but 2xx is an error.
    pub fn api(&self, method: Method, route: &str, body: Value) -> Result<Value> {
        send(self.request(method, route).bearer_auth(&self.admin_token), body).with_context(|| format!("call {route}"))
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        self.client.request(method, format!("{}/api/v1{route}", self.url()))
    }

    /// Creates a user whose address is `<login>@example.test`.
    pub fn create_user(&self, login: &str) -> Result<()> {
        let email = format!("{login}@example.test");
        let user = json!({"username": login, "email": email, "password": PASSWORD, "must_change_password": false});
        self.api(Method::POST, "/admin/users", user).map(drop)
    }

    /// Forbids the user to sign in, leaving their memberships in place.
    pub fn block_user(&self, login: &str) -> Result<()> {
        // Every edit must restate how the user signs in.
        let user = self.api(Method::GET, &format!("/users/{login}"), Value::Null)?;
        let name = user["login_name"].as_str().filter(|name| !name.is_empty()).unwrap_or(login);
        let change = json!({"login_name": name, "source_id": user["source_id"], "prohibit_login": true});
        self.api(Method::PATCH, &format!("/admin/users/{login}"), change).map(drop)
    }

    /// Adds an OAuth2 authentication source, which nothing contacts, and returns its id.
    pub fn create_auth_source(&self, name: &str) -> Result<u64> {
        let provider = ["--name", name, "--provider", "github", "--key", "unused", "--secret", "unused"];
        output(self.home.gitea().args(["admin", "auth", "add-oauth"]).args(provider))?;
        let table = output(self.home.gitea().args(["admin", "auth", "list"]))?;
        let id = table.lines().find_map(|row| {
            let mut cells = row.split_whitespace();
            cells.next().filter(|_| cells.next() == Some(name))
        });
        Ok(id.context("find the new authentication source")?.parse()?)
    }

    /// Records that the user signs in through `source` as `subject`.
    pub fn link_identity(&self, login: &str, source: u64, subject: &str) -> Result<()> {
        let change = json!({"login_name": subject, "source_id": source});
        self.api(Method::PATCH, &format!("/admin/users/{login}"), change).map(drop)
    }

    /// A new token with [`MIRROR_SCOPES`].
    pub fn token(&self, login: &str) -> Result<String> {
        self.token_with(login, MIRROR_SCOPES)
    }

    /// A new token with these scopes.
    pub fn token_with(&self, login: &str, scopes: &[&str]) -> Result<String> {
        let request = self.request(Method::POST, &format!("/users/{login}/tokens")).basic_auth(login, Some(PASSWORD));
        let created = send(request, json!({"name": format!("t{}", rand::random::<u64>()), "scopes": scopes}))?;
        Ok(created["sha1"].as_str().context("read the new token")?.to_owned())
    }

    /// Deletes all of a user's tokens.
    pub fn revoke_tokens(&self, login: &str) -> Result<()> {
        let call =
            |method, route: String| send(self.request(method, &route).basic_auth(login, Some(PASSWORD)), json!(null));
        for token in call(Method::GET, format!("/users/{login}/tokens"))?.as_array().into_iter().flatten() {
            call(Method::DELETE, format!("/users/{login}/tokens/{}", token["id"]))?;
        }
        Ok(())
    }

    /// Creates an organisation that only its members can see.
    pub fn create_org(&self, name: &str) -> Result<()> {
        self.api(Method::POST, "/orgs", json!({"username": name, "visibility": "private"})).map(drop)
    }

    /// Creates a team whose `members` may read `units` (such as `repo.code` or `repo.issues`) of the organisation's
    /// repositories named in `repos`, or of all of them if that is empty. Returns its id.
    pub fn create_team(&self, org: &str, name: &str, units: &[&str], members: &[&str], repos: &[&str]) -> Result<u64> {
        let units: serde_json::Map<_, _> = units.iter().map(|unit| ((*unit).to_owned(), json!("read"))).collect();
        let team = json!({"name": name, "permission": "read", "units_map": units, "includes_all_repositories": repos.is_empty()});
        let id = id_of(&self.api(Method::POST, &format!("/orgs/{org}/teams"), team)?)?;
        for member in members {
            self.api(Method::PUT, &format!("/teams/{id}/members/{member}"), Value::Null)?;
        }
        for repo in repos {
            self.api(Method::PUT, &format!("/teams/{id}/repos/{org}/{repo}"), Value::Null)?;
        }
        Ok(id)
    }

    /// Takes a user out of a team.
    pub fn remove_member(&self, team: u64, login: &str) -> Result<()> {
        self.api(Method::DELETE, &format!("/teams/{team}/members/{login}"), Value::Null).map(drop)
    }

    /// Creates the empty private repository `owner/name`, whose default branch is `main`. Returns its id.
    pub fn create_repo(&self, path: &str) -> Result<u64> {
        let (owner, name) = path.split_once('/').context("a repository's path is owner/name")?;
        let repo = json!({"name": name, "private": true, "default_branch": "main"});
        id_of(&self.api(Method::POST, &format!("/admin/users/{owner}/repos"), repo)?)
    }

    /// Creates the private repository `owner/name` as a copy of a local one. Much faster than a push, which starts
    /// Gitea's hooks three times.
    pub fn import_repo(&self, path: &str, local: &Path) -> Result<()> {
        let bare = self.folder_of(path);
        output(git().args(["clone", "--quiet", "--bare", "--no-hardlinks"]).arg(local).arg(&bare))?;
        if is_root() {
            let owner = format!("{NOBODY}:{NOBODY}");
            output(Command::new("chown").args(["-R", &owner]).arg(&bare))?;
            chown(bare.parent().context("find the owner's folder")?, Some(NOBODY), Some(NOBODY))?;
        }
        self.api(Method::POST, &format!("/admin/unadopted/{path}"), Value::Null).map(drop)
    }

    /// Where Gitea keeps the bare repository `owner/name`.
    pub fn folder_of(&self, path: &str) -> PathBuf {
        self.home.path().join("repositories").join(format!("{}.git", path.to_lowercase()))
    }

    /// Changes a repository's settings, such as `{"name": "new"}`, `{"archived": true}` or `{"private": false}`.
    pub fn edit_repo(&self, path: &str, change: Value) -> Result<()> {
        self.api(Method::PATCH, &format!("/repos/{path}"), change).map(drop)
    }

    /// Deletes a repository.
    pub fn delete_repo(&self, path: &str) -> Result<()> {
        self.api(Method::DELETE, &format!("/repos/{path}"), Value::Null).map(drop)
    }

    /// Lets a user read one repository.
    pub fn add_reader(&self, path: &str, login: &str) -> Result<()> {
        self.api(Method::PUT, &format!("/repos/{path}/collaborators/{login}"), json!({"permission": "read"})).map(drop)
    }

    /// Undoes [`Self::add_reader`].
    pub fn remove_reader(&self, path: &str, login: &str) -> Result<()> {
        self.api(Method::DELETE, &format!("/repos/{path}/collaborators/{login}"), Value::Null).map(drop)
    }

    /// Sends an organisation's push, ref and repository events to `url`, signed with `secret`.
    pub fn create_webhook(&self, org: &str, url: &str, secret: &str) -> Result<()> {
        let hook = json!({
            "type": "gitea",
            "active": true,
            "events": ["push", "create", "delete", "repository"],
            "config": {"url": url, "content_type": "json", "secret": secret},
        });
        self.api(Method::POST, &format!("/orgs/{org}/hooks"), hook).map(drop)
    }
}

impl Drop for Gitea {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

/// Gitea's folder, and a copy of the program that its user can reach.
struct Home {
    folder: TempDir,
    program: PathBuf,
}

impl Home {
    fn create(address: SocketAddr, more_settings: &str) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("gitea-").tempdir()?;
        let root = folder.path();
        let mut program = tool("gitea")?.canonicalize()?;
        fs::create_dir(root.join("repositories"))?;
        fs::write(root.join("app.ini"), settings(address, root) + more_settings)?;
        if is_root() {
            for owned in ["", "repositories", "app.ini"] {
                chown(root.join(owned), Some(NOBODY), Some(NOBODY))?;
            }
            let is_open = |path: &Path| path.metadata().is_ok_and(|meta| meta.permissions().mode() & 0o001 != 0);
            if !program.ancestors().all(is_open) {
                let copy = root.join("gitea");
                fs::hard_link(&program, &copy).or_else(|_| fs::copy(&program, &copy).map(drop))?;
                program = copy;
            }
        }
        Ok(Self { folder, program })
    }

    fn path(&self) -> &Path {
        self.folder.path()
    }

    fn log(&self) -> PathBuf {
        self.path().join("server.log")
    }

    fn gitea(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("HOME", self.path()).env("USER", "gitea").current_dir(self.path()).stdin(Stdio::null());
        command.arg("--work-path").arg(self.path()).arg("--config").arg(self.path().join("app.ini"));
        if is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

fn settings(address: SocketAddr, root: &Path) -> String {
    format!(
        "[server]
HTTP_ADDR = {ip}
HTTP_PORT = {port}
ROOT_URL = http://{address}/
LOCAL_ROOT_URL = http://{address}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[repository]
ROOT = {root}/repositories
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$100$50
[webhook]
ALLOWED_HOST_LIST = private,loopback
DELIVER_TIMEOUT = 30
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
",
        ip = address.ip(),
        port = address.port(),
        root = root.display(),
    )
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn send(request: RequestBuilder, body: Value) -> Result<Value> {
    let answer = if body.is_null() { request } else { request.json(&body) }.send()?;
    let (status, text) = (answer.status(), answer.text()?);
    ensure!(status.is_success(), "Gitea answered {status}: {text}");
    Ok(if text.is_empty() { Value::Null } else { serde_json::from_str(&text)? })
}

fn id_of(created: &Value) -> Result<u64> {
    created["id"].as_u64().context("read the id of what was created")
}
