//! The messages of `zoekt.webserver.v1` that we use, with only the fields that we use.

use std::collections::HashMap;

use bytes::Bytes;
use prost::{Message, Oneof};
use roaring::RoaringBitmap;

use crate::{
    foreign::Names,
    query::{Field, Pattern, Query, Text},
};

/// Only its own functions fill this in, so `node` is always set.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Q {
    #[prost(oneof = "Node", tags = "2, 3, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17")]
    node: Option<Node>,
}

#[derive(Clone, PartialEq, Oneof)]
enum Node {
    #[prost(message, tag = "2")]
    Regexp(Regexp),
    #[prost(message, tag = "3")]
    Symbol(Children),
    #[prost(message, tag = "4")]
    Language(Strings),
    #[prost(bool, tag = "5")]
    Const(bool),
    #[prost(message, tag = "8")]
    BranchesRepos(BranchesRepos),
    #[prost(message, tag = "9")]
    RepoIds(RepoIds),
    #[prost(message, tag = "10")]
    RepoSet(RepoSet),
    #[prost(message, tag = "11")]
    FileNameSet(Strings),
    #[prost(message, tag = "12")]
    Type(Type),
    #[prost(message, tag = "13")]
    Substring(Substring),
    #[prost(message, tag = "14")]
    And(Children),
    #[prost(message, tag = "15")]
    Or(Children),
    #[prost(message, tag = "16")]
    Not(Children),
    #[prost(message, tag = "17")]
    Branch(Branch),
}

#[derive(Clone, PartialEq, Message)]
struct RepoSet {
    #[prost(map = "string, bool", tag = "1")]
    names: HashMap<String, bool>,
}

#[derive(Clone, PartialEq, Message)]
struct Branch {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(bool, tag = "2")]
    exact: bool,
}

/// On the wire a single field is a list of one, so this also serves the nodes that have one child.
#[derive(Clone, PartialEq, Message)]
struct Children {
    #[prost(message, repeated, tag = "1")]
    children: Vec<Q>,
}

#[derive(Clone, PartialEq, Message)]
struct Strings {
    #[prost(string, repeated, tag = "1")]
    values: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
struct Regexp {
    #[prost(string, tag = "1")]
    regexp: String,
    #[prost(bool, tag = "2")]
    file_name: bool,
    #[prost(bool, tag = "3")]
    content: bool,
    #[prost(bool, tag = "4")]
    case_sensitive: bool,
}

#[derive(Clone, PartialEq, Message)]
struct Substring {
    #[prost(string, tag = "1")]
    pattern: String,
    #[prost(bool, tag = "2")]
    case_sensitive: bool,
    #[prost(bool, tag = "3")]
    file_name: bool,
    #[prost(bool, tag = "4")]
    content: bool,
}

#[derive(Clone, PartialEq, Message)]
struct BranchesRepos {
    #[prost(message, repeated, tag = "1")]
    list: Vec<BranchRepos>,
}

#[derive(Clone, PartialEq, Message)]
struct BranchRepos {
    #[prost(string, tag = "1")]
    branch: String,
    #[prost(bytes = "vec", tag = "2")]
    repos: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
struct RepoIds {
    #[prost(bytes = "vec", tag = "1")]
    repos: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
struct Type {
    #[prost(message, repeated, tag = "1")]
    child: Vec<Q>,
    #[prost(int32, tag = "2")]
    kind: i32,
}

const KIND_FILE_NAME: i32 = 2;

impl Q {
    /// The files of these repositories, on `branch` if one is given.
    pub fn named<'a>(repos: impl Iterator<Item = &'a str>, branch: Option<&str>) -> Self {
        let repos = Node::RepoSet(RepoSet { names: repos.map(|name| (name.to_owned(), true)).collect() });
        let branch = branch.map(|name| Node::Branch(Branch { name: name.to_owned(), exact: true }));
        let children = [repos].into_iter().chain(branch).map(|node| Self { node: Some(node) }).collect();
        Self { node: Some(Node::And(Children { children })) }
    }

    pub fn any(children: Vec<Self>) -> Self {
        Self { node: Some(Node::Or(Children { children })) }
    }

    /// With `names`, for a foreign index.
    pub fn new(query: &Query, names: Option<&Names>) -> Self {
        match (query, names) {
            (Query::RepoIds(ids), Some(names)) => return names.repos(ids),
            (Query::Branches(branches), Some(names)) => return names.branches(branches),
            _ => {}
        }
        let children =
            |queries: &[Query]| Children { children: queries.iter().map(|it| Self::new(it, names)).collect() };
        let node = match query {
            Query::Const(value) => Node::Const(*value),
            Query::Text(text) => text_node(text),
            Query::Language(name) => Node::Language(Strings { values: vec![name.clone()] }),
            Query::RepoIds(ids) => Node::RepoIds(RepoIds { repos: serialized(ids) }),
            Query::Branches(branches) => {
                let entry =
                    |(branch, ids): &(String, _)| BranchRepos { branch: branch.clone(), repos: serialized(ids) };
                Node::BranchesRepos(BranchesRepos { list: branches.iter().map(entry).collect() })
            }
            Query::Paths(paths) => Node::FileNameSet(Strings { values: paths.clone() }),
            Query::And(queries) => Node::And(children(queries)),
            Query::Or(queries) => Node::Or(children(queries)),
            Query::Not(child) => Node::Not(children(std::slice::from_ref(child))),
            Query::Quiet(child) => Node::Type(Type { child: vec![Self::new(child, names)], kind: KIND_FILE_NAME }),
        };
        Self { node: Some(node) }
    }
}

fn text_node(Text { pattern, field, case_sensitive }: &Text) -> Node {
    let case_sensitive = *case_sensitive;
    let (file_name, content) = (*field == Field::Path, matches!(field, Field::Content | Field::Symbol));
    let node = match pattern {
        Pattern::Literal(text) if text.is_empty() => return Node::Const(true),
        Pattern::Literal(text) => {
            Node::Substring(Substring { pattern: text.clone(), case_sensitive, file_name, content })
        }
        // Zoekt would run the regex over every file that has one of them.
        Pattern::Regex(regex)
            if *field != Field::Symbol
                && let Some(choices) = regex.as_choices() =>
        {
            let choice = |text| Text { pattern: Pattern::Literal(text), field: *field, case_sensitive };
            let children = choices.into_iter().map(|text| Q { node: Some(text_node(&choice(text))) }).collect();
            Node::Or(Children { children })
        }
        Pattern::Regex(regex) => {
            let mut regexp = regex.as_str().to_owned();
            if *field == Field::Symbol {
                // Zoekt fails on a symbol regex that it can reduce to substrings, such as `abc|def`. An empty group
                // matches the same and prevents that.
                regexp = format!("(?:)(?:{regexp})");
            }
            Node::Regexp(Regexp { regexp, file_name, content, case_sensitive })
        }
    };
    match field {
        Field::Symbol => Node::Symbol(Children { children: vec![Q { node: Some(node) }] }),
        _ => node,
    }
}

fn serialized(ids: &RoaringBitmap) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(ids.serialized_size());
    ids.serialize_into(&mut bytes).expect("writing to a Vec cannot fail");
    bytes
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct StreamSearchRequest {
    #[prost(message, required, tag = "3")]
    pub request: SearchRequest,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct SearchRequest {
    #[prost(message, required, tag = "1")]
    pub query: Q,
    #[prost(message, required, tag = "2")]
    pub options: SearchOptions,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct SearchOptions {
    #[prost(bool, tag = "2")]
    pub whole: bool,
    #[prost(uint64, tag = "3")]
    pub shard_max_match_count: u64,
    #[prost(uint64, tag = "4")]
    pub total_max_match_count: u64,
    #[prost(message, required, tag = "6")]
    pub max_wall_time: Duration,
    #[prost(uint64, tag = "9")]
    pub num_context_lines: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Duration {
    #[prost(uint64, tag = "1")]
    pub seconds: u64,
    #[prost(uint32, tag = "2")]
    pub nanos: u32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct StreamSearchResponse {
    #[prost(message, required, tag = "6")]
    pub chunk: SearchResponse,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct SearchResponse {
    #[prost(message, required, tag = "1")]
    pub stats: Stats,
    #[prost(message, repeated, tag = "3")]
    pub files: Vec<FileMatch>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Stats {
    #[prost(uint64, tag = "3")]
    pub crashes: u64,
    #[prost(uint64, tag = "9")]
    pub files_skipped: u64,
    #[prost(uint64, tag = "11")]
    pub shards_skipped: u64,
}

/// A file that matches.
#[derive(Clone, PartialEq, Message)]
pub struct FileMatch {
    #[prost(double, tag = "1")]
    pub score: f64,
    #[prost(bytes = "bytes", tag = "3")]
    pub path: Bytes,
    #[prost(bytes = "bytes", tag = "4")]
    pub(crate) repository: Bytes,
    #[prost(string, repeated, tag = "5")]
    pub branches: Vec<String>,
    /// Left encoded, since most of them are counted and never shown.
    #[prost(bytes = "bytes", repeated, tag = "6")]
    lines: Vec<Bytes>,
    #[prost(uint32, tag = "8")]
    pub repo_id: u32,
    /// Empty unless whole files were asked for.
    #[prost(bytes = "bytes", tag = "10")]
    pub content: Bytes,
    /// Of the file's content.
    #[prost(bytes = "bytes", tag = "11")]
    pub checksum: Bytes,
    #[prost(string, tag = "12")]
    pub language: String,
}

/// As its protobuf, so that its lines stay encoded.
impl serde::Serialize for FileMatch {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.encode_to_vec())
    }
}

impl<'de> serde::Deserialize<'de> for FileMatch {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let encoded: Vec<u8> = serde_bytes::deserialize(deserializer)?;
        Self::decode(Bytes::from(encoded)).map_err(serde::de::Error::custom)
    }
}

impl FileMatch {
    /// The matching lines, best first. A file that matches by path alone has one, which holds the path.
    pub fn lines(&self) -> impl Iterator<Item = LineMatch> {
        self.lines.iter().filter_map(|line| LineMatch::decode(line.clone()).ok())
    }

    pub fn line_count(&self) -> usize {
        self.lines.len()
    }

    pub fn is_path_only(&self) -> bool {
        self.lines.len() == 1 && self.lines().all(|line| line.is_path)
    }

    pub(crate) fn set_lines(&mut self, lines: &[LineMatch]) {
        self.lines = lines.iter().map(|line| line.encode_to_vec().into()).collect();
    }

    /// Roughly the bytes that it holds.
    pub fn size(&self) -> usize {
        self.path.len() + self.lines.iter().map(Bytes::len).sum::<usize>()
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct LineMatch {
    /// With its line ending.
    #[prost(bytes = "bytes", tag = "1")]
    pub text: Bytes,
    /// From 1.
    #[prost(uint32, tag = "4")]
    pub number: u32,
    #[prost(bytes = "bytes", tag = "5")]
    pub before: Bytes,
    #[prost(bytes = "bytes", tag = "6")]
    pub after: Bytes,
    #[prost(bool, tag = "7")]
    pub is_path: bool,
    #[prost(double, tag = "8")]
    pub score: f64,
    #[prost(message, repeated, tag = "10")]
    pub fragments: Vec<Fragment>,
}

/// One match within a line. Offsets count bytes.
#[derive(Clone, PartialEq, Message)]
pub struct Fragment {
    #[prost(uint32, tag = "1")]
    pub line_offset: u32,
    #[prost(uint32, tag = "2")]
    pub file_offset: u32,
    #[prost(uint32, tag = "3")]
    pub length: u32,
    /// Set only for matches of [`Field::Symbol`].
    #[prost(message, optional, tag = "4")]
    pub symbol: Option<SymbolInfo>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SymbolInfo {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub kind: String,
    #[prost(string, tag = "3")]
    pub parent: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ListRequest {
    #[prost(message, required, tag = "1")]
    pub query: Q,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ListResponse {
    #[prost(message, repeated, tag = "1")]
    pub repos: Vec<RepoListEntry>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct RepoListEntry {
    #[prost(message, required, tag = "1")]
    pub repository: Repository,
    #[prost(message, required, tag = "2")]
    pub metadata: IndexMetadata,
    #[prost(message, required, tag = "3")]
    pub stats: RepoStats,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Repository {
    #[prost(uint32, tag = "1")]
    pub id: u32,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, tag = "3")]
    pub url: String,
    #[prost(message, repeated, tag = "5")]
    pub branches: Vec<RepositoryBranch>,
    #[prost(map = "string, string", tag = "11")]
    pub raw_config: HashMap<String, String>,
    #[prost(bool, tag = "14")]
    pub has_symbols: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct RepositoryBranch {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub version: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct IndexMetadata {
    /// A timestamp has the fields of a duration.
    #[prost(message, required, tag = "4")]
    pub index_time: Duration,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct RepoStats {
    #[prost(uint32, tag = "2")]
    pub shards: u32,
    #[prost(uint32, tag = "3")]
    pub documents: u32,
    #[prost(uint64, tag = "5")]
    pub content_bytes: u64,
}
