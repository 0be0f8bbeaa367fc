//! The texts without which a pattern cannot match. An index can look those up, where a regex has to read everything.

use regex_syntax::hir::{Class, Hir, HirKind};

use super::{Query, Text};

/// How many texts a part of a regex may be spelled out as.
const MAX_SPELLINGS: usize = 12;
/// A wider class, such as `\s` or `\d`, tells too little to be worth its spellings.
const MAX_CLASS: usize = 4;
/// More texts in a row would cost more to look up than they rule out.
const MAX_PARTS: usize = 6;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Required {
    Text(String),
    /// Nothing is required if this is empty.
    All(Vec<Required>),
    Any(Vec<Required>),
}

impl Required {
    const NOTHING: Self = Self::All(Vec::new());

    /// With `folds`, the texts are to be looked for in any case, so `(?i)abc` is not spelled in eight ways.
    pub(super) fn of(hir: &Hir, folds: bool) -> Self {
        let of = |hir| Self::of(hir, folds);
        if let Some(texts) = spellings(hir, folds) {
            return Self::one_of(texts);
        }
        match hir.kind() {
            HirKind::Repetition(repeated) if repeated.min > 0 => of(&repeated.sub),
            HirKind::Alternation(choices) => Self::any(choices.iter().map(of).collect()),
            HirKind::Concat(parts) => {
                let (mut all, mut run) = (Vec::new(), vec![String::new()]);
                for part in parts {
                    let texts = spellings(part, folds);
                    if let Some(longer) = texts.as_ref().and_then(|texts| joined(&run, texts)) {
                        run = longer;
                        continue;
                    }
                    all.extend(texts.is_none().then(|| of(part)));
                    all.push(Self::one_of(std::mem::replace(&mut run, texts.unwrap_or_else(|| vec![String::new()]))));
                }
                all.push(Self::one_of(run));
                all.retain(|part| !part.is_nothing());
                all.truncate(MAX_PARTS);
                if all.len() == 1 { all.swap_remove(0) } else { Self::All(all) }
            }
            _ => Self::NOTHING,
        }
    }

    pub fn is_nothing(&self) -> bool {
        *self == Self::NOTHING
    }

    pub(super) fn query(self, text: &dyn Fn(String) -> Text) -> Query {
        let queries = |parts: Vec<Self>| parts.into_iter().map(|part| part.query(text)).collect();
        match self {
            _ if self.is_nothing() => Query::Const(true),
            Self::Text(required) => Query::Text(text(required)),
            Self::All(all) => Query::And(queries(all)),
            Self::Any(any) => Query::Or(queries(any)),
        }
    }

    /// Texts of under three characters are not indexed.
    pub(super) fn text(text: String) -> Self {
        if text.chars().count() < 3 { Self::NOTHING } else { Self::Text(text) }
    }

    fn one_of(texts: Vec<String>) -> Self {
        Self::any(texts.into_iter().map(Self::text).collect())
    }

    fn any(mut choices: Vec<Self>) -> Self {
        match choices.len() {
            _ if choices.iter().any(Self::is_nothing) => Self::NOTHING,
            1 => choices.swap_remove(0),
            _ => Self::Any(choices),
        }
    }
}

/// Every text that `hir` can match, if they are few. Anchors and word boundaries are taken to hold.
pub(super) fn spellings(hir: &Hir, folds: bool) -> Option<Vec<String>> {
    let texts: Vec<String> = match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => vec![String::new()],
        HirKind::Literal(text) => vec![str::from_utf8(&text.0).ok()?.to_owned()],
        HirKind::Class(Class::Unicode(class)) => {
            let members = class.iter().flat_map(|range| range.start()..=range.end());
            let mut members: Vec<_> = members.take(MAX_CLASS + 1).map(String::from).collect();
            if members.len() > MAX_CLASS {
                return None;
            }
            members.dedup_by(|later, first| folds && first.is_ascii() && later.to_lowercase().to_uppercase() == *first);
            members
        }
        HirKind::Repetition(optional) if optional.min == 0 && optional.max == Some(1) => {
            spellings(&optional.sub, folds)?.into_iter().chain([String::new()]).collect()
        }
        HirKind::Alternation(choices) => {
            choices.iter().map(|choice| spellings(choice, folds)).collect::<Option<Vec<_>>>()?.concat()
        }
        HirKind::Concat(parts) => {
            parts.iter().try_fold(vec![String::new()], |run, part| joined(&run, &spellings(part, folds)?))?
        }
        _ => return None,
    };
    (1..=MAX_SPELLINGS).contains(&texts.len()).then_some(texts)
}

fn joined(starts: &[String], ends: &[String]) -> Option<Vec<String>> {
    let all = || starts.iter().flat_map(|start| ends.iter().map(move |end| format!("{start}{end}"))).collect();
    (starts.len() * ends.len() <= MAX_SPELLINGS).then(all)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::query::Pattern;

    fn shape(required: &Required) -> String {
        let list = |parts: &[Required], between| parts.iter().map(shape).collect::<Vec<_>>().join(between);
        match required {
            Required::Text(text) => text.clone(),
            Required::All(all) => list(all, " & "),
            Required::Any(any) => format!("({})", list(any, " | ")),
        }
    }

    #[test]
    fn finds_what_every_match_holds() {
        for (source, expected) in [
            ("unsafe.*transmute", "unsafe & transmute"),
            (r"fn\s+poll_\w+", "poll_"),
            (r"\bAtomic(U32|I8)::new\b", "(AtomicU32::new | AtomicI8::new)"),
            ("colou?r[12]", "(colour1 | colour2 | color1 | color2)"),
            ("(abc)+(def)*", "abc"),
            ("abc.*x|de", ""),
            ("abc.*x|def", "(abc | def)"),
            (r"\w+", ""),
            ("(?i)task_[0-9]", "TASK_"),
        ] {
            assert_eq!(shape(&Pattern::parse(source).unwrap().required()), expected, "{source}");
        }
    }
}
