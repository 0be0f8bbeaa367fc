//! Where a name is defined, by the symbols that ctags found.

use codeindex_syntax::language;
use codeindex_volume::Scope;
use codeindex_zoekt::query::{Field, Pattern, Query, Regex, Text};
use itertools::Itertools;

use super::{
    Searcher,
    candidates::{Candidate, LISTED, candidates, keep_kind, keep_qualified, sort},
    found::{File, Found, Hit, Line, Totals, Window},
    gather::{Hits, WIDE_LINES},
    lower::text_query,
    selection::{Filters, Selection},
};
use crate::Error;

#[derive(Debug)]
pub struct Definition<'a> {
    pub file: File<'a>,
    /// Holds the whole signature if that runs over several lines and there is a grammar.
    pub line: Line,
    pub kind: String,
    /// The symbol that it is a member of; empty if there is none.
    pub parent: String,
}

/// A name as typed: `charge`, `Card.charge` or `Card::charge`, perhaps with `()` after it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Name<'a> {
    pub own: &'a str,
    pub parent: Option<&'a str>,
}

impl<'a> Name<'a> {
    pub fn parse(typed: &'a str) -> Result<Self, Error> {
        let typed = typed.trim().trim_end_matches("()");
        if typed.is_empty() || typed.len() > 255 {
            return Err(Error::Invalid("`name` must be a name of 1 to 255 bytes.".into()));
        }
        let mut parts = typed.rsplit(['.', ':', '#']).filter(|part| !part.is_empty());
        Ok(Self { own: parts.next().unwrap_or(typed), parent: parts.next() })
    }
}

impl Searcher {
    /// Definitions of `name`, best first. A `*` in it stands for any text.
    pub async fn find_symbol<'a>(
        &self,
        scope: &'a Scope,
        name: &str,
        kind: Option<&str>,
        filters: &Filters<'_>,
        window: Window<'_>,
    ) -> Result<Found<'a, Definition<'a>>, Error> {
        let name = Name::parse(name)?;
        let mut selection = Selection::new(self, scope, filters, false).await?;
        let (mut found, mut candidates) = self.symbols_named(&selection, name.own).await?;
        if let Some(deeper) = candidates.is_empty().then(|| selection.deepened()).flatten() {
            (found, candidates) = self.symbols_named(&deeper, name.own).await?;
            selection = if candidates.is_empty() { selection } else { deeper };
        }
        let mut notices = Vec::new();
        if candidates.is_empty() && !found.gaps.any() {
            notices = self.why_undefined(&selection, name.own).await?;
        }
        let failures = selection.symbol_failures();
        notices.extend((failures > 0).then(|| format!("Files whose symbols could not be read: {failures}.")));
        notices.extend(keep_qualified(&mut candidates, name, &found.hits));
        notices.extend(keep_kind(&mut candidates, kind));
        let Hits { hits, gaps } = found;
        sort(&mut candidates, &hits);

        let per_file = candidates.iter().counts_by(|candidate| candidate.hit);
        let totals = Totals::of(per_file.iter().map(|(hit, count)| (&hits[*hit].file, *count)), !gaps.any());
        let mut coverage = selection.coverage(gaps);
        coverage.notices.splice(..0, notices);
        let mut page = Found::windowed(candidates, &window, totals, coverage);
        let mut candidates = std::mem::take(&mut page.items);
        self.complete_signatures(scope, &mut candidates, &hits).await?;
        let definitions = candidates.into_iter().map(|Candidate { hit, line, symbol, .. }| Definition {
            file: hits[hit].file.clone(),
            line,
            kind: symbol.kind,
            parent: symbol.parent,
        });
        Ok(page.with_items(definitions.collect()))
    }

    async fn symbols_named<'a>(
        &self,
        selection: &Selection<'a>,
        name: &str,
    ) -> Result<(Hits<'a>, Vec<Candidate>), Error> {
        let is_glob = name.contains('*');
        let found = self.thorough(selection, &whole_symbol(name, true)?).await?;
        let candidates = candidates(&found.hits).filter(|found| is_glob || found.symbol.name == name).collect();
        Ok((found, candidates))
    }

    /// Tells "no such symbol" from "no symbols for that language", and offers names that are near.
    async fn why_undefined(&self, selection: &Selection<'_>, name: &str) -> Result<Vec<String>, Error> {
        if let Some(language) = selection.language.filter(|language| !language::has_symbols(language)) {
            return Ok(vec![format!("No symbols are indexed for {language}. Use search_code or find_references.")]);
        }
        if let Some(advice) = self.advice_on_filters(selection).await? {
            return Ok(vec![advice]);
        }
        let part = name.split('*').max_by_key(|part| part.len()).unwrap_or(name);
        if part.chars().count() < 3 {
            return Ok(vec![NO_SUCH_SYMBOL.to_owned()]);
        }
        let (in_symbols, in_text) =
            (within_symbol(part, false), text_query(&Text::literal(part, Field::Content)).quiet());
        let (similar, mentions) = tokio::try_join!(
            self.sample(selection, &in_symbols, WIDE_LINES),
            self.sample(selection, &in_text, WIDE_LINES)
        )?;
        let names = candidates(&similar.hits).map(|candidate| candidate.symbol.name);
        let names = names.sorted_by(|a, b| (a.len(), a).cmp(&(b.len(), b))).dedup().take(LISTED).join(", ");
        let languages = mentions.hits.iter().map(|hit| hit.matched.language.as_str());
        let without = languages.filter(|language| !language::has_symbols(language));
        let without = without.map(|name| if name.is_empty() { "unrecognised files" } else { name });
        let without = without.sorted().dedup().take(LISTED).join(", ");
        let mut notices = vec![match mentions.hits.len() {
            0 => NO_SUCH_SYMBOL.to_owned(),
            _ if without.is_empty() => "No symbol has this name, but the text occurs; try find_references.".to_owned(),
            _ => format!("The text occurs where no symbols are indexed ({without}); try find_references."),
        }];
        notices.extend((!names.is_empty()).then(|| format!("Similar symbols: {names}.")));
        Ok(notices)
    }

    async fn complete_signatures(&self, scope: &Scope, shown: &mut [Candidate], hits: &[Hit<'_>]) -> Result<(), Error> {
        let runs_on = |text: &str| text.matches('(').count() > text.matches(')').count();
        let unfinished = shown.iter_mut().filter(|candidate| runs_on(&candidate.line.text)).take(50).collect_vec();
        let files = unfinished.iter().map(|candidate| &hits[candidate.hit]).collect_vec();
        let outlines = self.outlines(scope, &files).await?;
        for (candidate, outline) in unfinished.into_iter().zip(&outlines) {
            let mut symbols = outline.iter().flat_map(|outline| outline.symbols());
            let line = &mut candidate.line;
            if let Some(symbol) = symbols.find(|symbol| symbol.line as usize == line.number) {
                (line.text, line.matched_at) = (symbol.signature.clone(), Some(0));
            }
        }
        Ok(())
    }
}

const NO_SUCH_SYMBOL: &str = "No such symbol. Try part of the name with `*`, or search_code.";

fn within_symbol(text: &str, case_sensitive: bool) -> Query {
    Query::Text(Text { pattern: Pattern::Literal(text.to_owned()), field: Field::Symbol, case_sensitive })
}

/// Symbols whose whole name is `name`, in which `*` stands for any text.
pub(super) fn whole_symbol(name: &str, case_sensitive: bool) -> Result<Query, Error> {
    let pattern = Pattern::parse(&format!(r"\A{}\z", name.split('*').map(Regex::escape).join(".*")))?;
    // The regex runs on every symbol of every file that has the text anywhere, unless this rules the file out first.
    let required = pattern.required_text();
    let gate = (required.chars().count() >= 3).then(|| within_symbol(required, case_sensitive).quiet());
    Ok(Query::And(
        gate.into_iter().chain([Query::Text(Text { pattern, field: Field::Symbol, case_sensitive })]).collect(),
    ))
}
