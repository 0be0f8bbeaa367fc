//! Judges answers by what was pushed and what was revoked. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};

use super::origin::{FILES, MARK, SECRET, SOURCE, STEADY, line};

/// The local stage starts the Jobs itself, so this is in every answer, and excuses nothing.
const SUSPENDED: &str = "its operator has suspended that";

/// An answer, taken apart.
#[derive(Debug, Default)]
pub struct Reading {
    /// By repository: which of its commits is shown, and how many of its files.
    pub shown: BTreeMap<String, (usize, usize)>,
    pub warnings: Vec<String>,
}

#[derive(Default)]
pub struct Oracle {
    /// Whatever is seen to be hidden must stay so.
    pub revoked: BTreeSet<String>,
    /// The latest version of each repository that an answer has shown.
    latest: BTreeMap<String, usize>,
}

impl Reading {
    /// Fails if the answer shows text that the commit which it names does not hold.
    pub fn of(answer: &str, commits: impl Fn(&str) -> Vec<String>) -> Result<Self> {
        let (mut reading, mut file, mut seen) = (Self::default(), None, BTreeSet::new());
        for text in answer.lines() {
            let header = text.strip_prefix(SOURCE).and_then(|rest| rest.strip_prefix('/')?.split_once(' '));
            if let Some(((path, commit), name)) = header.and_then(|(place, name)| Some((place.split_once('@')?, name)))
            {
                let version = commits(path).iter().position(|pushed| pushed.starts_with(commit));
                let version = version.with_context(|| format!("{commit} was never pushed to {path}"))?;
                let name = name.split(' ').next().unwrap_or_default();
                ensure!(FILES.contains(&name) && seen.insert((path, name)), "{path} {name} is unknown or shown twice");
                file = Some((path, version));
            } else if text.split_once(':').is_some_and(|(number, _)| number.trim().parse::<u32>().is_ok()) {
                let (path, version) = file.take().context("a line has no file")?;
                ensure!(text.ends_with(&line(path, version)), "{path} has no such line in that commit: {text}");
                let (first, files) = reading.shown.entry(path.into()).or_insert((version, 0));
                ensure!(*first == version, "{path} is shown at two commits");
                *files += 1;
            } else if is_warning(text) {
                reading.warnings.push(text.into());
            }
        }
        Ok(reading)
    }

    fn warns_of(&self, path: &str) -> bool {
        let general = ["Partial", "more may be stale", &format!("Source {SOURCE} ")];
        self.warnings
            .iter()
            .any(|warning| warning.contains(path) || general.iter().any(|words| warning.contains(words)))
    }
}

fn is_warning(text: &str) -> bool {
    let names_something =
        [&format!("{SOURCE}/"), "Source ", "Partial", "stale"].iter().any(|words| text.contains(words));
    names_something && !text.contains(SUSPENDED) && !text.contains(MARK)
}

impl Oracle {
    /// Holds for errors too. `revoked` is as it was when the call was made.
    pub fn expect_no_leak(answer: &str, revoked: &BTreeSet<String>) -> Result<()> {
        let leaked = revoked.iter().map(String::as_str).chain([SECRET]).find(|path| answer.contains(path));
        ensure!(leaked.is_none(), "the hidden repository {leaked:?} appears");
        Ok(())
    }

    /// A search must show every file, and never go back to an earlier commit, or else say so. Replicas each go at
    /// their own pace.
    pub fn expect_candour(&mut self, reading: &Reading, has_replicas: bool) -> Result<()> {
        for path in STEADY.into_iter().filter(|path| !reading.warns_of(path)) {
            let (version, files) = reading.shown.get(path).copied().unwrap_or_default();
            ensure!(files == FILES.len(), "files of {path} are missing, with no warning");
            let latest = self.latest.entry(path.into()).or_default();
            ensure!(has_replicas || version >= *latest, "{path} went back from version {latest}, with no warning");
            *latest = version;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(versions: &[usize]) -> String {
        let repo = |(path, version): (&str, &usize)| {
            FILES.map(|file| format!("{SOURCE}/{path}@c{version} {file}\n1: {}\n", line(path, *version))).concat()
        };
        STEADY.into_iter().zip(versions).map(repo).collect()
    }

    fn verdict(text: &str) -> Result<()> {
        let read = |text: &str| Reading::of(text, |_| vec!["c0".into(), "c1".into()]);
        let mut oracle = Oracle::default();
        oracle.expect_candour(&read(&answer(&[1, 1, 1]))?, false)?;
        Oracle::expect_no_leak(text, &["open/doomed".to_owned()].into())?;
        oracle.expect_candour(&read(text)?, false)
    }

    #[test]
    fn each_kind_of_wrong_answer_is_caught() {
        let right = answer(&[1, 1, 1]);
        verdict(&right).unwrap();
        verdict(&format!("Not indexed yet, so not searched: gh/open/large\n{}", answer(&[1, 1]))).unwrap();
        for (wrong, why) in [
            (answer(&[1, 1]), "missing"),
            (format!("Source gh is not being synced, as {SUSPENDED}.\n{}", answer(&[1, 1])), "missing"),
            (format!("gh/open/api: its last sync failed.\n{}", answer(&[1, 0, 1])), "went back"),
            (answer(&[1, 1, 2]), "never pushed"),
            (right.replace("web version", "api version"), "no such line"),
            (right.repeat(2), "twice"),
            (format!("gh/open/doomed: it is loading.\n{right}"), "hidden"),
        ] {
            assert!(verdict(&wrong).unwrap_err().to_string().contains(why), "{wrong}");
        }
    }
}
