//! How likely a file is to be what somebody looks for, before anything is known of the question.

use codeindex_syntax::{
    chunk::{Chunk, NameKind},
    language::Category,
};

use crate::words::words;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Source,
    Test,
    /// Examples and benchmarks.
    Example,
    Prose,
    Config,
    /// Vendored or generated, or a record such as a change log.
    Bulk,
    /// Declarations without their code: C headers and type stubs.
    Header,
}

impl Standing {
    pub const ALL: [Self; 7] =
        [Self::Source, Self::Test, Self::Example, Self::Prose, Self::Config, Self::Bulk, Self::Header];

    pub fn of(path: &str, text: &str, chunks: &[Chunk]) -> Self {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        let name = name.to_lowercase();
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        let is_any = |word: &str, list: &str| list.split(' ').any(|listed| word.eq_ignore_ascii_case(listed));
        // Below a Java source root, `com/example` names a company.
        let folder = folder.split("/com/").next().unwrap_or_default();
        let is_under = |list: &str| words(folder).any(|word| is_any(word, list));
        match Category::of(path, text.as_bytes()) {
            Category::Test => Self::Test,
            Category::Vendored | Category::Generated => Self::Bulk,
            _ if is_under("test tests testdata spec specs fixtures mocks e2e") => Self::Test,
            _ if is_any(extension, "svg css csv map lock snap po patch") => Self::Bulk,
            _ if is_any(extension, "md mdx rst txt adoc html htm")
                || extension.is_empty() && !text.starts_with("#!") =>
            {
                let is_record = words(&name).any(|word| is_any(word, "changelog changes history news license"));
                if is_record { Self::Bulk } else { Self::Prose }
            }
            _ if is_under("example examples sample samples demo demos bench benches benchmark benchmarks fuzz") => {
                Self::Example
            }
            Category::Docs => Self::Example,
            Category::Config if extension == "sql" => Self::Source,
            Category::Config | Category::Dotfile => Self::Config,
            _ if extension == "h" && !has_code(chunks) || extension == "pyi" || name.ends_with(".d.ts") => Self::Header,
            Category::Source => Self::Source,
        }
    }

    /// The words with which a question asks for such files.
    pub fn asked_for_by(self) -> &'static [&'static str] {
        match self {
            Self::Test => &["test", "tests", "tested", "fixture", "mock"],
            Self::Example => &["example", "examples", "sample", "demo", "benchmark", "benchmarks"],
            Self::Prose => &["docs", "documentation", "documented", "readme", "guide", "runbook", "tutorial"],
            Self::Config => &["yaml", "toml", "manifest", "helm"],
            Self::Bulk => &["changelog", "vendored", "license", "css"],
            Self::Source | Self::Header => &[],
        }
    }
}

/// Some libraries are nothing but headers.
fn has_code(chunks: &[Chunk]) -> bool {
    let defines =
        |chunk: &&Chunk| chunk.names.iter().any(|name| name.is_defined_here && name.kind == NameKind::Function);
    chunks.iter().filter(defines).count() * 2 > chunks.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_stand_by_their_paths() {
        for (path, standing) in [
            ("src/main/java/com/example/Pay.java", Standing::Source),
            ("Pay.Tests/Cards.cs", Standing::Test),
            ("examples/pay.rs", Standing::Example),
            ("docs/pay.md", Standing::Prose),
            ("CHANGELOG.md", Standing::Bulk),
            ("deploy/values.yaml", Standing::Config),
            ("include/pay.h", Standing::Header),
        ] {
            assert_eq!(Standing::of(path, "", &[]), standing, "{path}");
        }
    }
}
