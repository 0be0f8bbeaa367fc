//! Which commit last changed each line.
//!
//! gix has a blame of its own, but it would follow renames into excluded files, and it cannot stop at a shallow
//! boundary or give what it has found when time runs out.

use std::{collections::HashMap, rc::Rc};

use codeindex_volume::mirror::{Commit, Description, Entry, Mirror, MirrorError, ObjectId, Walk};
use gix::diff::blob::Hunk;

use super::{
    patch::{MAX_LINES, edits},
    renames,
};
use crate::{
    Error,
    files::{Content, File},
};

#[derive(Debug)]
pub struct Blame {
    pub origins: Vec<Origin>,
    /// For each line asked about, its position in `origins`; `None` if time ran out first.
    pub lines: Vec<Option<usize>>,
}

/// The commit that wrote some lines. If it is cut, they may be older.
#[derive(Debug)]
pub struct Origin {
    pub commit: Commit,
    pub description: Description,
    /// What the file was called then.
    pub path: String,
}

/// Blames `lines`, counted from 0, of the `file` that `commit` has. Follows renames of the whole file.
pub fn blame(
    mirror: &Mirror,
    commit: &Commit,
    file: &File,
    lines: impl Iterator<Item = usize>,
) -> Result<Blame, Error> {
    if file.text()?.line_count() > MAX_LINES {
        return Err(Error::Invalid(format!("`{}` has over {MAX_LINES} lines, too many to blame.", file.path)));
    }
    let lines: Vec<Line> = lines.enumerate().map(|(asked, at)| Line { asked, at: at as u32 }).collect();
    let blame = Blame { origins: Vec::new(), lines: vec![None; lines.len()] };
    let version = Version { path: file.path.clone(), entry: file.entry, text: file.text()?.bytes().into() };
    let mut search = Search { mirror, walk: Walk::default(), suspects: HashMap::new(), blame };
    search.suspect(commit.clone(), version, lines);
    match search.run() {
        Ok(()) | Err(MirrorError::TimedOut) => Ok(search.blame),
        Err(error) => Err(error.into()),
    }
}

struct Search<'a> {
    mirror: &'a Mirror<'a>,
    walk: Walk,
    /// For each waiting commit, the lines that it or its ancestors wrote.
    suspects: HashMap<ObjectId, Vec<(Version, Vec<Line>)>>,
    blame: Blame,
}

/// The file as one commit has it.
struct Version {
    path: String,
    entry: Entry,
    text: Rc<[u8]>,
}

#[derive(Clone, Copy)]
struct Line {
    /// Its position in [`Blame::lines`].
    asked: usize,
    /// Its position in the suspect's version.
    at: u32,
}

impl Search<'_> {
    fn run(&mut self) -> Result<(), MirrorError> {
        while let Some(commit) = self.walk.pop() {
            for (version, lines) in self.suspects.remove(&commit.id()).unwrap_or_default() {
                self.examine(&commit, version, lines)?;
            }
        }
        Ok(())
    }

    fn suspect(&mut self, commit: Commit, version: Version, lines: Vec<Line>) {
        if lines.is_empty() {
            return;
        }
        let waiting = self.suspects.entry(commit.id()).or_default();
        if waiting.is_empty() {
            self.walk.add_again(commit);
        }
        match waiting.iter_mut().find(|(other, _)| other.path == version.path) {
            Some((_, others)) => others.extend(lines),
            None => waiting.push((version, lines)),
        }
    }

    /// Hands each line to the first parent that has it, and blames `commit` for the rest.
    fn examine(&mut self, commit: &Commit, version: Version, mut lines: Vec<Line>) -> Result<(), MirrorError> {
        let mut parents = self.mirror.parents(commit)?;
        for position in 0..parents.len() {
            if self.mirror.same_at(&parents[position], commit, &version.path)? {
                self.suspect(parents.swap_remove(position), version, lines);
                return Ok(());
            }
        }
        let mut earlier = Vec::new();
        for parent in parents {
            let found = match self.mirror.entry(&parent, &version.path)?.filter(|&entry| renames::is_file(entry)) {
                Some(entry) => Some((version.path.clone(), entry)),
                None => renames::source(self.mirror, &parent, commit, &version.path)?,
            };
            let Some((path, entry)) = found else { continue };
            if entry.id() == version.entry.id() {
                self.suspect(parent, Version { path, entry, ..version }, lines);
                return Ok(());
            }
            earlier.push((parent, path, entry));
        }
        for (parent, path, entry) in earlier {
            let Content::Text(text) = Content::read(self.mirror, &entry)? else { continue };
            // Like a binary version, one that cannot be compared hands nothing down.
            if text.line_count() > MAX_LINES {
                continue;
            }
            let inherited = take_unchanged(&mut lines, &edits(text.bytes(), &version.text));
            self.suspect(parent, Version { path, entry, text: text.bytes().into() }, inherited);
        }
        if !lines.is_empty() {
            let origin =
                Origin { commit: commit.clone(), description: self.mirror.describe(commit)?, path: version.path };
            for line in lines {
                self.blame.lines[line.asked] = Some(self.blame.origins.len());
            }
            self.blame.origins.push(origin);
        }
        Ok(())
    }
}

/// Takes out of `lines` those that `edits` did not write, numbered as they were before.
fn take_unchanged(lines: &mut Vec<Line>, edits: &[Hunk]) -> Vec<Line> {
    let mut unchanged = Vec::new();
    lines.retain(|line| {
        let begun = edits.partition_point(|edit| edit.after.start <= line.at);
        let at = match begun.checked_sub(1).map(|last| &edits[last]) {
            Some(edit) if line.at < edit.after.end => return true,
            Some(edit) => edit.before.end + (line.at - edit.after.end),
            None => line.at,
        };
        unchanged.push(Line { at, ..*line });
        false
    });
    unchanged
}
