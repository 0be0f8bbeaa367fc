//! What the `git` program needs to reach one repository.

use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use http::HeaderValue;
use secrecy::{ExposeSecret, SecretString};
use tempfile::TempDir;

use crate::credential::Keys;
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::http::Network;

const SSH: &str = "ssh -o BatchMode=yes -o StrictHostKeyChecking=yes -o ConnectTimeout=20 -o ServerAliveInterval=20";
/// The folder comes in a variable, so that no path is ever shell syntax.
const SSH_PINNED: &str = r#"-F /dev/null -o IdentitiesOnly=yes -o IdentityAgent=none -o UpdateHostKeys=no \
    -o GlobalKnownHostsFile=/dev/null -o "UserKnownHostsFile=\"$CODEINDEX_SSH/known_hosts\"" -i "$CODEINDEX_SSH/identity""#;

/// One repository's address and current credential. Keep it alive while `git` runs: it owns temporary files.
pub struct Remote {
    /// Holds no secret.
    pub url: String,
    /// Git configuration, to be passed in `GIT_CONFIG_*` variables and never as arguments.
    pub config: Vec<(String, SecretString)>,
    /// Environment variables. A proxy's may hold a password.
    pub env: Vec<(String, String)>,
    credential_sent: bool,
    files: Option<TempDir>,
}

impl Remote {
    pub(crate) fn local(url: String) -> Self {
        let env = vec![("GIT_TERMINAL_PROMPT".to_owned(), "0".to_owned())];
        Self { url, config: Vec::new(), env, credential_sent: false, files: None }
    }

    pub(crate) fn http(url: String, authorization: Option<HeaderValue>, network: &Network) -> Result<Self> {
        let mut remote = Self::local(url);
        // Git cannot be told to follow only redirects that stay on the origin, and would take the header along.
        remote.set("http.followRedirects", "false");
        remote.set("http.lowSpeedLimit", "1");
        remote.set("http.lowSpeedTime", "300");
        remote.set("credential.helper", "");
        if let Some(authorization) = authorization {
            let header = format!("Authorization: {}", String::from_utf8_lossy(authorization.as_bytes()));
            remote.set(&format!("http.{}.extraHeader", remote.url), &header);
            remote.credential_sent = true;
        }
        remote.env.extend(network.proxy_variables());
        if let Some(ca) = network.ca()? {
            let file = format!("{}/ca.crt", remote.write(&[("ca.crt", &ca)])?);
            remote.env.extend(["GIT_SSL_CAINFO", "GIT_PROXY_SSL_CAINFO"].map(|name| (name.to_owned(), file.clone())));
        }
        Ok(remote)
    }

    /// Without `keys`, ssh uses the user's own keys and known hosts.
    pub(crate) fn ssh(url: String, keys: Option<&Keys>) -> Result<Self> {
        let mut remote = Self::local(url);
        let mut command = SSH.to_owned();
        if let Some(keys) = keys {
            // ssh refuses a key that its group can read, as a mounted one is, so it gets a private copy.
            let (identity, known_hosts) = (keys.required("identity")?, keys.required("known_hosts")?);
            let folder = remote
                .write(&[("identity", identity.expose_secret()), ("known_hosts", known_hosts.expose_secret())])?;
            remote.env.push(("CODEINDEX_SSH".to_owned(), folder));
            command = format!("{command} {SSH_PINNED}");
        }
        remote.env.extend([("GIT_SSH_COMMAND".to_owned(), command), ("GIT_SSH_VARIANT".to_owned(), "ssh".to_owned())]);
        Ok(remote)
    }

    fn set(&mut self, key: &str, value: &str) {
        self.config.push((key.to_owned(), value.into()));
    }

    /// Writes private text files into a temporary folder, and returns its path.
    fn write(&mut self, files: &[(&str, &str)]) -> Result<String> {
        let write = || {
            let folder = tempfile::Builder::new().prefix("codeindex-").tempdir()?;
            for (name, text) in files {
                let mut file =
                    fs::File::options().write(true).create_new(true).mode(0o600).open(folder.path().join(name))?;
                text.lines().try_for_each(|line| writeln!(file, "{line}"))?;
            }
            std::io::Result::Ok(folder)
        };
        let folder =
            write().map_err(|error| Error::other(format!("cannot write a temporary file for git: {error}")))?;
        Ok(self.files.insert(folder).path().display().to_string())
    }

    /// Classifies what `git` printed when it failed on this remote. Run it with `LC_ALL=C`.
    pub fn failure(&self, stderr: &str) -> Error {
        let lower = stderr.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        let wants_login = says(&["could not read username", "authentication failed", "returned error: 401"]);
        let (kind, verdict) = if says(&["returned error: 429", "http 429", "rate limit"]) {
            (ErrorKind::Throttled, "the host is throttling requests")
        } else if says(&["host key verification failed"]) {
            (ErrorKind::Credential, "the host's SSH key is not the one in known_hosts")
        } else if (wants_login && self.credential_sent) || says(&["permission denied (publickey"]) {
            (ErrorKind::Credential, "the host rejected the credential")
        } else if wants_login {
            (ErrorKind::Denied, "the host wants a credential, and there is no secretRef")
        } else if says(DENIED) {
            (ErrorKind::Denied, "not found, or not readable by the account")
        } else if says(UNREACHABLE) {
            (ErrorKind::Unreachable, "cannot reach the host")
        } else {
            (ErrorKind::Other, "git failed")
        };
        // ssh wraps its one useful line in a long warning.
        let last_lines: Vec<_> = stderr.lines().rev().filter(|line| !is_boilerplate(line)).take(3).collect();
        let mut said = last_lines.into_iter().rev().collect::<Vec<_>>().join(" ");
        for (_, header) in self.config.iter().filter(|(key, _)| key.ends_with(".extraHeader")) {
            said = crate::http::redact(&said, header.expose_secret());
        }
        Error::new(kind, format!("{verdict}: {}", excerpt(&said)))
    }
}

fn is_boilerplate(line: &str) -> bool {
    let starts = ["Please make sure you have", "and the repository exists", "fatal: Could not read from remote"];
    line.trim().is_empty() || starts.iter().any(|start| line.starts_with(start))
}

const DENIED: &[&str] = &[
    "returned error: 403",
    "returned error: 404",
    "' not found",
    "repository not found",
    "project not found",
    "cannot find repository",
    "could not be found",
    "does not appear to be a git repository",
    "repository does not exist",
    "is not authorized to read",
    "may not have access to this repository",
    "upload-pack not permitted",
];

const UNREACHABLE: &[&str] = &[
    "could not resolve",
    "failed to connect",
    "couldn't connect",
    "connection refused",
    "connection reset",
    "connection closed",
    "timed out",
    "no route to host",
    "network is unreachable",
    "operation too slow",
    "empty reply",
    "returned error: 5",
    "http 5",
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gits_complaints_are_classified() {
        let remote = Remote { credential_sent: true, ..Remote::local(String::new()) };
        for (stderr, kind) in [
            ("fatal: could not read Username for 'https://h': terminal prompts disabled", ErrorKind::Credential),
            ("git@h: Permission denied (publickey).", ErrorKind::Credential),
            ("fatal: repository 'https://h/a.git/' not found", ErrorKind::Denied),
            ("fatal: unable to access 'https://h/a/': The requested URL returned error: 403", ErrorKind::Denied),
            ("remote: API rate limit exceeded\nfatal: The requested URL returned error: 403", ErrorKind::Throttled),
            ("fatal: unable to access 'https://h/a/': The requested URL returned error: 502", ErrorKind::Unreachable),
            ("ssh: connect to host h port 22: Connection refused", ErrorKind::Unreachable),
            ("sh: 1: ssh: not found", ErrorKind::Other),
            ("fatal: write error: No space left on device", ErrorKind::Other),
        ] {
            assert_eq!(remote.failure(stderr).kind(), kind, "{stderr}");
        }
    }
}
