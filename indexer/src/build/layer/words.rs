//! The segments of a layer. Only files that no earlier segment holds are read and parsed.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use codeindex_crds::fingerprint;
use codeindex_semantic::{FileEntry, Segment, SegmentWriter, VERSION};
use codeindex_syntax::{
    chunk, language,
    outline::{Outline, OutlineError},
};
use codeindex_volume::{Index, Layer, LayerBuild, LayerFolder, text::without_bom};
use codeindex_zoekt::shard::TrigramCounter;
use foldhash::HashMap;

use super::{
    super::{
        rules::searchable_text,
        walk::{File, Snapshot},
    },
    LayerError, Work, has_extension,
};

/// Bounds a step's memory, and the work that is lost when a run stops.
const SEGMENT_BYTES: u64 = 16 << 20;
/// What a file takes besides its text.
const FILE_BYTES: u64 = 512;
/// After this a file is cut by lines.
const PARSE_TIME: Duration = Duration::from_secs(10);

/// A file, as segments name it: by path and blob.
type Name = (String, String);

/// The segments in the folder, and where each file is in them.
struct Earlier {
    segments: Vec<Segment>,
    files: HashMap<Name, (usize, u32)>,
}

impl Work<'_> {
    pub(super) fn words(&self) -> Result<Layer, LayerError> {
        let mut layer = Layer { version: VERSION, ..Layer::default() };
        let Some(index) = &self.repo.index else { return Ok(layer) };
        let known = self.repo.layer.as_ref().filter(|known| known.version == VERSION);
        for build in index.builds() {
            let kept = known.and_then(|known| known.build(build.id)).cloned();
            let built = || Ok::<_, LayerError>(LayerBuild { id: build.id, segments: self.segments(index, &layer)? });
            layer.builds.push(kept.map_or_else(built, Ok)?);
        }
        Ok(layer)
    }

    /// Those of the base or, if `layer` has that, of the overlay. Both are read from the index's own commit: what has
    /// changed since the base's is superseded anyway.
    fn segments(&self, index: &Index, layer: &Layer) -> Result<Vec<(String, u64)>, LayerError> {
        let Some(default) = index.default_ref() else { return Ok(Vec::new()) };
        let snapshot = Snapshot::read(&self.builder.volume.mirror(self.repo.number), [default])?;
        let (rules, cancelled) = (&self.builder.rules, &|| self.cancel.is_cancelled());
        let superseded = index.overlay.as_ref().map_or(&[][..], |overlay| &overlay.superseded);
        let is_base = layer.builds.is_empty();
        let mut files = match is_base {
            true => snapshot.files(rules, cancelled)?,
            false => snapshot.changes(&snapshot, superseded, rules, cancelled)?.map_or(Vec::new(), |it| it.files),
        };
        let is_superseded = |file: &File| superseded.binary_search_by(|path| path.as_bytes().cmp(&file.path)).is_ok();
        files.retain(|file| file.left_out.is_none() && is_superseded(file) != is_base);

        let earlier = self.earlier(layer)?;
        let mut filled = 0;
        let is_last = |file: &File| {
            filled = filled % SEGMENT_BYTES + file.size + FILE_BYTES;
            filled >= SEGMENT_BYTES
        };
        files.split_inclusive(is_last).map(|files| self.segment(&snapshot, files, &earlier)).collect()
    }

    /// Leaves out the segments that `layer` has already, so that an overlay costs nothing for a large base.
    fn earlier(&self, layer: &Layer) -> Result<Earlier, LayerError> {
        let taken: Vec<_> = layer.segments().map(|(name, _)| self.folder.words(name)).collect();
        let mut earlier = Earlier { segments: Vec::new(), files: HashMap::default() };
        for path in self.files()?.iter().filter(|path| has_extension(path, LayerFolder::WORDS) && !taken.contains(path))
        {
            let Some(segment) = Segment::open(path).ok().filter(Segment::is_intact) else {
                crate::sweep::remove(path)?;
                continue;
            };
            let places = (0..).map(|number| (earlier.segments.len(), number));
            earlier.files.extend(segment.files().map(|file| (file.path.into(), file.blob.into())).zip(places));
            earlier.segments.push(segment);
        }
        Ok(earlier)
    }

    fn segment(&self, snapshot: &Snapshot, files: &[File], earlier: &Earlier) -> Result<(String, u64), LayerError> {
        let names: Vec<Name> =
            files.iter().map(|file| (String::from_utf8_lossy(&file.path).into(), file.blob.to_string())).collect();
        let name = fingerprint(&(VERSION, &names));
        let path = self.folder.words(&name);
        if let Ok(written) = path.metadata() {
            return Ok((name, written.len()));
        }
        let (mut copied, mut new) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (file, name) in files.iter().zip(&names) {
            match earlier.files.get(name) {
                Some((segment, number)) => copied.entry(*segment).or_default().push(*number),
                None => new.push((file.blob, name)),
            }
        }
        let mut writer = SegmentWriter::default();
        for (segment, mut numbers) in copied {
            self.go_on()?;
            numbers.sort_unstable();
            numbers.dedup();
            writer.copy(&earlier.segments[segment], numbers);
        }
        let (objects, mut buffer, mut trigrams) = (snapshot.objects()?, Vec::new(), TrigramCounter::default());
        for (id, (path, blob)) in &new {
            self.go_on()?;
            let stored = objects.blob(*id, &mut buffer)?;
            // A notebook's pictures would pass it off as data.
            let bytes = match chunk::is_notebook(path) {
                true => without_bom(stored),
                false => searchable_text(stored, &mut trigrams).unwrap_or_default(),
            };
            let (text, language) = (chunk::readable(&bytes), language::detect(path, &bytes).unwrap_or_default());
            let chunks = chunk::cut(path, &text, self.outline(path, language, &text)?.as_ref());
            writer.add(FileEntry { path, language, blob }, &text, &chunks);
        }
        let bytes = writer.finish();
        // Vectors follow the order of a segment's chunks, which may differ from that of a lost one of this name.
        let is_its_own = |file: &&std::path::PathBuf| file.file_stem().is_some_and(|stem| *stem == *name);
        for (number, orphan) in self.files()?.iter().filter(is_its_own).enumerate() {
            let aside = orphan
                .with_file_name(format!("{name}-{number}"))
                .with_extension(orphan.extension().unwrap_or_default());
            std::fs::rename(orphan, aside).map_err(codeindex_volume::VolumeError::io("move", orphan))?;
        }
        self.write(&path, &bytes)?;
        tracing::debug!(repo = self.repo.name(), read = new.len(), reused = files.len() - new.len(), "chunked");
        Ok((name, bytes.len() as u64))
    }

    fn outline(&self, path: &str, language: &str, text: &str) -> Result<Option<Outline>, LayerError> {
        match self.builder.parsers.outline(language, text, Instant::now() + PARSE_TIME) {
            Ok(outline) => Ok(Some(outline)),
            Err(OutlineError::NoGrammar | OutlineError::TooLarge) => Ok(None),
            Err(error @ OutlineError::Unavailable(_)) => Err(LayerError::Crashed(error.to_string())),
            Err(error) => {
                // A run that is being stopped may have lost its parser to the same signal.
                self.go_on()?;
                tracing::warn!(repo = self.repo.name(), path, "cutting a file by lines, since {error}");
                Ok(None)
            }
        }
    }
}
