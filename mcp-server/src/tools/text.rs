//! Keeps other people's text in its place.

use std::{borrow::Cow, fmt::Write};

/// Spells out what could start a new line or move a terminal's cursor, so that `text` stays on its line.
pub(crate) fn push_inline(out: &mut String, text: &str) {
    let breaks_out = |c: char| (c.is_control() && c != '\t') || matches!(c, '\u{2028}' | '\u{2029}');
    if !text.contains(breaks_out) {
        return out.push_str(text);
    }
    for c in text.chars() {
        if breaks_out(c) {
            write!(out, "{}", c.escape_default()).unwrap_or_default();
        } else {
            out.push(c);
        }
    }
}

/// At most `max` bytes of `text` around the byte `focus`, with `…` where it was cut.
pub(super) fn clip(text: &str, focus: usize, max: usize) -> Cow<'_, str> {
    if text.len() <= max {
        return text.into();
    }
    let start = text.ceil_char_boundary(focus.saturating_sub(max / 3).min(text.len() - max));
    let end = text.floor_char_boundary(start + max);
    let mark = |cut: bool| if cut { "…" } else { "" };
    format!("{}{}{}", mark(start > 0), &text[start..end], mark(end < text.len())).into()
}

/// `1 file`, `2 files`.
pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// How long ago, in the largest unit that fits: `3 h`.
pub(crate) fn age(since: jiff::Timestamp) -> String {
    match jiff::Timestamp::now().duration_since(since).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_can_start_a_line() {
        let mut out = String::new();
        push_inline(&mut out, "a\tb\nc\rd\u{85}e\u{2028}f\x1b[2K");
        assert_eq!(out, "a\tb\\nc\\rd\\u{85}e\\u{2028}f\\u{1b}[2K");
    }

    #[test]
    fn clips_around_the_focus_between_characters() {
        let line = format!("{0}needle{0}", "é".repeat(1000));
        assert_eq!(clip(&line, 2000, 15), "…ééneedleéé…");
        assert_eq!(clip(&line, 0, 5), "éé…");
        assert_eq!(clip(&line, usize::MAX, 5), "…éé");
    }
}
