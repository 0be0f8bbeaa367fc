//! Seeded histories with branches, merges, renames and commits of the same second.

use std::{collections::BTreeMap, fmt::Write as _, io::Write as _, process::Stdio, rc::Rc};

use anyhow::{Context, Result, ensure};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IteratorRandom};

use crate::repo::{Repo, git};

pub const AUTHORS: [&str; 3] = ["Ada", "Grace", "Linus"];

const FOLDERS: [&str; 7] = ["", "src/", "src/api/", "src/api/v1/", "src/store/", "lib/", "docs/"];
const SIDE_BRANCHES: usize = 3;

type Files = BTreeMap<String, Rc<Vec<String>>>;

#[derive(Clone, Default)]
struct Branch {
    head: Option<usize>,
    files: Files,
    /// What `main` had when this left it.
    forked_with: Files,
}

struct Writer {
    random: StdRng,
    stream: String,
    commits: usize,
    time: u64,
    /// Makes names and lines distinct.
    serial: usize,
}

/// Fills the empty `repo` with about `commits` commits, starting from `files` files. `main` ends up with most of them;
/// `side` is a branch that was never merged.
pub fn generate(repo: &Repo, seed: u64, commits: usize, files: usize) -> Result<()> {
    let random = StdRng::seed_from_u64(seed);
    let mut writer = Writer { random, stream: String::new(), commits: 0, time: 1_700_000_000, serial: 0 };
    let mut main = Branch::default();
    let first = (0..files).map(|_| (writer.path(), Rc::new(writer.functions(12)))).collect();
    writer.commit("main", &mut main, first, None)?;

    let mut sides: Vec<Branch> = Vec::new();
    while writer.commits < commits {
        let side = writer.random.random_range(0..=SIDE_BRANCHES);
        match writer.random.random_range(0..10) {
            0..4 => writer.change("main", &mut main)?,
            _ if side >= sides.len() => {
                let mut branch = Branch { forked_with: main.files.clone(), ..main.clone() };
                writer.change("side", &mut branch)?;
                sides.push(branch);
            }
            4..8 => writer.change("side", &mut sides[side])?,
            _ => {
                let side = sides.swap_remove(side);
                let files = merged(&main.files, &side);
                writer.commit("main", &mut main, files, side.head)?;
            }
        }
    }
    writer.change("side", sides.first_mut().unwrap_or(&mut main.clone()))?;

    let mut import =
        git().current_dir(&repo.path).args(["fast-import", "--quiet", "--force"]).stdin(Stdio::piped()).spawn()?;
    import.stdin.take().context("git has no input")?.write_all(writer.stream.as_bytes())?;
    ensure!(import.wait()?.success(), "git fast-import failed");
    Ok(())
}

/// Takes the side's changes. Where both changed a file, its first half is ours and its second theirs.
fn merged(ours: &Files, side: &Branch) -> Files {
    let mut files = ours.clone();
    files.retain(|path, _| side.files.contains_key(path) || !side.forked_with.contains_key(path));
    for (path, theirs) in side.files.iter().filter(|&(path, lines)| side.forked_with.get(path) != Some(lines)) {
        let lines = match ours.get(path).filter(|&lines| side.forked_with.get(path) != Some(lines)) {
            Some(ours) => Rc::new([&ours[..ours.len() / 2], &theirs[theirs.len() / 2..]].concat()),
            None => theirs.clone(),
        };
        files.insert(path.clone(), lines);
    }
    files
}

impl Writer {
    fn next(&mut self) -> usize {
        self.serial += 1;
        self.serial
    }

    fn path(&mut self) -> String {
        format!("{}file{}.rs", FOLDERS[self.random.random_range(0..FOLDERS.len())], self.next())
    }

    fn statement(&mut self) -> String {
        format!("    let value{} = charge({});", self.next(), self.random.random_range(0..1000))
    }

    fn functions(&mut self, count: usize) -> Vec<String> {
        let function =
            |_| [format!("fn step{}() {{", self.next()), self.statement(), self.statement(), "}".into(), String::new()];
        (0..count).flat_map(function).collect()
    }

    fn edit(&mut self, lines: &[String]) -> Rc<Vec<String>> {
        let mut lines = lines.to_vec();
        for _ in 0..self.random.random_range(1..4) {
            let start = self.random.random_range(0..=lines.len());
            let end = lines.len().min(start + self.random.random_range(0..4));
            let new = if self.random.random_bool(0.25) { self.functions(1) } else { vec![self.statement()] };
            lines.splice(start..end, new);
        }
        Rc::new(lines)
    }

    fn change(&mut self, name: &str, branch: &mut Branch) -> Result<()> {
        let mut files = branch.files.clone();
        for _ in 0..self.random.random_range(1..4) {
            // As in real projects, a few files get much of the work.
            let among = if self.random.random_bool(0.3) { 3 } else { files.len() };
            let path = files.keys().take(among).choose(&mut self.random).context("no files are left")?.clone();
            let lines = files.remove(&path).unwrap_or_default();
            let replacements = match self.random.random_range(0..40) {
                0 if files.len() > 3 => Vec::new(),
                1 | 2 => vec![(path, lines), (self.path(), Rc::new(self.functions(6)))],
                3 => vec![(self.path(), lines)],
                4 | 5 => vec![(self.path(), self.edit(&lines))],
                _ => vec![(path, self.edit(&lines))],
            };
            files.extend(replacements);
        }
        self.commit(name, branch, files, None)
    }

    fn commit(&mut self, name: &str, branch: &mut Branch, files: Files, merges: Option<usize>) -> Result<()> {
        self.commits += 1;
        self.time += self.random.random_range(0..4) * 1800;
        let Self { stream, commits, time, random, .. } = self;
        let author = AUTHORS[random.random_range(0..AUTHORS.len())];
        let verb = if merges.is_some() { "Merge" } else { ["Fix", "Add", "Tidy"][random.random_range(0..3)] };
        let message = format!("{verb} part {commits}\n\nBecause of ticket {}.\n", random.random_range(0..50));
        writeln!(stream, "commit refs/heads/{name}\nmark :{commits}")?;
        writeln!(stream, "committer {author} <{}@example.test> {time} +0000", author.to_lowercase())?;
        writeln!(stream, "data {}\n{message}", message.len())?;
        for (command, mark) in [("from", branch.head), ("merge", merges)] {
            stream.extend(mark.map(|mark| format!("{command} :{mark}\n")));
        }
        for path in branch.files.keys().filter(|&path| !files.contains_key(path)) {
            writeln!(stream, "D {path}")?;
        }
        for (path, lines) in files.iter().filter(|&(path, lines)| branch.files.get(path) != Some(lines)) {
            let text = lines.join("\n") + "\n";
            writeln!(stream, "M 100644 inline {path}\ndata {}\n{text}", text.len())?;
        }
        (branch.head, branch.files) = (Some(*commits), files);
        Ok(())
    }
}
