//! Git's protocol-v2 `ls-refs`, spoken in process: one request on a warm connection, where `git ls-remote` needs three
//! processes, a handshake and two requests.

use std::collections::HashMap;

use http::{HeaderValue, Method};
use parking_lot::Mutex;
use url::Url;

use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::http::{Answer, Http, Request, Service};

const DISCOVERY: &str = "/info/refs?service=git-upload-pack";

/// A repository's refs as its host advertises them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Advertised {
    /// The ref that `HEAD` names, whether or not it exists.
    pub head: Option<String>,
    /// Names and object ids. `HEAD` is among them if it resolves; annotated tags are not peeled.
    pub refs: Vec<(String, String)>,
}

/// What a request must know of the server beforehand.
#[derive(Clone, Copy, PartialEq)]
struct Dialect {
    unborn: bool,
    sha256: bool,
}

/// What has been learnt about a host, so that a check rarely needs to ask for capabilities.
#[derive(Default)]
struct Learnt {
    lacks_v2: bool,
    lacks_unborn: bool,
    sha256: std::collections::HashSet<String>,
    /// Where repositories were last found after a redirect.
    moved: HashMap<String, String>,
}

pub(crate) struct RefChecker {
    /// Only where a repository is its name. Elsewhere a redirect means a rename, which the next listing will show.
    follows_moves: bool,
    learnt: Mutex<Learnt>,
}

impl RefChecker {
    pub fn new(follows_moves: bool) -> Self {
        Self { follows_moves, learnt: Mutex::default() }
    }

    /// Where the last check found the repository. `git` follows no redirects itself.
    pub fn found_at(&self, url: String) -> String {
        self.learnt.lock().moved.get(&url).cloned().unwrap_or(url)
    }

    pub async fn check<F>(
        &self,
        http: &Http,
        credential: impl Fn() -> F,
        url: &str,
        prefixes: &[String],
    ) -> Result<Option<Advertised>>
    where
        F: Future<Output = Result<Option<HeaderValue>>>,
    {
        let (lacks_v2, guess) = {
            let learnt = self.learnt.lock();
            (learnt.lacks_v2, Dialect { unborn: !learnt.lacks_unborn, sha256: learnt.sha256.contains(url) })
        };
        if lacks_v2 && !self.follows_moves {
            return Ok(None);
        }
        if !lacks_v2 {
            // The protocol is stateless, so a good guess saves asking for capabilities.
            let request = Request { tentative: true, ..ls_refs(url, guess, prefixes)? };
            let answer = http.send_as(request, &credential).await?;
            if answer.rejects_credential() {
                return answer.success().map(|_| None);
            }
            if let Ok(advertised) = read_refs(answer) {
                self.learnt.lock().moved.remove(url);
                return Ok(Some(advertised));
            }
        }
        let answer = http.send_as(request(url, DISCOVERY)?, &credential).await?.success()?;
        let Some((found_at, dialect)) = self.learn(url, &answer)? else { return Ok(None) };
        read_refs(http.send_as(ls_refs(&found_at, dialect, prefixes)?, &credential).await?).map(Some)
    }

    fn learn(&self, url: &str, answer: &Answer) -> Result<Option<(String, Dialect)>> {
        let found_at = answer.url.as_str().strip_suffix(DISCOVERY).ok_or_else(|| {
            Error::other(format!("the host redirects to a page, perhaps to sign in: {}", answer.describe()))
        })?;
        let mut learnt = self.learnt.lock();
        learnt.moved.remove(url);
        if found_at != url {
            if !self.follows_moves {
                return Err(Error::other(format!("the repository has moved to {found_at}")));
            }
            learnt.moved.insert(url.to_owned(), found_at.to_owned());
        }
        let Some(packets) = packets(&answer.body) else { return check_dumb(answer).map(|()| None) };
        let lines: Vec<_> = packets.into_iter().flatten().map(String::from_utf8_lossy).collect();
        lines.iter().try_for_each(|line| refuse_error(line))?;
        let value = |name: &str| lines.iter().find_map(|line| line.strip_prefix(name));
        learnt.lacks_v2 = value("version 2").is_none();
        let Some(features) = value("ls-refs") else { return Ok(None) };
        let dialect =
            Dialect { unborn: features.contains("unborn"), sha256: value("object-format=") == Some("sha256") };
        learnt.lacks_unborn = !dialect.unborn;
        if dialect.sha256 {
            learnt.sha256.insert(url.to_owned());
        } else {
            learnt.sha256.remove(url);
        }
        Ok(Some((found_at.to_owned(), dialect)))
    }
}

/// Only `git` speaks the dumb protocol, but it would take any other page for an empty repository.
fn check_dumb(answer: &Answer) -> Result<()> {
    let is_ref = |line: &str| line.split_once('\t').is_some_and(|(id, _)| is_object_id(id));
    if String::from_utf8_lossy(&answer.body).lines().all(is_ref) {
        return Ok(());
    }
    Err(Error::other(format!("the host sent a page instead of refs, perhaps to sign in: {}", answer.describe())))
}

/// An id becomes a file name and a refspec, so a host's word for it is not enough.
pub fn is_object_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn request(url: &str, suffix: &str) -> Result<Request> {
    let url = Url::parse(&format!("{url}{suffix}")).map_err(|error| Error::other(format!("bad URL {url}: {error}")))?;
    // Some hosts serve Git only to clients that say they are it.
    let agent = concat!("git/2 (codeindex/", env!("CARGO_PKG_VERSION"), ")");
    Ok(Request::get(Service::Git, url).with_header("git-protocol", "version=2").with_header("user-agent", agent))
}

fn ls_refs(url: &str, dialect: Dialect, prefixes: &[String]) -> Result<Request> {
    let packet = |line: &str| format!("{:04x}{line}\n", line.len() + 5);
    let mut body = packet("command=ls-refs");
    body.extend(dialect.sha256.then(|| packet("object-format=sha256")));
    body += &format!("0001{}", packet("symrefs"));
    body.extend(dialect.unborn.then(|| packet("unborn")));
    let prefixes = prefixes.iter().map(String::as_str).filter(|prefix| *prefix != "HEAD");
    body.extend(["HEAD"].into_iter().chain(prefixes).map(|prefix| packet(&format!("ref-prefix {prefix}"))));
    body += "0000";
    let request = request(url, "/git-upload-pack")?
        .with_header("content-type", "application/x-git-upload-pack-request")
        .with_header("accept", "application/x-git-upload-pack-result");
    Ok(Request { method: Method::POST, body: body.into(), ..request })
}

/// Splits pkt-lines, without their final newline. `None` stands for a flush or delimiter.
fn packets(mut bytes: &[u8]) -> Option<Vec<Option<&[u8]>>> {
    let mut packets = Vec::new();
    while !bytes.is_empty() {
        let length = usize::from_str_radix(str::from_utf8(bytes.get(..4)?).ok()?, 16).ok()?;
        let line = if length < 4 { None } else { Some(bytes.get(4..length)?) };
        packets.push(line.map(|line| line.strip_suffix(b"\n").unwrap_or(line)));
        bytes = &bytes[length.max(4)..];
    }
    Some(packets).filter(|packets| !packets.is_empty())
}

fn refuse_error(line: &str) -> Result<()> {
    let Some(message) = line.strip_prefix("ERR ") else { return Ok(()) };
    let denied = ["not found", "not permitted", "denied", "not enabled"].iter().any(|words| message.contains(words));
    let kind = if denied { ErrorKind::Denied } else { ErrorKind::Other };
    Err(Error::new(kind, format!("the host refused to list refs: {}", excerpt(message))))
}

fn read_refs(answer: Answer) -> Result<Advertised> {
    let answer = answer.success()?;
    let broken = || Error::other(format!("the list of refs from {} is cut short or malformed", answer.url));
    let packets = packets(&answer.body).ok_or_else(broken)?;
    let mut advertised = Advertised::default();
    for packet in packets {
        // Only the flush shows that the list is whole.
        let Some(line) = packet else { return Ok(advertised) };
        // A name that is not UTF-8 can be neither selected nor shown.
        let Ok(line) = str::from_utf8(line) else { continue };
        refuse_error(line)?;
        let mut words = line.split(' ');
        let (id, name) = words.next().zip(words.next()).ok_or_else(broken)?;
        if name == "HEAD" {
            advertised.head = words.find_map(|word| word.strip_prefix("symref-target:")).map(str::to_owned);
        }
        if is_object_id(id) && (name == "HEAD" || name.starts_with("refs/")) && !line.contains(char::is_control) {
            advertised.refs.push((name.to_owned(), id.to_owned()));
        } else if id != "unborn" {
            return Err(broken());
        }
    }
    Err(broken())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::http::answer;

    fn read(lines: &[&str], end: &str) -> Result<Advertised> {
        let body: String = lines.iter().map(|line| format!("{:04x}{line}\n", line.len() + 5)).collect();
        read_refs(answer(200, &[], &(body + end)))
    }

    #[test]
    fn an_unborn_head_is_named_and_has_no_id() {
        let id = "a".repeat(40);
        let advertised = read(&["unborn HEAD symref-target:refs/heads/main", &format!("{id} refs/heads/dev")], "0000");
        let expected = Advertised { head: Some("refs/heads/main".into()), refs: vec![("refs/heads/dev".into(), id)] };
        assert_eq!(advertised.unwrap(), expected);
    }

    #[test]
    fn a_list_cut_short_is_not_an_empty_repository() {
        let line = format!("{} refs/heads/main", "a".repeat(40));
        assert_eq!(read(&[], "0000").unwrap(), Advertised::default());
        for (lines, end) in [(&[][..], ""), (&[&*line], ""), (&[&*line], "00"), (&[&*line], "0040abc"), (&[], "<html>")]
        {
            assert!(read(lines, end).is_err(), "{lines:?} {end}");
        }
    }

    #[test]
    fn a_sign_in_page_is_not_a_dumb_servers_list() {
        let checker = RefChecker::new(true);
        let url = format!("https://git.example/a{DISCOVERY}").parse::<Url>().unwrap();
        let learn =
            |body: &str| checker.learn("https://git.example/a", &Answer { url: url.clone(), ..answer(200, &[], body) });
        assert!(matches!(learn(&format!("{}\trefs/heads/main\n", "a".repeat(40))), Ok(None)));
        assert!(matches!(learn(""), Ok(None)));
        assert!(learn("<html>Sign in</html>").is_err());
    }

    #[test]
    fn only_object_ids_and_ref_names_are_passed_on() {
        assert!(read(&["--upload-pack=x refs/heads/main"], "0000").is_err());
        assert!(read(&[&format!("{} --option", "a".repeat(40))], "0000").is_err());
        assert_eq!(read(&["ERR upload-pack not permitted"], "").unwrap_err().kind(), ErrorKind::Denied);
    }
}
