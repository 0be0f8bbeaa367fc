//! The rule for repository paths.

const MAX_BYTES: usize = 1024;

/// What is wrong with a path that could leave the host's base URL or break a line of output.
pub(crate) fn problem(path: &str) -> Option<String> {
    let problem = if path.len() > MAX_BYTES {
        "is too long"
    } else if path.split('/').any(|segment| matches!(segment, "" | "." | "..")) {
        "has an empty, `.` or `..` segment"
    } else if path.contains(|c: char| c.is_control() || c == '\\') {
        "has a control character or a backslash"
    } else {
        return None;
    };
    Some(format!("the repository path {:?} {problem}", path.chars().take(100).collect::<String>()))
}
