//! Adds objects to a mirror as one pack, in Git's formats (gitformat-pack). A `git` would read and hash them again.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufRead, BufReader, BufWriter, Seek, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use crc_fast::CrcAlgorithm;
use gix::{
    ObjectId, hash,
    objs::{Exists, FindExt, Kind},
    odb::pack::data::{self, entry::Header},
    zlib::{Compression, stream::deflate},
};
use tempfile::NamedTempFile;

const HEADER_BYTES: u64 = 12;
/// In an index, an offset with this bit is a position in the table of long offsets.
const LONG_OFFSET: u64 = 1 << 31;

pub struct PackWriter {
    folder: PathBuf,
    hash: hash::Kind,
    stored: gix::odb::Handle,
    /// Made for the first new object.
    file: Option<BufWriter<NamedTempFile>>,
    length: u64,
    /// Each object's offset and checksum.
    added: BTreeMap<ObjectId, (u64, u32)>,
}

impl PackWriter {
    pub fn new(mirror: &Path, hash: hash::Kind) -> io::Result<Self> {
        let mut stored = gix::odb::at(mirror.join("objects"), hash)?;
        // Or each object that it lacks would make it list the folder.
        stored.refresh_never();
        Ok(Self {
            folder: mirror.join("objects/pack"),
            hash,
            stored,
            file: None,
            length: HEADER_BYTES,
            added: BTreeMap::new(),
        })
    }

    /// One that cannot be looked up is written again.
    pub fn has(&self, id: ObjectId) -> bool {
        self.added.contains_key(&id) || self.stored.exists(&id).unwrap_or(false)
    }

    /// Of a commit that the mirror had already.
    pub fn tree_of(&self, commit: ObjectId) -> Option<ObjectId> {
        self.stored.find_commit_iter(&commit, &mut Vec::new()).ok()?.tree_id().ok()
    }

    pub fn add(&mut self, kind: Kind, bytes: &[u8]) -> io::Result<ObjectId> {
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

        let file = match &mut self.file {
            Some(file) => file,
            none => {
                let mut file = BufWriter::new(NamedTempFile::with_prefix_in("tmp_", &self.folder)?);
                file.write_all(&[0; HEADER_BYTES as usize])?;
                none.insert(file)
            }
        };
        file.write_all(&entry)?;
        self.added.insert(id, (self.length, crc_fast::checksum(CrcAlgorithm::Crc32IsoHdlc, &entry) as u32));
        self.length += entry.len() as u64;
        Ok(id)
    }

    /// The index comes last: it is what makes readers see the pack.
    pub fn finish(mut self) -> io::Result<()> {
        let Some(file) = self.file.take() else { return Ok(()) };
        let mut pack = file.into_inner()?;
        pack.as_file().write_all_at(&data::header::encode(data::Version::V2, self.added.len() as u32), 0)?;
        pack.rewind()?;
        let checksum = self.checksum(BufReader::with_capacity(1 << 16, pack.as_file()))?;
        pack.write_all(checksum.as_slice())?;
        pack.as_file().sync_data()?;
        let name = self.folder.join(format!("pack-{checksum}"));
        pack.persist(name.with_extension("pack"))?;

        let staged = self.folder.join("tmp_index");
        fs::write(&staged, self.index(checksum)?)?;
        File::open(&staged)?.sync_data()?;
        fs::rename(staged, name.with_extension("idx"))
    }

    fn index(&self, pack_checksum: ObjectId) -> io::Result<Vec<u8>> {
        let mut index = b"\xfftOc\0\0\0\x02".to_vec();
        let first_bytes: Vec<_> = self.added.keys().map(|id| id.first_byte()).collect();
        index.extend((0..=255).flat_map(|byte| (first_bytes.partition_point(|it| *it <= byte) as u32).to_be_bytes()));
        index.extend(self.added.keys().flat_map(|id| id.as_slice()));
        index.extend(self.added.values().flat_map(|(_, checksum)| checksum.to_be_bytes()));
        let mut long_offsets = Vec::new();
        for &(offset, _) in self.added.values() {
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
