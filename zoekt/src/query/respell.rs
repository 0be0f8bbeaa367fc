//! Respells a regex from Go's syntax into Rust's, with the same meaning. They differ in small ways: `{`, `[[]`, `\<`,
//! `a++`, and what `\w` covers.

use std::{fmt::Write, ops::Range, str::Chars};

type Respelled<T> = Result<T, &'static str>;

/// Also gives the places in `source` of each `$` and line break that is outside a class.
pub(super) fn respell(source: &str) -> Respelled<(String, Vec<Range<usize>>)> {
    let (mut out, mut line_ends) = (String::new(), Vec::new());
    let mut chars = source.chars();
    let mut after_repeat = false;
    while let Some(c) = chars.next() {
        let start = source.len() - chars.as_str().len() - c.len_utf8();
        let count = if c == '{' { repeat_count(&mut chars)? } else { None };
        let is_repeat = count.is_some() || matches!(c, '*' | '+' | '?');
        match c {
            _ if is_repeat && after_repeat => return Err("a repetition is repeated"),
            _ if is_repeat => {
                out.push(c);
                out.push_str(count.unwrap_or_default());
                if eat(&mut chars, "?") {
                    out.push('?');
                }
            }
            '(' => group_opening(&mut chars, &mut out)?,
            '[' => class(&mut chars, &mut out)?,
            '\\' if eat(&mut chars, "Q") => {
                let (quoted, rest) = chars.as_str().split_once("\\E").unwrap_or((chars.as_str(), ""));
                regex_syntax::escape_into(quoted, &mut out);
                chars = rest.chars();
            }
            '\\' if eat(&mut chars, "A") => out.push_str(r"\A"),
            '\\' if eat(&mut chars, "z") => out.push_str(r"\z"),
            '\\' if eat(&mut chars, "b") => out.push_str(r"(?-u:\b)"),
            '\\' if eat(&mut chars, "B") => out.push_str(r"(?-u:\B)"),
            '\\' => escape(&mut chars)?.write_to(&mut out),
            '{' | '}' | ']' => Item::Char(c).write_to(&mut out),
            _ => out.push(c),
        }
        let read = start..source.len() - chars.as_str().len();
        line_ends.extend(matches!(&source[read.clone()], "$" | "\n" | r"\n").then_some(read));
        after_repeat = is_repeat;
    }
    Ok((out, line_ends))
}

fn eat(chars: &mut Chars, text: &str) -> bool {
    chars.as_str().strip_prefix(text).map(|rest| *chars = rest.chars()).is_some()
}

/// Takes the text before the next `end`, and drops `end`.
fn take_until<'a>(chars: &mut Chars<'a>, end: &str) -> Option<&'a str> {
    let (taken, rest) = chars.as_str().split_once(end)?;
    *chars = rest.chars();
    Some(taken)
}

/// The `2,5}` that follows a `{`. Followed by anything else, the brace is an ordinary character.
fn repeat_count<'a>(chars: &mut Chars<'a>) -> Respelled<Option<&'a str>> {
    let text = chars.as_str();
    let end = text.find(|c: char| !c.is_ascii_digit() && c != ',').filter(|&end| text[end..].starts_with('}'));
    let Some(end) = end else { return Ok(None) };
    let (min, max) = text[..end].split_once(',').unwrap_or((&text[..end], ""));
    if min.is_empty() || max.contains(',') || [min, max].iter().any(|n| n.len() > 1 && n.starts_with('0')) {
        return Ok(None);
    }
    if [min, max].iter().any(|n| !n.is_empty() && !n.parse().is_ok_and(|n: u32| n <= 1000)) {
        return Err("a repetition counts beyond 1000");
    }
    *chars = text[end + 1..].chars();
    Ok(Some(&text[..=end]))
}

/// Nothing reads captures, so every group becomes a plain one.
fn group_opening(chars: &mut Chars, out: &mut String) -> Respelled<()> {
    const UNSUPPORTED: &str = "look-around and this kind of group are not supported";
    if eat(chars, "?P<") || eat(chars, "?<") {
        let is_name = |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        take_until(chars, ">").filter(is_name).ok_or(UNSUPPORTED)?;
    } else if eat(chars, "?") {
        if !chars.as_str().trim_start_matches(['i', 'm', 's', 'U', '-']).starts_with([':', ')']) {
            return Err(UNSUPPORTED);
        }
        out.push_str("(?");
        return Ok(());
    }
    out.push_str("(?:");
    Ok(())
}

fn class(chars: &mut Chars, out: &mut String) -> Respelled<()> {
    out.push_str(if eat(chars, "^") { "[^" } else { "[" });
    loop {
        // The first item is read before looking for the end, since `]` is ordinary there.
        let item = class_item(chars)?;
        item.write_to(out);
        if matches!(item, Item::Char(_)) && !chars.as_str().starts_with("-]") && eat(chars, "-") {
            out.push('-');
            class_item(chars)?.write_to(out);
        }
        if eat(chars, "]") {
            out.push(']');
            return Ok(());
        }
    }
}

fn class_item(chars: &mut Chars) -> Respelled<Item> {
    match chars.next().ok_or("a `[` is not closed")? {
        '\\' => escape(chars),
        '[' if chars.as_str().strip_prefix(':').is_some_and(|rest| rest.contains(":]")) => {
            chars.next();
            Ok(Item::Set(format!("[:{}:]", take_until(chars, ":]").unwrap_or_default())))
        }
        c => Ok(Item::Char(c)),
    }
}

enum Item {
    Char(char),
    Set(String),
}

impl Item {
    fn write_to(&self, out: &mut String) {
        match self {
            Self::Char(c) => write!(out, r"\x{{{:x}}}", u32::from(*c)).unwrap_or_default(),
            Self::Set(set) => out.push_str(set),
        }
    }
}

/// What follows a backslash, inside or outside a class.
fn escape(chars: &mut Chars) -> Respelled<Item> {
    const UNKNOWN: &str = "it has an unknown escape";
    let number = |digits: Option<&str>, radix| {
        let code = digits.and_then(|digits| u32::from_str_radix(digits, radix).ok());
        code.and_then(char::from_u32).map(Item::Char).ok_or(UNKNOWN)
    };
    let text = chars.as_str();
    let c = chars.next().ok_or("it ends in a backslash")?;
    let set = |members| Item::Set(format!("[{}{members}]", if c.is_ascii_uppercase() { "^" } else { "" }));
    Ok(match c {
        'd' | 'D' => set("0-9"),
        's' | 'S' => set(r"\t\n\f\r "),
        'w' | 'W' => set("0-9A-Za-z_"),
        'p' | 'P' if eat(chars, "{") => {
            let name = take_until(chars, "}").ok_or(UNKNOWN)?;
            let negated = (c == 'P') != name.starts_with('^');
            Item::Set(format!(r"\{}{{{}}}", if negated { 'P' } else { 'p' }, name.trim_start_matches('^')))
        }
        'p' | 'P' => Item::Set(format!(r"\{c}{}", chars.next().ok_or(UNKNOWN)?)),
        'x' if eat(chars, "{") => number(take_until(chars, "}"), 16)?,
        'x' => {
            chars.nth(1);
            number(text.get(1..3), 16)?
        }
        '0'..='7' => {
            let digits = text.chars().take(3).take_while(|c| c.is_digit(8)).count();
            if digits == 1 && c != '0' {
                return Err("back-references are not supported");
            }
            *chars = text[digits..].chars();
            number(text.get(..digits), 8)?
        }
        'a' => Item::Char('\x07'),
        'f' => Item::Char('\x0c'),
        'n' => Item::Char('\n'),
        'r' => Item::Char('\r'),
        't' => Item::Char('\t'),
        'v' => Item::Char('\x0b'),
        _ if c.is_ascii() && !c.is_ascii_alphanumeric() => Item::Char(c),
        _ => return Err(UNKNOWN),
    })
}
