//! Sifting and ordering the symbols that have the name asked for.

use std::cmp::Reverse;

use codeindex_syntax::language::Category;
use codeindex_zoekt::SymbolInfo;
use itertools::Itertools;

use super::{
    found::{Hit, Line},
    rank::is_peripheral,
    symbols::Name,
};

/// How many other names, kinds or languages a notice lists.
pub(super) const LISTED: usize = 8;

/// Kinds that ctags names differently from one language to the next, by the word that a caller would use.
const KIND_FAMILIES: [(&[&str], &[&str]); 6] = [
    (&["function", "func", "fn", "def", "method"], CALLABLE),
    (&["class", "type"], &["class", "struct", "enum", "union", "interface", "trait", "protocol", "object", "record"]),
    (&["type", "alias"], &["type", "typedef", "talias", "typealias", "alias"]),
    (&["trait", "interface", "protocol"], &["trait", "interface", "protocol"]),
    (&["constant", "const"], &["constant", "const", "enumerator", "enumConstant", "define"]),
    (&["variable", "var", "field", "property"], &["variable", "var", "field", "property", "member"]),
];
const CALLABLE: &[&str] =
    &["function", "func", "method", "methodSpec", "singletonMethod", "prototype", "procedure", "subroutine"];

/// One symbol of one hit.
pub(super) struct Candidate {
    /// A position in the hits that it was drawn from.
    pub hit: usize,
    pub line: Line,
    pub symbol: SymbolInfo,
    score: u64,
}

pub(super) fn candidates(hits: &[Hit]) -> impl Iterator<Item = Candidate> {
    let lines = hits.iter().enumerate().flat_map(|(at, hit)| hit.lines().map(move |line| (at, line)));
    lines.flat_map(|(hit, line)| {
        let symbols = line.fragments.iter().filter_map(|fragment| fragment.symbol.clone()).dedup();
        let candidate = |symbol| Candidate { hit, line: Line::matching(&line), symbol, score: line.score as u64 / 10 };
        let mut candidates = symbols.map(candidate).collect_vec();
        candidates.iter_mut().for_each(|candidate| name_kind_plainly(&mut candidate.symbol, &hits[hit]));
        candidates
    })
}

/// ctags' words for these would mislead.
fn name_kind_plainly(symbol: &mut SymbolInfo, hit: &Hit) {
    let plain = match (hit.matched.language.as_str(), symbol.kind.as_str()) {
        ("Python", "member") => "method",
        ("Rust", "interface") => "trait",
        ("Rust", "implementation") => "impl",
        ("Go", "func") => "function",
        _ => return,
    };
    plain.clone_into(&mut symbol.kind);
}

/// A qualifier is a parent, or else a module, which shows in the path. If it is neither it may be a variable.
pub(super) fn keep_qualified(candidates: &mut Vec<Candidate>, name: Name, hits: &[Hit]) -> Option<String> {
    let qualifier = name.parent.filter(|_| !candidates.is_empty())?;
    let is_member = |found: &Candidate| Name::parse(&found.symbol.parent).is_ok_and(|parent| parent.own == qualifier);
    let is_in_module = |found: &Candidate| {
        let file = &hits[found.hit].file;
        let mut parts = file.repo.name().split('/').chain(file.path.split(['/', '.']));
        parts.any(|part| part.replace('-', "_") == qualifier)
    };
    for fits in [&is_member as &dyn Fn(&Candidate) -> bool, &is_in_module] {
        if candidates.iter().any(fits) {
            candidates.retain(fits);
            return None;
        }
    }
    Some(format!("None belongs to `{qualifier}`, so every `{}` is shown.", name.own))
}

pub(super) fn keep_kind(candidates: &mut Vec<Candidate>, kind: Option<&str>) -> Option<String> {
    let Some(kind) = kind else { return drop_impl_blocks(candidates) };
    let wanted = kind.to_lowercase();
    let related = KIND_FAMILIES.iter().filter(|(words, _)| words.contains(&wanted.as_str()));
    let related = related.flat_map(|(_, kinds)| *kinds).collect_vec();
    let all_kinds = candidates.iter().map(|candidate| &candidate.symbol.kind).sorted().dedup().take(LISTED).join(", ");
    // A caller who names a kind that occurs means that one, except that methods are functions too.
    let is_exact = |candidate: &Candidate| candidate.symbol.kind.eq_ignore_ascii_case(kind);
    let only_exact = !matches!(wanted.as_str(), "function" | "type") && candidates.iter().any(is_exact);
    candidates.retain(|found| is_exact(found) || (!only_exact && related.contains(&&found.symbol.kind.as_str())));
    (candidates.is_empty() && !all_kinds.is_empty()).then(|| format!("None is a {kind}. The kinds found: {all_kinds}."))
}

/// A Rust type has many, and none of them defines it.
fn drop_impl_blocks(candidates: &mut Vec<Candidate>) -> Option<String> {
    let is_impl = |candidate: &Candidate| candidate.symbol.kind == "impl";
    let blocks = candidates.iter().filter(|candidate| is_impl(candidate)).count();
    (0 < blocks && blocks < candidates.len()).then(|| {
        candidates.retain(|candidate| !is_impl(candidate));
        format!("kind=impl shows its impl blocks: {blocks}.")
    })
}

/// Source before the rest, then weightier kinds, then what is exported, and repositories taking turns among equals.
pub(super) fn sort(candidates: &mut Vec<Candidate>, hits: &[Hit]) {
    let categories = hits.iter().map(|hit| Category::of(&hit.file.path, b"")).collect_vec();
    let merit = |candidate: &Candidate| {
        let category = categories[candidate.hit];
        let is_exported = matches!(candidate.line.text.split_whitespace().next(), Some("pub" | "public" | "export"));
        (is_peripheral(category), category != Category::Source, Reverse(candidate.score), !is_exported)
    };
    let file = |candidate: &Candidate| &hits[candidate.hit].file;
    candidates.sort_by_cached_key(|candidate| (merit(candidate), file(candidate).identity(), candidate.line.number));
    let runs = std::mem::take(candidates).into_iter().chunk_by(|found| (merit(found), file(found).repo.name()));
    let mut turns = runs.into_iter().flat_map(|(_, run)| run.enumerate()).collect_vec();
    turns.sort_by_cached_key(|(position, candidate)| (merit(candidate), position / 3));
    candidates.extend(turns.into_iter().map(|(_, candidate)| candidate));
}
