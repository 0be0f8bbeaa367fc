//! One running ctags, spoken to in its interactive protocol.

use std::{
    io::{self, BufRead, BufReader, BufWriter, ErrorKind, Write},
    os::{fd::OwnedFd, unix::net::UnixStream, unix::process::ExitStatusExt},
    path::Path,
    process::{Child, ChildStdin, Command, Stdio},
    time::{Duration, Instant},
};

use rustix::process::Signal;

use super::{CtagsError, options};
use crate::tether::Tether;

/// How often a wait for output looks at the clock and asks whether to stop.
const POLL: Duration = Duration::from_millis(50);
const START_DEADLINE: Duration = Duration::from_secs(60);
/// A parser caught in a loop can print or allocate without end.
const MAX_OUTPUT_BYTES: usize = 64 << 20;
#[cfg(target_os = "linux")]
const MAX_MEMORY_BYTES: u64 = 512 << 20;

pub(super) struct Process {
    pub requests: BufWriter<ChildStdin>,
    pub answers: Answers,
    /// The line with which ctags names its version.
    pub banner: String,
}

/// The reading end, which owns the child, so that it can end a write that waits on a hung ctags.
pub(super) struct Answers {
    child: Child,
    /// A ctags that hangs does not notice that its input has closed.
    _tether: Tether,
    /// A socket, since a pipe has no read timeout.
    output: BufReader<UnixStream>,
    lines: Vec<u8>,
}

pub(super) enum Interruption {
    /// ctags hung, crashed or ran away.
    Failed,
    Cancelled,
}

impl Process {
    pub fn start(program: &Path, sandboxed: bool) -> Result<Self, CtagsError> {
        let failed = |source| CtagsError::Start { program: program.into(), source };
        let (requests, mut answers) = spawn(program, sandboxed).map_err(failed)?;
        let Ok((_, banner)) = answers.read_through(br#"{"_type": "program""#, START_DEADLINE, &|| false) else {
            let said = String::from_utf8_lossy(&answers.lines).lines().last().unwrap_or("nothing").into();
            return Err(CtagsError::Unsuitable { program: program.into(), said });
        };
        Ok(Self { banner: String::from_utf8_lossy(banner).into(), requests, answers })
    }
}

fn spawn(program: &Path, sandboxed: bool) -> io::Result<(BufWriter<ChildStdin>, Answers)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_read_timeout(Some(POLL))?;
    let mut command = Command::new(program);
    // Ctrl-C is for us to handle: reaching ctags, it would pass for a crash.
    let tether = Tether::tie(&mut command)?;
    let mut child = command
        .args(options::arguments(sandboxed))
        // It parses other people's files, so it gets none of our secrets; and no locale sways its patterns.
        .env_clear()
        .envs(["PATH", "LD_LIBRARY_PATH", "TMPDIR"].iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
        .stdin(Stdio::piped())
        .stdout(OwnedFd::from(theirs))
        .stderr(Stdio::null())
        .spawn()?;
    let requests = child.stdin.take().ok_or(ErrorKind::BrokenPipe)?;
    #[cfg(target_os = "linux")]
    tune(&child, &requests);
    let answers =
        Answers { child, _tether: tether, output: BufReader::with_capacity(64 << 10, ours), lines: Vec::new() };
    Ok((BufWriter::with_capacity(64 << 10, requests), answers))
}

/// A sandbox may refuse any of these, and ctags works without them.
#[cfg(target_os = "linux")]
fn tune(child: &Child, requests: &ChildStdin) {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    for (resource, limit) in [(Resource::Data, MAX_MEMORY_BYTES), (Resource::Core, 0)] {
        let _ = prlimit(Some(Pid::from_child(child)), resource, Rlimit { current: Some(limit), maximum: Some(limit) });
    }
    let _ = rustix::pipe::fcntl_setpipe_size(requests, 1 << 20);
}

/// Sends one file. `name` needs no escaping in JSON.
pub(super) fn request(requests: &mut impl Write, name: &str, text: &str) -> io::Result<()> {
    writeln!(requests, r#"{{"command":"generate-tags","filename":"{name}","size":{}}}"#, text.len())?;
    requests.write_all(text.as_bytes())
}

impl Answers {
    /// The lines that answer the next request.
    pub fn next(&mut self, deadline: Duration, cancelled: &dyn Fn() -> bool) -> Result<&[u8], Interruption> {
        Ok(self.read_through(br#"{"_type": "completed""#, deadline, cancelled)?.0)
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Whether it was ended for a system call that its sandbox does not allow.
    pub fn was_too_confined(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(Some(status)) if status.signal() == Some(Signal::SYS.as_raw()))
    }

    pub fn kill(&mut self) {
        // Both fail only if the process is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Reads up to a line that starts with `last`; gives what came before, and that line.
    fn read_through(
        &mut self,
        last: &[u8],
        deadline: Duration,
        cancelled: &dyn Fn() -> bool,
    ) -> Result<(&[u8], &[u8]), Interruption> {
        let started = Instant::now();
        let mut line_start = 0;
        self.lines.clear();
        loop {
            if cancelled() {
                return Err(Interruption::Cancelled);
            }
            let received = match self.output.fill_buf() {
                Ok([]) => return Err(Interruption::Failed),
                Ok(received) => received,
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => &[],
                Err(_) => return Err(Interruption::Failed),
            };
            let (known, length) = (self.lines.len(), received.len());
            let mut copied = 0;
            for end in memchr::memchr_iter(b'\n', received) {
                self.lines.extend_from_slice(&received[copied..=end]);
                copied = end + 1;
                if self.lines[line_start..].starts_with(last) {
                    self.output.consume(copied);
                    return Ok(self.lines.split_at(line_start));
                }
                line_start = known + copied;
            }
            self.lines.extend_from_slice(&received[copied..]);
            self.output.consume(length);
            if started.elapsed() > deadline || self.lines.len() > MAX_OUTPUT_BYTES {
                return Err(Interruption::Failed);
            }
        }
    }
}

impl Drop for Answers {
    fn drop(&mut self) {
        self.kill();
    }
}
