//! The vectors of a layer. Only text that no file in the folder has a vector for goes to the model, and each answer
//! goes into a journal at once, so a run that is stopped has paid for nothing in vain.

use std::{
    fs::File,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use codeindex_crds::{Embeddings, Secrets};
use codeindex_semantic::{Key, Model, ModelError, Segment, Vector, VectorWriter, Vectors};
use codeindex_syntax::chunk;
use codeindex_volume::{Layer, Volume, VolumeError, text::without_bom};
use foldhash::HashMap;
use gix::ObjectId;
use tokio::{runtime::Handle, sync::OnceCell};

use super::{
    super::{BuildError, objects::Objects},
    LayerError, Work, has_extension,
};

/// The spec's model, which is installed and opened when it is first needed.
pub struct Embedder {
    pub fingerprint: String,
    spec: Embeddings,
    secrets: Secrets,
    runtime: Handle,
    model: OnceCell<Result<Model, Arc<ModelError>>>,
    has_answered: AtomicBool,
}

impl Embedder {
    /// Must be called inside a Tokio runtime.
    pub fn new(spec: &Embeddings, secrets: &Secrets) -> Self {
        Self {
            fingerprint: spec.fingerprint(),
            spec: spec.clone(),
            secrets: secrets.clone(),
            runtime: Handle::current(),
            model: OnceCell::new(),
            has_answered: AtomicBool::new(false),
        }
    }

    /// Whether the model has been seen to work in this run.
    pub fn has_answered(&self) -> bool {
        self.has_answered.load(Ordering::Relaxed)
    }

    async fn model(&self, volume: &Volume) -> Result<&Model, Arc<ModelError>> {
        let open = async || {
            let folder = volume.models().join(&self.fingerprint);
            Model::install(&self.spec, &self.secrets, &folder, volume.root()).await?;
            Ok(Model::open(&self.spec, &self.secrets, &folder)?)
        };
        self.model.get_or_init(open).await.as_ref().map_err(Arc::clone)
    }
}

/// The model's files in the folder, and where each key is in them.
#[derive(Default)]
struct Earlier {
    files: Vec<Vectors>,
    places: HashMap<Key, (u32, u32)>,
}

impl Earlier {
    fn get(&self, key: &Key) -> Option<Vector> {
        let (file, position) = self.places.get(key)?;
        self.files[*file as usize].get(*position as usize)
    }
}

/// Each step starts a journal of its own, so none is ever continued after half a record.
struct Journal {
    path: PathBuf,
    writer: Option<VectorWriter<File>>,
}

impl Journal {
    fn push(&mut self, key: Key, vector: &Vector) -> Result<(), VolumeError> {
        let failed = || VolumeError::io("write", &self.path);
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => none.insert(VectorWriter::new(File::create_new(&self.path).map_err(failed())?)),
        };
        writer.push(key, vector).map_err(failed())
    }
}

impl Work<'_> {
    pub(super) fn vectors(&self, embedder: &Embedder) -> Result<Layer, LayerError> {
        let (layer, fingerprint) = (self.repo.layer.clone().unwrap_or_default(), &embedder.fingerprint);
        let model = self.wait(embedder, embedder.model(&self.builder.volume))?;
        let journal = format!("journal-{}", jiff::Timestamp::now().as_nanosecond());
        let mut journal = Journal { path: self.folder.vectors(&journal, fingerprint), writer: None };
        let mut earlier = None;
        for (name, _) in layer.segments() {
            let (words, path) = (self.folder.words(name), self.folder.vectors(name, fingerprint));
            let segment = Segment::open(&words).map_err(VolumeError::io("read", &words))?;
            if Vectors::open(&path).is_ok_and(|vectors| vectors.keys().len() == segment.chunk_count() as usize) {
                continue;
            }
            let earlier = match &mut earlier {
                Some(earlier) => earlier,
                none => none.insert(self.earlier_vectors(fingerprint)?),
            };
            let (keys, missing) = self.documents(&segment, earlier)?;
            let mut made = HashMap::default();
            for batch in missing.chunks(model.batch_size()) {
                let vectors = self.wait(embedder, async { Ok(model.embed_documents(batch).await?) })?;
                embedder.has_answered.store(true, Ordering::Relaxed);
                for (key, vector) in batch.iter().map(|document| Key::of(document)).zip(vectors) {
                    journal.push(key, &vector)?;
                    made.insert(key, vector);
                }
            }
            let mut bytes = Vec::new();
            let mut writer = VectorWriter::new(&mut bytes);
            for (key, vector) in
                keys.iter().filter_map(|key| Some((*key, made.get(key).cloned().or_else(|| earlier.get(key))?)))
            {
                writer.push(key, &vector).map_err(VolumeError::io("write", &path))?;
            }
            self.write(&path, &bytes)?;
        }
        Ok(Layer { model: Some(fingerprint.clone()), error: None, ..layer })
    }

    fn wait<T>(
        &self,
        embedder: &Embedder,
        work: impl Future<Output = Result<T, Arc<ModelError>>>,
    ) -> Result<T, LayerError> {
        self.go_on()?;
        Ok(embedder.runtime.block_on(self.cancel.run_until_cancelled(work)).ok_or(BuildError::Cancelled)??)
    }

    fn earlier_vectors(&self, fingerprint: &str) -> Result<Earlier, VolumeError> {
        let mut earlier = Earlier::default();
        let files = self.files()?.into_iter().filter(|path| has_extension(path, fingerprint));
        for (number, vectors) in (0..).zip(files.filter_map(|path| Vectors::open(&path).ok())) {
            earlier.places.extend(vectors.keys().zip((0..).map(|position| (number, position))));
            earlier.files.push(vectors);
        }
        Ok(earlier)
    }

    /// The key of each chunk, and the documents that have no vector yet.
    fn documents(&self, segment: &Segment, earlier: &Earlier) -> Result<(Vec<Key>, Vec<String>), LayerError> {
        let (mirror, mut objects) = (self.builder.volume.mirror(self.repo.number), None);
        let (mut keys, mut missing, mut buffer) = (Vec::new(), Vec::new(), Vec::new());
        for (number, file) in (0..).zip(segment.files()).filter(|(number, _)| !segment.chunks_of(*number).is_empty()) {
            self.go_on()?;
            let damaged = || LayerError::Crashed("a segment is damaged; `codeindex sync --full` rebuilds it".into());
            let blob = ObjectId::from_hex(file.blob.as_bytes()).map_err(|_| damaged())?;
            let objects = match &objects {
                Some(objects) => objects,
                None => objects.insert(Objects::open(&mirror, blob.kind())?),
            };
            // The base's copy of a superseded file is never shown, and may be gone from the mirror.
            let overlay = self.repo.index.as_ref().and_then(|index| index.overlay.as_ref());
            let is_superseded = overlay.is_some_and(|it| it.superseded.iter().any(|path| path == file.path));
            let stored = objects
                .blob(blob, &mut buffer)
                .or_else(|error| if is_superseded { Ok(&[][..]) } else { Err(error) })?;
            let bytes = without_bom(stored);
            let text = chunk::readable(&bytes);
            for chunk in segment.chunks_of(number) {
                let source = chunk::source(file.path, text.get(segment.place(chunk).bytes).unwrap_or_default());
                let document = Model::document(file.path, &source);
                let key = Key::of(&document);
                keys.push(key);
                missing.extend((!earlier.places.contains_key(&key)).then_some(document));
            }
        }
        Ok((keys, missing))
    }
}
