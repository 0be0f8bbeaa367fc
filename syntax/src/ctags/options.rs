//! ctags' command line: which languages it parses, and patterns for those it has no parser for.

/// The languages that Zoekt's own indexer trusts ctags with. A version that lacks one warns and goes on.
const LANGUAGES: &str = "Basic,C,C#,C++,CSS,CUDA,Clojure,Cobol,D,Elixir,Elm,Erlang,Go,Haskell,Java,JavaScript,Kotlin,\
    Lisp,Lua,Markdown,MatLab,OCaml,ObjectiveC,PHP,Pascal,Perl,Perl6,PowerShell,Protobuf,Python,R,Ruby,Rust,Scheme,Sh,\
    SystemVerilog,Tcl,Thrift,TypeScript,VHDL,Verilog,Vim";

const MORE_EXTENSIONS: &[(&str, &[&str])] =
    &[("C++", &["pc", "pcc"]), ("CSS", &["less", "sass", "scss"]), ("Java", &["apex", "cls", "trigger"])];

/// A language whose definitions are found line by line.
struct Patterns {
    language: &'static str,
    /// Empty to add to a parser that ctags has.
    extensions: &'static [&'static str],
    /// What may stand between the indentation and a definition.
    modifiers: &'static str,
    name: &'static str,
    /// The kind, and a POSIX expression with `NAME` in it. `~` is a run of blanks.
    definitions: &'static [(&'static str, &'static str)],
}

const PATTERNS: &[Patterns] = &[
    Patterns {
        language: "Clojure",
        extensions: &[],
        modifiers: r"\(([a-z]+\/)?",
        name: r"[^][(){}^[:space:]]+",
        definitions: &[
            ("variable", "def~NAME"),
            ("macro", "defmacro~NAME"),
            ("protocol", "defprotocol~NAME"),
            ("record", "defrecord~NAME"),
            ("type", "deftype~NAME"),
            ("definition", "defn~NAME"),
        ],
    },
    Patterns {
        language: "GraphQLSchema",
        extensions: &["graphql", "graphqls", "gql"],
        modifiers: "(extend~)?",
        name: "[[:alpha:]_][[:alnum:]_]*",
        definitions: &[
            ("type", "(type|scalar)~NAME"),
            ("union", "union~NAME"),
            ("enum", "enum~NAME"),
            ("input", "input~NAME"),
            ("interface", "interface~NAME"),
            ("fragment", "fragment~NAME"),
            ("query", "query~NAME"),
            ("mutation", "mutation~NAME"),
            ("subscription", "subscription~NAME"),
            ("field", "NAME[(:]"),
        ],
    },
    Patterns {
        language: "GroovySource",
        extensions: &["groovy"],
        modifiers: "((abstract|final|private|protected|public|static|synchronized)~)*",
        name: "[[:alpha:]_][[:alnum:]_.]*",
        definitions: &[
            ("package", "package~NAME"),
            ("class", "class~NAME"),
            ("interface", "interface~NAME"),
            ("trait", "trait~NAME"),
            ("enum", "enum~NAME"),
            ("method", r"(def|void|boolean|byte|char|double|float|int|long|short|[A-Z][][[:alnum:]_<>,]*)~NAME\("),
            ("variable", "(def|boolean|byte|char|double|float|int|long|short|[A-Z][][[:alnum:]_<>,]*)~NAME *(=|;|$)"),
        ],
    },
    Patterns {
        language: "JsonnetSource",
        extensions: &["jsonnet", "libsonnet"],
        modifiers: "",
        name: "[[:alnum:]_]+",
        definitions: &[("variable", "local~NAME"), ("member", "NAME::"), ("function", r"NAME\([^)]*\)::")],
    },
    Patterns {
        language: "ScalaSource",
        extensions: &["scala"],
        modifiers: r"((@[[:alnum:]]+|abstract|case|final|implicit|inline|lazy|opaque|open|override|sealed|(private|protected)(\[[^]]*])?)~)*",
        name: "[[:alnum:]_.]+",
        definitions: &[
            ("class", "class~NAME"),
            ("object", "(package~)?object~NAME"),
            ("interface", "trait~NAME"),
            ("enum", "enum~NAME"),
            ("type", "type~NAME"),
            ("method", "def~NAME"),
            ("variable", "va[lr]~NAME"),
            ("package", "package~NAME *[;{]?$"),
        ],
    },
    Patterns {
        language: "SwiftSource",
        extensions: &["swift"],
        modifiers: r"((@[[:alnum:]_]+(\([^)]*\))?|class|dynamic|final|indirect|lazy|mutating|nonisolated|open|override|static|unowned|weak|(fileprivate|internal|private|public)(\(set\))?)~)*",
        name: "[[:alnum:]_]+",
        definitions: &[
            ("function", "func~NAME"),
            ("constant", "let~NAME"),
            ("variable", "var~NAME"),
            ("class", "(class|actor)~NAME *([:<{]|$)"),
            ("struct", "struct~NAME"),
            ("enum", "enum~NAME"),
            ("protocol", "protocol~NAME"),
            ("extension", "extension~NAME"),
            ("typealias", "(typealias|associatedtype)~NAME"),
        ],
    },
    // The TypeScript parser takes an apostrophe in markup for the start of a string.
    Patterns {
        language: "TsxSource",
        extensions: &["tsx"],
        modifiers: "((abstract|async|declare|default|export)~)*",
        name: "[[:alnum:]_$]+",
        definitions: &[
            ("class", "class~NAME"),
            ("interface", "interface~NAME"),
            ("enum", "(const~)?enum~NAME"),
            ("type", "type~NAME *[<=]"),
            ("module", "(module|namespace)~NAME"),
            ("function", r"function[* ]+NAME"),
            ("variable", "export~(const|let|var)~NAME"),
            ("function", r"(const|let|var)~NAME *(:[^=]*)?= *(async *)?(function|\([^)]*(\)[^=]*=>|$))"),
            ("member", "(private|protected|public)~((abstract|async|get|readonly|set|static)~)*NAME"),
        ],
    },
];

/// The arguments that make ctags answer requests on its standard input, a line for each tag.
pub(super) fn arguments(sandboxed: bool) -> Vec<String> {
    let mut arguments = Vec::from(
        [
            // These two work only in this place: they keep ctags from reading any option file.
            "--quiet",
            "--options=NONE",
            if sandboxed { "--_interactive=sandbox" } else { "--_interactive=default" },
            "--sort=no",
            // About twice as fast as JSON.
            "--output-format=xref",
            "--_xformat=%n\t%N\t%K\t%p\t%s",
        ]
        .map(String::from),
    );
    arguments.push(format!("--languages={LANGUAGES}"));
    for (language, extensions) in MORE_EXTENSIONS {
        arguments.push(map(language, extensions));
    }
    arguments.extend(PATTERNS.iter().flat_map(Patterns::arguments));
    arguments
}

/// Takes the extensions from whichever language had them.
fn map(language: &str, extensions: &[&str]) -> String {
    format!("--langmap={language}:+.{}", extensions.join("."))
}

impl Patterns {
    fn arguments(&self) -> Vec<String> {
        let Self { language, extensions, modifiers, name, definitions } = self;
        let mut arguments = Vec::new();
        if !extensions.is_empty() {
            arguments.extend([format!("--langdef={language}"), map(language, extensions)]);
        }
        for (kind, definition) in *definitions {
            let pattern = format!("^[ \t]*{modifiers}{definition}").replace('~', "[ \t]+");
            let before_name = pattern.split("NAME").next().unwrap_or_default();
            let group = 1 + groups_opened(before_name);
            let pattern = pattern.replace("NAME", &format!("({name})"));
            // A kind needs a letter of its own; capitals are free in every language here, but for F.
            let number = definitions.iter().position(|(other, _)| other == kind).unwrap_or_default();
            let letter = char::from(b'G' + number as u8);
            arguments.push(format!("--regex-{language}=/{pattern}/\\{group}/{letter},{kind}/"));
        }
        arguments
    }
}

fn groups_opened(pattern: &str) -> usize {
    pattern.matches('(').count() - pattern.matches(r"\(").count()
}
