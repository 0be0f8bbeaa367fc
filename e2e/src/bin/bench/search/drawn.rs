//! Queries made from lines of the corpus that are drawn at random, so that nothing can have been tuned to them.

use anyhow::Result;
use codeindex_e2e::{corpus::Corpus, repo::Repo};
use rand::prelude::*;

/// How many queries there are of each form.
const EACH: usize = 4;

/// Each is given two different names that stand on one line, in their order, and the name of a function there.
const FORMS: [fn(&str, &str, &str) -> String; 12] = [
    |name, _, _| name.to_owned(),
    |_, name, _| name.to_lowercase(),
    |_, _, function| function.to_owned(),
    |_, _, function| format!("\"fn {function}\""),
    |_, _, function| format!("sym:{function}"),
    |_, _, function| format!(r"fn\s+{function}\w*"),
    |first, second, _| format!("{first} {second}"),
    |first, second, _| format!("{first}.*{second}"),
    |first, second, _| format!("{first} or {second}"),
    |name, _, _| format!("lang:rust {name} -file:test"),
    |_, name, _| format!("file:src/ {name}"),
    |first, second, _| format!("{second}_{first}_missing"),
];

pub fn queries(corpus: &Corpus, seed: u64) -> Result<Vec<String>> {
    let mut random = StdRng::seed_from_u64(seed);
    let mut queries = Vec::new();
    for name in corpus.names.sample(&mut random, corpus.names.len()) {
        let repo = Repo { path: corpus.repository(name) };
        let paths = repo.git(["ls-tree", "-r", "--name-only", "HEAD"])?;
        let Some(path) = paths.lines().filter(|path| path.ends_with(".rs")).choose(&mut random) else { continue };
        let text = repo.git(["show", &format!("HEAD:{path}")])?;
        let functions =
            text.split("fn ").skip(1).filter_map(|rest| names(rest).next().filter(|it| rest.starts_with(it)));
        let function = functions.choose(&mut random);
        let pairs = text.lines().filter_map(|line| names(line).next().zip(names(line).last()));
        let pair = pairs.filter(|(first, second)| first != second).choose(&mut random);
        let form = FORMS[queries.len() % FORMS.len()];
        let query = pair.zip(function).map(|((first, second), function)| form(first, second, function));
        queries.extend(query.filter(|query| !queries.contains(query)));
        if queries.len() == EACH * FORMS.len() {
            break;
        }
    }
    Ok(queries)
}

/// Of five letters or more, which leaves out most keywords.
fn names(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| word.len() >= 5 && word.starts_with(|c: char| c.is_ascii_alphabetic()))
}
