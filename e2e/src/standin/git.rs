//! Git over HTTP: each host's URL layout and way of signing in, then the real `git http-backend`.

use std::process::Stdio;

use anyhow::{Context, Result};
use codeindex_crds::HostKind;
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::call::{Call, Credential, Reply};
use super::{User, World, github};

fn split(call: &Call) -> Option<(String, &'static str)> {
    let path = call.segments.join("/");
    ["/info/refs", "/git-upload-pack"].into_iter().find_map(|end| Some((path.strip_suffix(end)?.to_owned(), end)))
}

pub(super) fn is_git(call: &Call) -> bool {
    split(call).is_some()
}

fn challenge() -> Reply {
    Reply::text(401, "Unauthorized").with("www-authenticate", r#"Basic realm="git""#)
}

fn sign_in(kind: HostKind, world: &World, call: &Call) -> Result<Option<User>, Reply> {
    let user = match (call.credential(), kind) {
        (Credential::Absent, _) => return Ok(None),
        (Credential::Bearer(token), HostKind::BitbucketDataCenter) => world.holder_of(&token).cloned(),
        (Credential::Bearer(_), _) => None,
        (Credential::Basic(_, token), HostKind::GitHub) => github::holder_of(world, &token),
        (Credential::Basic(username, token), _) => world.holder_of(&token).cloned().filter(|user| match kind {
            HostKind::GitLab | HostKind::Gitea => !username.is_empty(),
            HostKind::BitbucketCloud => username == "x-bitbucket-api-token-auth",
            _ => username == user.login,
        }),
    };
    user.map(Some).ok_or_else(challenge)
}

/// The backend's command, if the caller may read the repository.
pub(super) fn admit(kind: HostKind, world: &World, call: &Call) -> Result<Command, Reply> {
    let (location, end) = split(call).ok_or_else(Reply::not_found)?;
    if let Some(target) = &world.faults.git_redirect {
        return Err(Reply::text(302, "").with("location", format!("{target}{}?service=git-upload-pack", call.path)));
    }
    let user = sign_in(kind, world, call)?;
    let (path, user) = match kind {
        HostKind::Gerrit => location.strip_prefix("a/").map_or((Some(&*location), None), |path| (Some(path), user)),
        HostKind::BitbucketDataCenter => {
            (location.strip_prefix("scm/").and_then(|path| path.strip_suffix(".git")), user)
        }
        HostKind::Git if !location.ends_with(".git") => {
            let moved = format!("{}/{location}.git/info/refs?service=git-upload-pack", super::SUBPATH);
            return Err(Reply::text(301, "").with("location", moved));
        }
        _ => (location.strip_suffix(".git"), user),
    };
    let found = path.and_then(|path| world.find_repo(path));
    let Some(repo) = found.filter(|repo| repo.is_readable_by(user.as_ref())) else {
        return Err(match (user, found) {
            (None, _) => challenge(),
            (Some(user), Some(_)) if kind == HostKind::BitbucketDataCenter => {
                challenge().with("x-ausername", user.login)
            }
            (user, Some(repo)) if repo.is_visible_to(user.as_ref()) => Reply::text(403, "You may not download code"),
            _ => Reply::text(404, "Repository not found."),
        });
    };
    let mut backend = Command::from(crate::repo::git());
    backend.arg("http-backend").env("GIT_HTTP_EXPORT_ALL", "1").env("GIT_PROJECT_ROOT", &repo.git_dir);
    backend.env("PATH_INFO", end);
    Ok(backend)
}

/// The answer to a fetch, if [`Faults::packs`](super::Faults::packs) has one.
fn forged(world: &World, call: &Call) -> Option<Reply> {
    let pack = world.faults.packs.get(split(call)?.0.strip_suffix(".git")?)?;
    let packet =
        |band: &[u8], bytes: &[u8]| [format!("{:04x}", 4 + band.len() + bytes.len()).as_bytes(), band, bytes].concat();
    let data = pack.chunks(60_000).flat_map(|bytes| packet(b"\x01", bytes));
    let body: Vec<_> = packet(b"", b"packfile\n").into_iter().chain(data).chain(*b"0000").collect();
    let is_fetch = String::from_utf8_lossy(&call.body).contains("command=fetch");
    is_fetch.then(|| Reply::text(200, body).with("content-type", "application/x-git-upload-pack-result"))
}

pub(super) async fn serve(world: &Mutex<World>, backend: Command, call: Call) -> Result<Reply> {
    let question = (format!("{backend:?}"), call.body.clone());
    let known = |world: &World| forged(world, &call).or_else(|| world.git_replies.as_ref()?.get(&question).cloned());
    if let Some(reply) = known(&world.lock()) {
        return Ok(reply);
    }
    let reply = run(backend, call).await?;
    if let Some(replies) = &mut world.lock().git_replies {
        replies.insert(question, reply.clone());
    }
    Ok(reply)
}

async fn run(mut backend: Command, call: Call) -> Result<Reply> {
    let passed = [
        ("content-type", "CONTENT_TYPE"),
        ("content-encoding", "HTTP_CONTENT_ENCODING"),
        ("git-protocol", "GIT_PROTOCOL"),
    ];
    backend.envs(passed.into_iter().filter_map(|(header, variable)| Some((variable, call.header(header)?))));
    backend.env("REQUEST_METHOD", call.method.as_str()).env("CONTENT_LENGTH", call.body.len().to_string());
    backend
        .env("QUERY_STRING", call.parameter("service").map(|service| format!("service={service}")).unwrap_or_default());
    let mut child =
        backend.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true).spawn()?;
    let mut stdin = child.stdin.take().context("the backend has no input")?;
    let (_, output) = tokio::join!(async move { stdin.write_all(&call.body).await }, child.wait_with_output());
    let output = output?.stdout;
    let end = output.windows(4).position(|bytes| bytes == b"\r\n\r\n").context("the backend sent no headers")?;
    let headers = str::from_utf8(&output[..end])?.lines().filter_map(|line| line.split_once(": "));
    Ok(headers.fold(Reply::text(200, &output[end + 4..]), |reply, (name, value)| match name {
        "Status" => reply.status(value.get(..3).and_then(|code| code.parse().ok()).unwrap_or(500)),
        _ => reply.with(name, value),
    }))
}
