//! What each kind of evidence is worth. After a change, measure with `evaluate`: see `docs/semantic.md`.

use crate::standing::Standing;

/// A chunk that is full of every word of the query scores about 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Weights {
    /// Beside a typed word: `db` for `database`, `parser` for `parsing`, and a word like `implementation`.
    pub shorthand: f32,
    pub relative: f32,
    pub vague: f32,
    /// Two typed words as one identifier.
    pub pair: f32,
    /// The definition of a `CamelCase` word in a sentence, beside that of a name typed alone.
    pub mentioned_name: f32,
    /// A further factor for a word that is merely `Capitalised`.
    pub capitalised: f32,
    /// The power of a term's inverse frequency.
    pub rarity: f32,

    /// BM25's two parameters, for chunks and for whole files.
    pub chunk_k: f32,
    pub chunk_b: f32,
    pub file_k: f32,
    pub file_b: f32,
    pub file_text: f32,
    /// A term that is the name of a type defined there.
    pub chunk_definition: f32,
    pub file_definition: f32,
    pub exact_definition: f32,
    /// Factors for lesser definitions.
    pub not_a_type: f32,
    pub part_of_name: f32,
    /// A term in the path.
    pub file_name: f32,
    pub folder: f32,
    /// Reranking: a file name with no other words than the query's, and one that only starts like one of them.
    pub whole_name: f32,
    pub name_prefix: f32,
    /// Having all of the query's words somewhere in the file.
    pub coverage: f32,
    /// A file of this many words counts half.
    pub slight_words: f32,

    /// A term in the repository's name or description, or more frequent there than elsewhere.
    pub repository_name: f32,
    pub repository_description: f32,
    pub repository_words: f32,
    /// How far a term's rarity within a repository replaces its rarity overall.
    pub own_rarity: f32,

    /// For each standard deviation by which a chunk's similarity passes the least.
    pub vectors: f32,
    pub least_deviations: f32,
    /// A factor for each better chunk of the same file.
    pub further_chunk: f32,

    /// Factors beside source code, and for any of them when the query asks for such files.
    pub test: f32,
    pub example: f32,
    pub prose: f32,
    pub config: f32,
    pub bulk: f32,
    pub header: f32,
    pub asked_for: f32,
}

pub(crate) const WEIGHTS: Weights = Weights {
    shorthand: 0.5,
    relative: 0.4,
    vague: 0.4,
    pair: 0.5,
    mentioned_name: 0.25,
    capitalised: 0.4,
    rarity: 0.75,
    chunk_k: 1.2,
    chunk_b: 0.65,
    file_k: 6.0,
    file_b: 0.35,
    file_text: 0.8,
    chunk_definition: 0.2,
    file_definition: 0.3,
    exact_definition: 2.0,
    not_a_type: 0.6,
    part_of_name: 0.4,
    file_name: 0.8,
    folder: 0.6,
    whole_name: 0.3,
    name_prefix: 0.5,
    coverage: 0.3,
    slight_words: 30.0,
    repository_name: 0.3,
    repository_description: 0.2,
    repository_words: 0.25,
    own_rarity: 0.2,
    vectors: 0.2,
    least_deviations: 0.5,
    further_chunk: 0.4,
    test: 0.35,
    example: 0.4,
    prose: 0.35,
    config: 0.5,
    bulk: 0.3,
    header: 0.6,
    asked_for: 0.9,
};

/// Similar code is similar in any repository, and whatever its file is called.
pub(super) const FOR_SNIPPETS: Weights = Weights {
    chunk_b: 0.75,
    file_text: 0.1,
    file_definition: 0.0,
    file_name: 0.0,
    folder: 0.0,
    whole_name: 0.0,
    name_prefix: 0.0,
    coverage: 0.0,
    slight_words: 0.0,
    repository_name: 0.0,
    repository_description: 0.0,
    repository_words: 0.0,
    own_rarity: 0.0,
    test: 0.8,
    example: 0.8,
    ..WEIGHTS
};

impl Weights {
    pub(super) fn standing(&self, standing: Standing) -> f32 {
        match standing {
            Standing::Source => 1.0,
            Standing::Test => self.test,
            Standing::Example => self.example,
            Standing::Prose => self.prose,
            Standing::Config => self.config,
            Standing::Bulk => self.bulk,
            Standing::Header => self.header,
        }
    }
}
