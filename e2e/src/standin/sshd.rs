//! A real OpenSSH server on loopback that lets one throwaway key run Git commands.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};

use anyhow::{Result, ensure};
use rustix::process::{getegid, geteuid};
use tempfile::TempDir;

use crate::gitea::NOBODY;
use crate::programs::{eventually, output, tool};

/// A running `sshd`. Dropping it stops it.
pub struct Sshd {
    /// The client's private key.
    pub identity: String,
    /// The server's key, as a line of `known_hosts`.
    pub known_hosts: String,
    port: u16,
    server: Child,
    folder: TempDir,
}

impl Sshd {
    pub fn start() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let file = |name: &str| folder.path().join(name);
        let ((_, host_key), (identity, _)) = (new_key(&file("host"))?, new_key(&file("client"))?);
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let (home, git) = (folder.path().display(), tool("git")?);
        let config = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {home}/host\nAuthorizedKeysFile {home}/client.pub\n\
             AuthenticationMethods publickey\nForceCommand {} shell -c \"$SSH_ORIGINAL_COMMAND\"\n\
             DisableForwarding yes\nPermitTTY no\nAcceptEnv GIT_PROTOCOL\nPerSourcePenalties no\nStrictModes no\nPidFile none\n",
            git.display(),
        );
        fs::write(file("config"), config)?;
        fs::write(file(".gitconfig"), "[safe]\ndirectory = *\n")?;

        // The server runs unprivileged, with an account that exists only in its own files, thanks to nss_wrapper.
        let (uid, gid) = if geteuid().is_root() { (NOBODY, NOBODY) } else { (geteuid().as_raw(), getegid().as_raw()) };
        fs::write(file("passwd"), format!("git:x:{uid}:{gid}::{home}:/bin/sh\n"))?;
        fs::write(file("group"), format!("git:x:{gid}:\n"))?;
        chown(file("host"), Some(uid), Some(gid))?;
        let program = tool("sshd")?.canonicalize()?;
        let mut command = Command::new(&program);
        command.env("LD_PRELOAD", program.with_file_name("../lib/libnss_wrapper.so")).uid(uid).gid(gid);
        command.env("NSS_WRAPPER_PASSWD", file("passwd")).env("NSS_WRAPPER_GROUP", file("group"));
        let server = command.args(["-D", "-e", "-f"]).arg(file("config")).stderr(File::create(file("log"))?).spawn()?;

        let known_hosts = format!("[127.0.0.1]:{port} {host_key}");
        let mut sshd = Self { identity, known_hosts, port, server, folder };
        let exit = eventually(|| match sshd.server.try_wait()? {
            Some(status) => Ok(Some(status)),
            None => Ok(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).map(|_| None)?),
        })?;
        ensure!(exit.is_none(), "sshd did not start: {}", fs::read_to_string(sshd.folder.path().join("log"))?);
        Ok(sshd)
    }

    /// The URL of a folder on this machine that every user can read.
    pub fn url(&self, folder: &Path) -> String {
        format!("ssh://git@127.0.0.1:{}{}", self.port, folder.display())
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

/// Writes a new key pair to `file`, and returns its private and public halves.
pub fn new_key(file: &Path) -> Result<(String, String)> {
    output(Command::new(tool("ssh-keygen")?).args(["-q", "-t", "ed25519", "-N", "", "-C", "", "-f"]).arg(file))?;
    Ok((fs::read_to_string(file)?, fs::read_to_string(file.with_extension("pub"))?))
}
