//! Definitions from universal-ctags. A [`Ctags`] keeps one process and streams files through it; a file that hangs or
//! crashes the process loses its own symbols and nobody else's.

mod options;
mod process;
mod symbols;
#[cfg(test)]
mod tests;

use std::{
    io::{self, Write},
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use process::{Interruption, Process};
pub use symbols::{Symbol, Symbols};

/// Over ten times what the largest ordinary files take.
pub const FILE_DEADLINE: Duration = Duration::from_secs(15);

/// ctags reads a request into 1,024 bytes.
const MAX_NAME_BYTES: usize = 255;

#[derive(Debug, thiserror::Error)]
pub enum CtagsError {
    #[error("cannot start {}: {source}", program.display())]
    Start { program: PathBuf, source: io::Error },
    #[error("{} is not universal-ctags with the `interactive` feature: it said {said}", program.display())]
    Unsuitable { program: PathBuf, said: String },
    #[error("cancelled")]
    Cancelled,
}

/// A file to find definitions in. Its name picks the parser.
#[derive(Debug, Clone, Copy)]
pub struct Source<'a> {
    pub name: &'a str,
    pub text: &'a str,
}

pub struct Ctags {
    program: PathBuf,
    deadline: Duration,
    /// In its sandbox ctags spares itself a temporary file for each request, a fifth of its time. Not every build has
    /// one, and not every C library keeps within it.
    sandboxed: bool,
    process: Option<Process>,
}

impl Ctags {
    /// The process starts on first use, and gets `deadline` for each file.
    pub fn new(program: PathBuf, deadline: Duration) -> Self {
        Self { program, deadline, sandboxed: true, process: None }
    }

    /// Text that changes whenever the same file could give other symbols.
    pub fn version(&mut self) -> Result<String, CtagsError> {
        Ok(format!("{}{}", self.running()?.banner, options::arguments(false).join("\n")))
    }

    /// The symbols of each file in turn; `None` for one that ctags failed on.
    pub fn symbols(
        &mut self,
        files: &[Source],
        cancelled: &dyn Fn() -> bool,
    ) -> Result<Vec<Option<Symbols>>, CtagsError> {
        let mut found = Vec::with_capacity(files.len());
        let deadline = self.deadline;
        while found.len() < files.len() {
            let rest = &files[found.len()..];
            if let Err(interruption) = stream(self.running()?, rest, deadline, cancelled, &mut found) {
                let too_confined = self.process.take().is_some_and(|mut process| process.answers.was_too_confined());
                match interruption {
                    Interruption::Failed if too_confined && self.sandboxed => self.sandboxed = false,
                    Interruption::Failed => found.push(None),
                    Interruption::Cancelled => return Err(CtagsError::Cancelled),
                }
            }
        }
        Ok(found)
    }

    fn running(&mut self) -> Result<&mut Process, CtagsError> {
        let alive = self.process.take().and_then(|mut process| process.answers.is_running().then_some(process));
        let process = match alive.map_or_else(|| Process::start(&self.program, self.sandboxed), Ok) {
            Err(CtagsError::Unsuitable { .. }) if self.sandboxed => {
                self.sandboxed = false;
                Process::start(&self.program, false)
            }
            started => started,
        };
        Ok(self.process.insert(process?))
    }
}

/// Writes on one thread and reads on another, so that ctags never waits for either.
fn stream(
    Process { requests, answers, .. }: &mut Process,
    files: &[Source],
    deadline: Duration,
    cancelled: &dyn Fn() -> bool,
    found: &mut Vec<Option<Symbols>>,
) -> Result<(), Interruption> {
    thread::scope(|scope| {
        // A write fails only once ctags is gone, which the reader finds out too.
        scope.spawn(|| {
            files.iter().try_for_each(|file| process::request(requests, &plain_name(file.name), file.text))?;
            requests.flush()
        });
        let read = files.iter().try_for_each(|file| {
            let started = Instant::now();
            let tags = answers.next(deadline, cancelled)?;
            found.push(Symbols::from_tags(tags, file.text, &|| started.elapsed() > deadline || cancelled()));
            if cancelled() { Err(Interruption::Cancelled) } else { Ok(()) }
        });
        read.inspect_err(|_| answers.kill())
    })
}

/// The end of the name, which picks the parser, with nothing in it that JSON would escape.
fn plain_name(name: &str) -> String {
    let end = &name[name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME_BYTES))..];
    end.replace(|c: char| c.is_control() || matches!(c, '"' | '\\' | '/'), "_")
}
