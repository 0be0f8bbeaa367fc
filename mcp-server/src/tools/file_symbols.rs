//! `file_symbols`: a file's outline.

use codeindex_syntax::outline::Symbol;
use codeindex_volume::mirror::Deadline;
use itertools::Itertools;

use super::{
    Call, Outcome, Tool,
    page::{Page, Summary},
    params::{Args, CURSOR, ONE_REPO, Param, REF},
    reading::{At, FILE, Queue, blocking, push_under, showing},
    text::count,
};

pub(super) const TOOL: Tool = Tool {
    name: "file_symbols",
    description: "Outline a file: nested definitions with line spans and signatures. Cheaper than reading it.",
    params: &[ONE_REPO, FILE, REF, Param::number("depth", 1, ""), CURSOR],
    read_only: true,
    run: |args, call| blocking(Queue::Files, run, args, call),
};

fn run(args: &Args, call: &Call, deadline: &Deadline) -> Outcome {
    let mut page = Page::new(args, call)?;
    let at = At::open(args, call, deadline, &mut page)?;
    let file = at.file(args)?;
    let outline = at.outline(&file, None, &mut page)?;
    let about = format!("{} of {}", count(file.text()?.line_count(), "line"), outline.language());
    if outline.symbols().is_empty() {
        return Ok(page.finish(|_| Summary::last(format!("No symbols in {about}. read_file shows them."))));
    }

    let depth = args.number("depth").unwrap_or(usize::MAX);
    let symbols = outline.symbols().iter().filter(|symbol| symbol.depth < depth).collect_vec();
    let deeper = outline.symbols().len() - symbols.len();
    if deeper > 0 {
        page.notice(format!("{deeper} more are nested deeper than depth={depth}."));
    }
    let offset = page.offset();
    push_under(&mut page, at.header(&file.path), symbols.iter().skip(offset), |entry, symbol| {
        entry.quoted(&"  ".repeat(symbol.depth + 1), &line(symbol));
    });
    Ok(page.finish(|shown| {
        let hint =
            if offset == 0 && shown < symbols.len() && depth > 1 { " A lower depth gives an overview." } else { "" };
        let text =
            format!("{} in {about}{}.{hint}", count(symbols.len(), "symbol"), showing(offset, shown, symbols.len()));
        Summary::of_list(text, offset + shown, symbols.len())
    }))
}

/// `12-30 method: fn charge(&self)`. The kind is left out where the signature says it.
fn line(symbol: &Symbol) -> String {
    let Symbol { start_line, end_line, kind, signature, name, .. } = symbol;
    let span = if start_line == end_line { start_line.to_string() } else { format!("{start_line}-{end_line}") };
    let signature = if signature.contains(name) { signature } else { name };
    let says_kind =
        signature.split([' ', '<']).take_while(|word| word != name).any(|word| word.eq_ignore_ascii_case(kind));
    if says_kind { format!("{span} {signature}") } else { format!("{span} {kind}: {signature}") }
}
