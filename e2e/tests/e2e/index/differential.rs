//! Stock shards and ours, of the same commits and in the same webserver, give the same matches.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, process::Command};

use codeindex_e2e::{corpus, zoekt::stock_indexer};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use super::*;

struct Both {
    stock: Webserver,
    ours: Webserver,
}

impl Both {
    fn index(fixture: &Fixture) -> Self {
        let stock = fixture.folder.path().join("stock");
        let refs = fixture.refs();
        let branches: Vec<_> = refs.iter().map(|r| if r.is_default { "HEAD" } else { r.short_name() }).collect();
        output(stock_indexer(&stock).unwrap().args(["-branches", &branches.join(",")]).arg(&fixture.mirror)).unwrap();
        fixture.build(None);
        Self { stock: Webserver::start(&stock).unwrap(), ours: fixture.serve() }
    }

    fn matches(&self, query: &str) -> [Vec<String>; 2] {
        [&self.stock, &self.ours].map(|server| matches(&server.search(query, None).unwrap()))
    }

    /// Most queries must find something, or agreeing would be cheap.
    fn assert_agree(&self, queries: &[String]) {
        let mut fruitful = 0;
        for query in queries {
            let [stock, ours] = self.matches(query);
            let only = |these: &[String], those: &[String]| -> Vec<String> {
                these.iter().filter(|line| those.binary_search(line).is_err()).take(5).cloned().collect()
            };
            assert!(
                stock == ours,
                "{query}\nonly stock: {:#?}\nonly ours: {:#?}",
                only(&stock, &ours),
                only(&ours, &stock)
            );
            fruitful += usize::from(!ours.is_empty());
        }
        assert!(fruitful * 10 > queries.len() * 6, "only {fruitful} of {} queries found anything", queries.len());
    }
}

fn literal(text: &str) -> String {
    text.chars().map(|c| if c.is_alphanumeric() { c.to_string() } else { format!("\\x{{{:x}}}", c as u32) }).collect()
}

/// Queries of every kind, made from pieces of `texts`.
fn generate_queries(rng: &mut StdRng, texts: &[String], count: usize) -> Vec<String> {
    let texts: Vec<Vec<char>> = texts.iter().map(|text| text.chars().collect()).collect();
    let mut queries: Vec<_> = ["file:.", "NOT-INDEXED:.*"].map(String::from).into();
    while queries.len() < count {
        let text = texts.choose(rng).unwrap();
        let start = rng.random_range(0..=text.len());
        let piece: String = text[start..].iter().take(rng.random_range(6..24)).collect();
        let words: Vec<_> =
            piece.split(|c: char| !c.is_alphanumeric()).filter(|word| word.chars().count() > 3).collect();
        let Some(word) = words.last().filter(|_| !piece.contains('\u{fffd}')) else { continue };
        let (piece, first) = (literal(&piece), words[0]);
        queries.push(match queries.len() % 8 {
            0 => format!("case:yes {piece}"),
            1 => format!("case:no {piece}"),
            2 => format!("case:no {}", word.to_uppercase()),
            3 => format!("sym:{word}"),
            4 => format!("sym:^{}.*", word.chars().take(3).collect::<String>()),
            5 => format!(r"\b{word}\w*[^\w\n]+\w"),
            6 => format!(r"{piece} {first} -file:\.md$"),
            _ => format!("file:{word} or {piece}"),
        });
    }
    queries
}

fn texts_under(folder: &Path, texts: &mut Vec<String>) {
    let mut paths = list(folder);
    paths.sort();
    for path in paths {
        match path.is_dir() {
            true => texts_under(&path, texts),
            false => texts.extend(fs::read_to_string(path)),
        }
    }
}

#[test]
fn real_code_matches_as_in_stock_shards() {
    let mut fixture = Fixture::new();
    let code = fixture.folder.path().join("code");
    fs::create_dir(&code).unwrap();
    let wanted = ["serde_json", "tree-sitter", "tree-sitter-javascript", "unicode-width", "bstr"];
    let crates = corpus::crate_sources().unwrap().into_iter().filter(|(name, ..)| wanted.contains(&name.as_str()));
    let go = ["text", "image", "regexp", "unicode", "runtime/cgo"].map(|part| corpus::go_source().unwrap().join(part));
    output(Command::new("cp").arg("-R").args(crates.map(|(.., folder)| folder)).args(go).arg(&code)).unwrap();
    fixture.mirror = fixture.folder.path().join("code.git");
    corpus::import(&code, &fixture.mirror).unwrap();

    let mut texts = Vec::new();
    texts_under(&code, &mut texts);
    let mut queries = generate_queries(&mut StdRng::seed_from_u64(1), &texts, 120);
    queries.extend(["sym:.", "lang:go file:.", "lang:rust file:.", "lang:markdown file:."].map(String::from));
    Both::index(&fixture).assert_agree(&queries);
}

/// Four-byte characters stay too sparse, and files start too plainly, for the cases where stock loses matches.
fn odd_content(rng: &mut StdRng) -> Vec<u8> {
    const WORDS: &[&str] = &[
        "needle",
        "Größe",
        "STRAßE",
        "данные",
        "検索エンジン",
        "a😀b𝒳c",
        "\u{212a}elvin",
        "İstanbul",
        "e\u{301}tude",
        "\u{fffd}",
        "\u{feff}",
        "\t",
        "\r\n",
        "\n",
        "\n\n",
        "\r",
        "\x1b[0m",
        "\x7f",
    ];
    const INVALID: &[&[u8]] =
        &[b"\xff", b"caf\xe9", b"\xe2\x82", b"\xf0\x9f\x98", b"\xed\xa0\x80", b"\xc0\x80", b"\x80"];
    let is_valid = rng.random_bool(0.5);
    let mut content = b"// odd\n".to_vec();
    for _ in 0..*[0, 1, 30, 300, 3000].choose(rng).unwrap() {
        let word = WORDS.choose(rng).unwrap();
        match rng.random_range(0..12) {
            0 if !is_valid => content.extend(*INVALID.choose(rng).unwrap()),
            1 => content.extend(format!("\n/* {word} */ int größe_{}() {{}}\r\n", rng.random_range(0..500)).bytes()),
            2 => content.extend(format!("\n# {word} head{}\n", rng.random_range(0..500)).bytes()),
            3..6 => content.extend(format!("word{} ", rng.random_range(0..500)).bytes()),
            _ => content.extend(word.bytes()),
        }
    }
    content
}

#[test]
fn odd_content_matches_as_in_stock_shards() {
    let fixture = Fixture::new();
    let (repo, rng) = (&fixture.repo, &mut StdRng::seed_from_u64(2));
    let noise: Vec<u8> = (0..60_000).map(|_| rng.random_range(b' '..=b'~')).collect();
    let at_the_limit = [b"needle ".repeat(10), vec![b'.'; (2 << 20) - 76], b"needle".into()].concat();
    for (path, content) in [
        (&b"empty"[..], &b""[..]),
        (b"one", b"a"),
        (b"two", b"\xc3\xa9"),
        (b"three", b"abc"),
        (b"binary", b"needle\0needle"),
        (b"leading-nul", b"\0needle\0needle"),
        (b"noise", &noise),
        (b"at-the-limit", &at_the_limit),
        (b"over-the-limit", &[&at_the_limit[..], b"!"].concat()),
        (b"needle \"quoted\"\\\t\n.c", b"int needle;"),
        (b"-rf/caf\xe9 needle.c", b"int needle;"),
        ("検索/😀 needle/ß".as_bytes(), b"needle"),
    ] {
        repo.write(OsStr::from_bytes(path), content).unwrap();
    }
    std::os::unix::fs::symlink("../needle/target", repo.path.join("link")).unwrap();

    let mut texts = Vec::new();
    for branch in ["main", "second", "third"] {
        repo.git(["checkout", "--quiet", "-B", branch]).unwrap();
        for _ in 0..40 {
            let content = odd_content(rng);
            let extension = ["c", "md", "txt"].choose(rng).unwrap();
            repo.write(format!("word{}/größe.{extension}", rng.random_range(0..25)), &content).unwrap();
            texts.push(String::from_utf8_lossy(&content).into_owned());
        }
        repo.commit_all("Add odd files").unwrap();
    }
    repo.git(["checkout", "--quiet", "main"]).unwrap();
    let mut queries = generate_queries(rng, &texts, 160);
    queries.extend(["needle", "file:needle", "sym:.", "kelvin", "abc", "branch:second file:.", "ß"].map(String::from));
    Both::index(&fixture).assert_agree(&queries);
}

#[test]
fn a_character_cut_between_two_files_loses_no_match() {
    let fixture = Fixture::new();
    fixture.repo.commit(&[("a", &b"\xc3\xa9 cut \xe2"[..]), ("bb", b"\x82\xac then a needle here")]).unwrap();
    let [stock, ours] = Both::index(&fixture).matches("needle");
    assert_eq!((stock.len(), ours.len()), (0, 1));
}

/// The fault is in the webserver, and the manual discloses it. This fails once a newer Zoekt has mended it.
#[test]
fn a_literal_right_after_many_four_byte_characters_is_lost_as_in_stock() {
    let fixture = Fixture::new();
    fixture.repo.commit(&[("a", format!("{} needle {} needle", "😀".repeat(80), ".".repeat(25)))]).unwrap();
    let [stock, ours] = Both::index(&fixture).matches("needle");
    assert_eq!((stock.len(), &stock), (1, &ours));
}
