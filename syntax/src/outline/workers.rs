//! Parsing in child processes.
//!
//! The grammars are C, and some abort on odd input, as Ruby's does on a heredoc with a long name.
//! Anyone who can push could otherwise stop the server. A request and its reply are one line of JSON each.

use std::{
    borrow::Cow,
    io::{self, BufRead, BufReader, ErrorKind, Write},
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, setrlimit};
use serde::{Deserialize, Serialize};

use super::{MAX_BYTES, Outline, OutlineError, grammars::Grammar};
use crate::tether::Tether;

const MAX_IDLE: usize = 4;

/// A worker that has parsed more is not kept, since it would hold on to the memory of the tree.
const MAX_KEPT_AFTER_BYTES: usize = 256 << 10;

const MAX_MEMORY_BYTES: u64 = 512 << 20;

/// How long past the deadline a worker may take to say so itself.
const GRACE: Duration = Duration::from_millis(250);

#[derive(Serialize, Deserialize)]
struct Request<'a> {
    language: Cow<'a, str>,
    text: Cow<'a, str>,
    time: Duration,
}

type Reply = Result<Outline, OutlineError>;

/// Starts workers as they are needed, and keeps a few.
#[derive(Debug)]
pub struct Workers {
    program: PathBuf,
    argument: &'static str,
    idle: Mutex<Vec<Worker>>,
}

impl Workers {
    /// `program`, given `argument`, must call [`work`].
    pub fn new(program: PathBuf, argument: &'static str) -> Self {
        Self { program, argument, idle: Mutex::default() }
    }

    /// Outlines `text`, written in Linguist's `language`. Syntax errors cost only the symbols that they touch.
    pub fn outline(&self, language: &str, text: &str, deadline: Instant) -> Reply {
        if !Grammar::exists(language) {
            return Err(OutlineError::NoGrammar);
        }
        if text.len() > MAX_BYTES {
            return Err(OutlineError::TooLarge);
        }
        let unavailable = |error: io::Error| OutlineError::Unavailable(error.to_string());
        let mut worker = self.take_idle().map_or_else(|| self.start(), Ok).map_err(unavailable)?;
        let time = deadline.saturating_duration_since(Instant::now());
        let reply = worker.ask(&Request { language: language.into(), text: text.into(), time }).map_err(|error| {
            let is_late = matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut);
            if is_late { OutlineError::TimedOut } else { OutlineError::Crashed }
        })?;
        let mut idle = self.idle.lock();
        if reply.is_ok() && text.len() <= MAX_KEPT_AFTER_BYTES && idle.len() < MAX_IDLE {
            idle.push(worker);
        }
        reply
    }

    /// Passes over one that was killed while it waited, so that the next file is not blamed for it.
    fn take_idle(&self) -> Option<Worker> {
        let mut idle = self.idle.lock();
        std::iter::from_fn(|| idle.pop())
            .find_map(|mut worker| matches!(worker.child.try_wait(), Ok(None)).then_some(worker))
    }

    fn start(&self) -> io::Result<Worker> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = Command::new(&self.program);
        // Ctrl-C would pass for a crash.
        let tether = Tether::tie(&mut command)?;
        let child = command
            .arg(self.argument)
            // It parses other people's files, so it gets none of our secrets.
            .env_clear()
            .stdin(OwnedFd::from(theirs.try_clone()?))
            .stdout(OwnedFd::from(theirs))
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Worker { child, _tether: tether, socket: BufReader::new(ours) })
    }
}

#[derive(Debug)]
struct Worker {
    child: Child,
    _tether: Tether,
    /// A socket, since a pipe has no timeouts.
    socket: BufReader<UnixStream>,
}

impl Worker {
    fn ask(&mut self, request: &Request) -> io::Result<Reply> {
        let socket = self.socket.get_mut();
        socket.set_read_timeout(Some(request.time + GRACE))?;
        socket.set_write_timeout(Some(request.time + GRACE))?;
        send(socket, request)?;
        let mut line = String::new();
        self.socket.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // Both fail only if the process is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Is a worker: answers requests on standard input until it closes.
pub fn work() -> io::Result<()> {
    for (resource, limit) in [(Resource::Data, MAX_MEMORY_BYTES), (Resource::Core, 0)] {
        // A sandbox may refuse, and parsing works without.
        let _ = setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) });
    }
    for line in io::stdin().lines() {
        let Request { language, text, time } = serde_json::from_str(&line?)?;
        send(&mut io::stdout(), &Outline::parse(&language, &text, Instant::now() + time))?;
    }
    Ok(())
}

fn send(to: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    to.write_all(&line)
}
