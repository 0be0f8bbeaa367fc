//! Commits: the little that a walk needs, and the words that a reader wants.

use gix::ObjectId;
use gix::objs::{CommitRef, CommitRefIter, Kind};
use jiff::Timestamp;

use super::store::Graph;
use super::{Mirror, Result};

/// A commit that may be served.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Commit {
    pub(super) id: ObjectId,
    pub(super) tree: ObjectId,
    /// When it was committed, in seconds since 1970.
    pub(super) time: i64,
    pub(super) parents: Vec<ObjectId>,
    is_cut: bool,
    /// Where it is in the commit-graph.
    position: Option<usize>,
}

impl Commit {
    pub fn id(&self) -> ObjectId {
        self.id
    }

    /// When it was committed, which may be later than when it was written.
    pub fn time(&self) -> Timestamp {
        timestamp(self.time)
    }

    /// Empty for the first commit, and where the history is cut.
    pub fn parent_ids(&self) -> &[ObjectId] {
        &self.parents
    }

    /// Whether it has parents that a shallow mirror lacks.
    pub fn is_cut(&self) -> bool {
        self.is_cut
    }
}

/// Who wrote a commit, when and why.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Description {
    pub author: String,
    pub email: String,
    pub written: Timestamp,
    pub message: String,
}

impl Description {
    pub fn subject(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }
}

impl Mirror<'_> {
    pub fn parents(&self, commit: &Commit) -> Result<Vec<Commit>> {
        commit.parents.iter().map(|&id| self.commit(id)).collect()
    }

    pub fn first_parent(&self, commit: &Commit) -> Result<Option<Commit>> {
        commit.parents.first().map(|&id| self.commit(id)).transpose()
    }

    pub fn describe(&self, commit: &Commit) -> Result<Description> {
        let bytes = self.object(commit.id, Kind::Commit)?;
        let parsed = CommitRef::from_bytes(&bytes, commit.id.kind())?;
        let encoding = parsed.encoding.and_then(|label| encoding_rs::Encoding::for_label(label));
        let text = |bytes: &[u8]| encoding.unwrap_or(encoding_rs::UTF_8).decode(bytes).0.trim().to_owned();
        // Old histories hold malformed authors, which git shows as best it can.
        let author =
            parsed.author().unwrap_or_else(|_| gix::actor::SignatureRef { name: parsed.author, ..Default::default() });
        Ok(Description {
            author: text(author.name),
            email: text(author.email),
            written: timestamp(author.seconds()),
            message: text(parsed.message),
        })
    }

    /// Callers answer for `id` being reachable.
    pub(super) fn commit(&self, id: ObjectId) -> Result<Commit> {
        self.deadline.check()?;
        let mut commit = match self.commit_from_graph(id) {
            Some(commit) => commit,
            None => self.commit_from_object(id)?,
        };
        if !commit.parents.is_empty() && self.store.shallow.contains(&id) {
            commit.parents.clear();
            commit.is_cut = true;
        }
        Ok(commit)
    }

    /// Whether it is known, without reading trees, that `new` has at or under `path` just what `old` has.
    pub(super) fn surely_same(&self, old: &Commit, new: &Commit, path: &str) -> bool {
        let position = new.position.filter(|_| new.parents.first() == Some(&old.id));
        position.is_some_and(|position| {
            self.store.graph.as_ref().and_then(Graph::filters).is_some_and(|filters| filters.rule_out(position, path))
        })
    }

    fn commit_from_graph(&self, id: ObjectId) -> Option<Commit> {
        let graph = &self.store.graph.as_ref()?.commits;
        let position = graph.lookup(id)?;
        let node = graph.commit_at(position);
        let parents = node.iter_parents().map(|parent| Some(graph.id_at(parent.ok()?).to_owned()));
        let time = i64::try_from(node.committer_timestamp()).ok()?;
        Some(Commit {
            id,
            tree: node.root_tree_id().to_owned(),
            time,
            parents: parents.collect::<Option<_>>()?,
            is_cut: false,
            position: Some(position.0 as usize),
        })
    }

    fn commit_from_object(&self, id: ObjectId) -> Result<Commit> {
        let bytes = self.object(id, Kind::Commit)?;
        let fields = || CommitRefIter::from_bytes(&bytes, id.kind());
        let time = fields().committer().map_or(0, |committer| committer.seconds());
        Ok(Commit {
            id,
            tree: fields().tree_id()?,
            time,
            parents: fields().parent_ids().collect(),
            is_cut: false,
            position: None,
        })
    }
}

fn timestamp(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap_or_default()
}
