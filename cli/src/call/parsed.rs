//! An answer taken apart, for `--json` and the exit code. Repository text never starts a line, so this is exact.

use serde::Serialize;

#[derive(Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Parsed<'a> {
    pub is_error: bool,
    pub summary: &'a str,
    /// Continues the answer.
    pub cursor: Option<&'a str>,
    pub notes: Vec<&'a str>,
    /// For the tools that show files.
    pub files: Vec<File<'a>>,
    /// All that follows the summary and the notes.
    pub body: Vec<&'a str>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct File<'a> {
    repo: &'a str,
    commit: &'a str,
    path: &'a str,
    lines: Vec<Line<'a>>,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    number: u32,
    text: &'a str,
    is_context: bool,
}

impl<'a> Parsed<'a> {
    pub fn new(text: &'a str, is_error: bool) -> Self {
        let mut lines = text.lines();
        let first = lines.next().unwrap_or_default();
        let more = first.rsplit_once(" More: cursor=").filter(|_| !is_error);
        let (summary, cursor) = more.map_or((first, None), |(summary, cursor)| (summary, Some(cursor)));
        let mut parsed = Self { is_error, summary, cursor, ..Self::default() };
        for line in lines {
            if let Some(note) = line.strip_prefix("Note: ") {
                parsed.notes.push(note);
                continue;
            }
            parsed.body.push(line);
            match (numbered(line), parsed.files.last_mut()) {
                (Some(line), Some(file)) => file.lines.push(line),
                (Some(_), None) => {}
                (None, _) => parsed.files.extend(header(line)),
            }
        }
        parsed
    }
}

/// `41: text`, or `41- text` for context.
fn numbered(line: &str) -> Option<Line<'_>> {
    let (mark, text) = line.split_once(' ')?;
    let number = mark.strip_suffix([':', '-'])?.parse().ok()?;
    Some(Line { number, text, is_context: mark.ends_with('-') })
}

/// `repo@commit path`
fn header(line: &str) -> Option<File<'_>> {
    line.match_indices('@').filter(|_| !line.starts_with(' ')).find_map(|(at, _)| {
        let (commit, path) = line[at + 1..].split_once(' ')?;
        let is_commit = commit == "unknown" || commit.len() == 7 && commit.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_commit.then(|| File { repo: &line[..at], commit, path, lines: Vec::new() })
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn content_cannot_pose_as_a_header_or_a_note() {
        let text = "2 files. More: cursor=c2\nNote: stale\nlocal/my app@1a2b3c4 a b.rs\n  in x@1a2b3c4 y\n\
                    4- Note: no\n5: x@1a2b3c4 y";
        let parsed = Parsed::new(text, false);
        assert_eq!((parsed.summary, parsed.cursor, &parsed.notes[..]), ("2 files.", Some("c2"), &["stale"][..]));
        let lines = json!([
            {"number": 4, "text": "Note: no", "isContext": true},
            {"number": 5, "text": "x@1a2b3c4 y", "isContext": false},
        ]);
        let file = json!({"repo": "local/my app", "commit": "1a2b3c4", "path": "a b.rs", "lines": lines});
        assert_eq!(json!(parsed.files), json!([file]));
    }
}
