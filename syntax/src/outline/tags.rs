//! A rough outline from ctags, which knows more languages than the grammars do but not where a definition ends.

use super::{Outline, Symbol, signature::one_line};
use crate::ctags::Symbols;

/// How comments start in the languages that ctags is used for.
const COMMENT_MARKS: [&str; 7] = ["#", "//", "/*", "*/", "--", ";", "%"];

impl Outline {
    /// Each symbol is taken to run from the comment above it until the next symbol that is not inside it.
    pub fn from_ctags(language: &'static str, text: &str, tags: &Symbols) -> Self {
        let mut symbols: Vec<Symbol> = Vec::new();
        let mut definitions = Vec::new();
        let mut open: Vec<usize> = Vec::new();
        let mut tags = tags.iter().peekable();
        let mut line_end = 0;
        let mut comment_start = None;
        for (line, content) in (1..).zip(text.split_inclusive('\n')) {
            line_end += content.len();
            while let Some(tag) = tags.next_if(|tag| (tag.bytes.start as usize) < line_end) {
                let bytes = tag.bytes.start as usize..tag.bytes.end as usize;
                let parent = open.iter().rposition(|&around| tag.parent.ends_with(&symbols[around].name));
                open.truncate(parent.map_or(0, |parent| parent + 1).min(super::MAX_DEPTH - 1));
                symbols.push(Symbol {
                    name: one_line(text.get(bytes.clone()).unwrap_or_default()),
                    owner: (open.is_empty() && !tag.parent.is_empty()).then(|| one_line(tag.parent)),
                    kind: tag.kind.to_owned().into(),
                    signature: one_line(content).trim_end_matches([' ', '{', ';']).to_owned(),
                    line,
                    start_line: comment_start.unwrap_or(line),
                    end_line: line,
                    parent: open.last().copied(),
                    depth: open.len(),
                });
                definitions.push(bytes);
                open.push(symbols.len() - 1);
            }
            let (content, defines) = (content.trim(), symbols.last().is_some_and(|symbol| symbol.line == line));
            let continues = comment_start.is_some() && content.starts_with('*');
            let is_comment = !defines && (continues || COMMENT_MARKS.iter().any(|mark| content.starts_with(mark)));
            comment_start = is_comment.then(|| comment_start.unwrap_or(line));
            if !is_comment && !content.is_empty() {
                open.iter().for_each(|&symbol| symbols[symbol].end_line = line);
            }
        }
        Self {
            language: language.into(),
            is_from_ctags: true,
            has_errors: false,
            symbols,
            definitions,
            roles: Vec::new(),
        }
    }
}
