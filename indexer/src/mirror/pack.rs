//! Adds objects to a mirror as one pack, in Git's formats (gitformat-pack). A `git` would read and hash them again.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    fs::{self, File},
    io::{self, BufRead, BufReader, BufWriter, Seek, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use crc_fast::CrcAlgorithm;
use gix::{
    ObjectId, hash,
    objs::{Exists, FindExt, Kind},
    odb::{
        self,
        pack::data::{self, entry::Header},
    },
    zlib::{Compression, stream::deflate},
};
use parking_lot::Mutex;
use tempfile::NamedTempFile;
use thread_local::ThreadLocal;

const HEADER_BYTES: u64 = 12;
/// In an index, an offset with this bit is a position in the table of long offsets.
const LONG_OFFSET: u64 = 1 << 31;

/// Many threads may add at once.
pub struct PackWriter {
    folder: PathBuf,
    hash: hash::Kind,
    store: Arc<odb::Store>,
    handles: ThreadLocal<odb::HandleArc>,
    pack: Mutex<Option<Pack>>,
}

/// Made for the first new object.
struct Pack {
    file: BufWriter<NamedTempFile>,
    length: u64,
    added: Added,
}

/// Each object's offset and checksum.
type Added = BTreeMap<ObjectId, (u64, u32)>;

impl PackWriter {
    pub fn new(mirror: &Path, hash: hash::Kind) -> io::Result<Self> {
        let store = odb::at(mirror.join("objects"), hash)?.store();
        Ok(Self {
            folder: mirror.join("objects/pack"),
            hash,
            store,
            handles: ThreadLocal::new(),
            pack: Mutex::default(),
        })
    }

    fn stored(&self) -> &odb::HandleArc {
        self.handles.get_or(|| {
            let mut handle = self.store.to_cache_arc();
            // Or each object that it lacks would make it list the folder.
            handle.refresh_never();
            handle
        })
    }

    /// One that cannot be looked up is written again.
    pub fn has(&self, id: ObjectId) -> bool {
        self.stored().exists(&id).unwrap_or(false) || self.pack.lock().iter().any(|pack| pack.added.contains_key(&id))
    }

    /// Of a commit that the mirror had already.
    pub fn tree_of(&self, commit: ObjectId) -> Option<ObjectId> {
        self.stored().find_commit_iter(&commit, &mut Vec::new()).ok()?.tree_id().ok()
    }

    pub fn add(&self, kind: Kind, bytes: &[u8]) -> io::Result<ObjectId> {
        let id = gix::objs::compute_hash(self.hash, kind, bytes).map_err(io::Error::other)?;
        if self.has(id) {
            return Ok(id);
        }
        let header = match kind {
            Kind::Blob => Header::Blob,
            Kind::Tree => Header::Tree,
            Kind::Commit => Header::Commit,
            Kind::Tag => Header::Tag,
        };
        let mut entry = Vec::with_capacity(bytes.len() / 2);
        header.write_to(bytes.len() as u64, &mut entry)?;
        let mut packed = deflate::Write::new(&mut entry, Compression::BEST_SPEED);
        packed.write_all(bytes)?;
        packed.flush()?;
        drop(packed);
        let checksum = crc_fast::checksum(CrcAlgorithm::Crc32IsoHdlc, &entry) as u32;

        let mut pack = self.pack.lock();
        let pack = match &mut *pack {
            Some(pack) => pack,
            none => {
                let mut file = BufWriter::new(NamedTempFile::with_prefix_in("tmp_", &self.folder)?);
                file.write_all(&[0; HEADER_BYTES as usize])?;
                none.insert(Pack { file, length: HEADER_BYTES, added: Added::new() })
            }
        };
        // Another thread may have had the same bytes.
        if let Entry::Vacant(vacant) = pack.added.entry(id) {
            pack.file.write_all(&entry)?;
            vacant.insert((pack.length, checksum));
            pack.length += entry.len() as u64;
        }
        Ok(id)
    }

    /// The index comes last: it is what makes readers see the pack.
    pub fn finish(self) -> io::Result<()> {
        let Some(Pack { file, added, .. }) = self.pack.lock().take() else { return Ok(()) };
        let mut pack = file.into_inner()?;
        pack.as_file().write_all_at(&data::header::encode(data::Version::V2, added.len() as u32), 0)?;
        pack.rewind()?;
        let checksum = self.checksum(BufReader::with_capacity(1 << 16, pack.as_file()))?;
        pack.write_all(checksum.as_slice())?;
        pack.as_file().sync_data()?;
        let name = self.folder.join(format!("pack-{checksum}"));
        pack.persist(name.with_extension("pack"))?;

        let staged = self.folder.join("tmp_index");
        fs::write(&staged, self.index(&added, checksum)?)?;
        File::open(&staged)?.sync_data()?;
        fs::rename(staged, name.with_extension("idx"))
    }

    fn index(&self, added: &Added, pack_checksum: ObjectId) -> io::Result<Vec<u8>> {
        let mut index = b"\xfftOc\0\0\0\x02".to_vec();
        let first_bytes: Vec<_> = added.keys().map(|id| id.first_byte()).collect();
        index.extend((0..=255).flat_map(|byte| (first_bytes.partition_point(|it| *it <= byte) as u32).to_be_bytes()));
        index.extend(added.keys().flat_map(|id| id.as_slice()));
        index.extend(added.values().flat_map(|(_, checksum)| checksum.to_be_bytes()));
        let mut long_offsets = Vec::new();
        for &(offset, _) in added.values() {
            let short = if offset < LONG_OFFSET { offset } else { LONG_OFFSET | (long_offsets.len() / 8) as u64 };
            long_offsets.extend((offset >= LONG_OFFSET).then(|| offset.to_be_bytes()).into_iter().flatten());
            index.extend((short as u32).to_be_bytes());
        }
        index.extend(long_offsets.iter().chain(pack_checksum.as_slice()));
        index.extend(self.checksum(&index[..])?.as_slice());
        Ok(index)
    }

    fn checksum(&self, mut bytes: impl BufRead) -> io::Result<ObjectId> {
        let mut hasher = hash::hasher(self.hash);
        while let chunk @ [_, ..] = bytes.fill_buf()? {
            hasher.update(chunk);
            let length = chunk.len();
            bytes.consume(length);
        }
        hasher.try_finalize().map_err(io::Error::other)
    }
}
