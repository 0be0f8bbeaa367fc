//! Keeps child processes from outliving this one, even if it is killed.

use std::{
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process_group};

/// A process group that ends when this is dropped, or when our process does.
///
/// Its leader is a shell that waits on a pipe from us. Linux's parent-death signal would follow a thread instead of the
/// process, and spare the children's children.
#[derive(Debug)]
pub struct Tether(Child);

impl Tether {
    /// Makes `command` start in a new group, which Ctrl-C does not reach.
    pub fn tie(command: &mut Command) -> std::io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "read -r _; kill -s KILL 0"]).env_clear().current_dir("/").process_group(0);
        let leader = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        command.process_group(leader.id().cast_signed());
        Ok(Self(leader))
    }
}

impl Drop for Tether {
    fn drop(&mut self) {
        // Both fail only if the group is gone already.
        let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        let _ = self.0.wait();
    }
}
