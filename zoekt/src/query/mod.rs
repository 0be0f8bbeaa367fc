//! Zoekt's query language.
//!
//! [`parse`] turns a caller's text into an [`Expr`]. Its [`Filter`]s ask about repositories, refs and languages, which
//! only the catalog can answer, so [`Expr::lower`] has them resolved on the way to a [`Query`], the tree that Zoekt gets.

mod lexer;
mod parser;
mod pattern;
mod required;
mod respell;

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

pub use parser::{MAX_DEPTH, MAX_LENGTH, MAX_TERMS, ParseError, parse};
pub use pattern::{Pattern, Regex};
pub(crate) use required::Required;

/// A tree that Zoekt can run. An unset node would crash the webserver, and there is no way to write one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Query {
    Const(bool),
    Text(Text),
    /// Files of a language, by its canonical name.
    Language(String),
    /// Files of the Zoekt repositories with these ids.
    RepoIds(RoaringBitmap),
    /// Files on one of these branches, each named exactly and paired with the ids that it applies to.
    Branches(Vec<(String, RoaringBitmap)>),
    /// Files with exactly these paths.
    Paths(Vec<String>),
    And(Vec<Query>),
    Or(Vec<Query>),
    Not(Box<Query>),
    /// Selects the same files as its child, but reports and scores none of the child's matches.
    Quiet(Box<Query>),
}

impl Query {
    pub fn negated(self) -> Self {
        Self::Not(Box::new(self))
    }

    pub fn quiet(self) -> Self {
        Self::Quiet(Box::new(self))
    }
}

/// A pattern and where to look for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Text {
    pub pattern: Pattern,
    pub field: Field,
    pub case_sensitive: bool,
}

impl Text {
    /// Text to find as it is. It is case-sensitive if it has a capital letter, like a word of a query.
    pub fn literal(text: &str, field: Field) -> Self {
        let pattern = Pattern::Literal(text.to_owned());
        Self { case_sensitive: pattern.has_capital(), pattern, field }
    }

    /// A case-sensitive pattern.
    pub fn exact(pattern: Pattern, field: Field) -> Self {
        Self { pattern, field, case_sensitive: true }
    }

    /// Whether Zoekt finds it without running a regex.
    pub(crate) fn is_looked_up(&self) -> bool {
        match &self.pattern {
            Pattern::Literal(text) => text.chars().count() >= 3,
            Pattern::Regex(regex) => regex.as_choices().is_some() || (self.case_sensitive && regex.is_word()),
        }
    }

    /// Matches in every file that this does, and needs only the index.
    pub(crate) fn required_query(&self) -> Query {
        let case_sensitive = self.case_sensitive && !self.pattern.has_case_flag();
        self.pattern.required().query(&|text| Text {
            pattern: Pattern::Literal(text),
            field: self.field,
            case_sensitive,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Field {
    ContentOrPath,
    Content,
    Path,
    /// The names that ctags found defined.
    Symbol,
}

/// A parsed query.
#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Text(Text),
    Filter(Filter),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Not(Box<Expr>),
    /// `type:file`
    PathsOnly(Box<Expr>),
}

/// An atom that is about something other than a file's text.
#[derive(Clone, Debug, PartialEq)]
pub enum Filter {
    Repo(Regex),
    /// Part of a ref's name.
    Branch(String),
    /// A language's name or alias, as typed.
    Language(String),
    Archived(bool),
    Fork(bool),
    Public(bool),
    Meta {
        key: String,
        value: Regex,
    },
}

/// Says what the leaves of an [`Expr`] stand for.
pub trait Resolve {
    type Error;

    fn text(&mut self, text: &Text) -> Query;
    fn filter(&mut self, filter: &Filter) -> Result<Query, Self::Error>;
}

impl Expr {
    pub fn lower<R: Resolve>(&self, leaves: &mut R) -> Result<Query, R::Error> {
        let mut all = |children: &[Expr]| children.iter().map(|child| child.lower(leaves)).collect::<Result<_, _>>();
        Ok(match self {
            Self::And(children) => Query::And(all(children)?),
            Self::Or(children) => Query::Or(all(children)?),
            Self::Not(child) => child.lower(leaves)?.negated(),
            Self::PathsOnly(child) => child.lower(leaves)?.quiet(),
            Self::Text(text) => leaves.text(text),
            Self::Filter(filter) => leaves.filter(filter)?,
        })
    }

    /// Every [`Expr::Text`] and [`Expr::Filter`] in order, each with whether it is wanted rather than negated.
    pub fn leaves(&self) -> Vec<(&Expr, bool)> {
        match self {
            Self::And(children) | Self::Or(children) => children.iter().flat_map(Self::leaves).collect(),
            Self::Not(child) => child.leaves().into_iter().map(|(leaf, wanted)| (leaf, !wanted)).collect(),
            Self::PathsOnly(child) => child.leaves(),
            Self::Text(_) | Self::Filter(_) => vec![(self, true)],
        }
    }
}
