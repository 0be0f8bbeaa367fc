use std::time::{Duration, Instant};

use super::*;
use crate::language;

fn chunks_of(path: &str, text: &str) -> Vec<Chunk> {
    let deadline = Instant::now() + Duration::from_secs(60);
    let outline = language::detect(path, b"").and_then(|language| Outline::parse(language, text, deadline).ok());
    cut(path, text, outline.as_ref())
}

fn function(name: &str, statements: usize) -> String {
    format!("/// About {name}.\nfn {name}() {{\n{}}}\n", "    let value = compute(1);\n\n".repeat(statements))
}

fn names(chunk: &Chunk) -> Vec<&str> {
    chunk.names.iter().map(|name| name.text.as_str()).collect()
}

#[test]
fn chunks_cover_every_byte_in_every_language() {
    let samples = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/outline/samples")).unwrap();
    let read =
        |path: std::path::PathBuf| (path.display().to_string(), std::fs::read_to_string(path).unwrap().repeat(9));
    let mut files: Vec<_> = samples.map(|entry| read(entry.unwrap().path())).collect();
    assert!(files.len() >= 18);
    files.push(("min.js".into(), "function é(){return 1};".repeat(900)));
    files.push(("word.txt".into(), "é".repeat(4000) + "\r\n\n\nlast"));
    files.push(("broken.ipynb".into(), "{\"cells\": 7}".into()));
    for (path, text) in files {
        let mut covered = 0;
        for chunk in chunks_of(&path, &text) {
            assert_eq!(chunk.bytes.start, covered, "{path}");
            assert!((1..=MOST_BYTES).contains(&chunk.bytes.len()), "{path}");
            assert_eq!(chunk.line as usize, text[..covered].matches('\n').count() + 1, "{path}");
            covered = chunk.bytes.end;
        }
        assert_eq!(covered, text.len(), "{path}");
    }
}

#[test]
fn a_definition_that_fits_is_never_cut_and_small_ones_share() {
    let text = [function("a", 1), function("b", 1), function("c", 49), function("d", 30), function("e", 70)].concat();
    let chunks = chunks_of("a.rs", &text);
    assert_eq!(
        chunks.iter().map(names).collect::<Vec<_>>(),
        [vec!["a", "b"], vec!["c"], vec!["d"], vec!["e"], vec!["e"]]
    );
    assert_eq!(text[chunks[1].bytes.clone()], function("c", 49));
    assert!(chunks[3].names[0].is_defined_here && !chunks[4].names[0].is_defined_here);
}

#[test]
fn tests_beside_the_code_get_chunks_of_their_own() {
    let chunks = chunks_of("a.rs", "fn pay() {}\n\n#[cfg(test)]\nmod checks {\n    fn pays() {}\n}\n");
    let seen: Vec<_> = chunks.iter().map(|chunk| (chunk.is_test, names(chunk))).collect();
    assert_eq!(seen, [(false, vec!["pay"]), (true, vec!["checks", "pays"])]);
}

#[test]
fn a_notebook_is_its_code_cells() {
    let text = r#"{"cells": [
        {"cell_type": "markdown", "source": ["prose"]},
        {"cell_type": "code", "outputs": [{"text": "output"}], "source": [
            "def train():\n",
            "    fit(\"x\")"]},
        {"cell_type": "code", "source": "plot()"}]}"#;
    let chunks = chunks_of("a.ipynb", text);
    let seen: Vec<_> = chunks.iter().map(|it| (it.line, source("a.ipynb", &text[it.bytes.clone()]))).collect();
    assert_eq!(seen, [(4, "def train():\n    fit(\"x\")".into()), (6, "plot()".into())]);
    assert_eq!(names(&chunks[0]), ["train"]);
}
