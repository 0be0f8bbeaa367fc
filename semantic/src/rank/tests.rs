use codeindex_syntax::chunk;

use super::*;
use crate::{SegmentWriter, mapped::Bytes};

const PAYMENTS: &[(&str, &str)] = &[
    ("src/retry.ex", "def retry_payment(payment) do\n  if failed(payment), do: charge(payment)\nend\n"),
    ("test/retry_test.ex", "def retry_payment_test do\n  retry_payment(failed(payment))\n  retry(payment)\nend\n"),
    ("src/store.ex", "def open_db_conn do\n  connect(pool)\nend\n"),
    ("src/cards.ex", "defmodule CardVault do\nend\n"),
    ("src/users.ex", "CardVault.open(CardVault.key(), CardVault.card(), card_vault)\n"),
];
const SECRET: &[(&str, &str)] = &[("keys/retry.ex", "def retry(payment), do: retry(failed, payment, database)\n")];

fn bytes_of(earlier: Option<(&Segment, &[u32])>, files: &[(&str, &str)]) -> Vec<u8> {
    let mut writer = SegmentWriter::default();
    if let Some((segment, numbers)) = earlier {
        writer.copy(segment, numbers.iter().copied());
    }
    for (path, text) in files {
        writer.add(FileEntry { path, language: "", blob: "" }, text, &chunk::cut(path, text, None));
    }
    writer.finish()
}

fn segment(bytes: Vec<u8>) -> Segment {
    Segment::of(Bytes::Read(bytes)).unwrap()
}

fn part(files: &[(&str, &str)]) -> Part {
    Part::new(segment(bytes_of(None, files)), None, |_| false)
}

/// Each part as a repository, with `elsewhere` counted but not ranked.
fn ranked(typed: &str, parts: &[Part], elsewhere: &[Part]) -> Vec<(String, f32)> {
    let (query, about) = (Query::parse(typed).unwrap(), About::default());
    let [here, there] =
        [parts, elsewhere].map(|parts| parts.chunks(1).map(|parts| Source { parts, about: &about }).collect_vec());
    let matches = Matches::new(&query, None, &here);
    let all = [matches.statistics(), Matches::new(&query, None, &there).statistics()].into_iter().sum();
    let named = |hit: Hit| (parts[hit.source].segment.file(hit.file).path.to_owned(), hit.score);
    matches.rank(&all, 10, |_, _| true).into_iter().map(named).collect()
}

#[test]
fn the_code_that_does_it_comes_first() {
    for (typed, first) in [
        ("where do we retry failed payments?", "src/retry.ex"),
        ("retry payments scope:test", "test/retry_test.ex"),
        ("database connections", "src/store.ex"),
        ("CardVault", "src/cards.ex"),
    ] {
        assert_eq!(ranked(typed, &[part(PAYMENTS)], &[])[0].0, first, "{typed}");
    }
    assert_eq!(ranked("zebra crossing", &[part(PAYMENTS)], &[]), []);
}

#[test]
fn masked_files_change_no_score() {
    let masked =
        Part::new(segment(bytes_of(None, &[SECRET, PAYMENTS].concat())), None, |path| path.starts_with("keys/"));
    let typed = "retry failed database payment";
    assert_eq!(ranked(typed, &[masked], &[]), ranked(typed, &[part(PAYMENTS)], &[]));
}

#[test]
fn rankings_with_summed_statistics_merge_into_the_whole() {
    let (typed, both) = ("retry failed database payment", [part(PAYMENTS), part(SECRET)]);
    let mut merged = [ranked(typed, &both[..1], &both[1..]), ranked(typed, &both[1..], &both[..1])].concat();
    merged.sort_by(|a, b| b.1.total_cmp(&a.1));
    assert_eq!(merged, ranked(typed, &both, &[]));
    assert_ne!(ranked(typed, &both[..1], &both[1..]), ranked(typed, &both[..1], &[]));
}

#[test]
fn sources_that_are_shared_among_cores_rank_as_they_do_one_by_one() {
    let varied = |number: usize| format!("def retry(payment), do: {}", "charge(payment) ".repeat(number * 7 % 13));
    let parts = (0..4 * LEAST_SOURCES_PER_CORE).map(|it| part(&[("a.ex", &varied(it))])).collect_vec();
    let (query, about) = (Query::parse("charge a payment").unwrap(), About::default());
    let sources = parts.chunks(1).map(|parts| Source { parts, about: &about }).collect_vec();
    let matches = Matches::new(&query, None, &sources);
    let all = matches.statistics();
    let alone = |only| matches.candidates(&all, 30, move |source, _| source == only);
    let expected = matches.rerank(&all, 30, (0..parts.len()).flat_map(alone).collect());
    assert_eq!((expected.len(), matches.candidates(&all, 30, |_, _| true).len()), (30, 30));
    assert_eq!(matches.rank(&all, 30, |_, _| true), expected);
}

#[test]
fn copied_files_are_as_if_read_again() {
    let earlier = segment(bytes_of(None, PAYMENTS));
    let afresh = bytes_of(None, &[PAYMENTS[0], PAYMENTS[3], SECRET[0]]);
    assert_eq!(bytes_of(Some((&earlier, &[0, 3])), SECRET), afresh);
}

#[test]
fn damage_is_noticed_and_never_panics_a_search() {
    let sound = bytes_of(None, PAYMENTS);
    for (at, flipped) in itertools::iproduct!(0..sound.len(), [1, 0xff]) {
        let mut bytes = sound.clone();
        bytes[at] ^= flipped;
        if let Ok(segment) = Segment::of(Bytes::Read(bytes)) {
            assert!(!segment.is_intact(), "{at}");
            ranked("retry payment scope:function", &[Part::new(segment, None, |_| false)], &[]);
        }
    }
}
