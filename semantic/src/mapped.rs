//! The bytes of a file that is never changed in place.

use std::{
    fs::File,
    io::{self, Read},
    ops::Deref,
    path::Path,
};

use memmap2::Mmap;

/// A process may have only about 65,000 mappings, and most repositories are small.
const LEAST_MAPPED_BYTES: u64 = 32 << 10;

#[derive(Debug)]
pub(crate) enum Bytes {
    Read(Vec<u8>),
    Mapped(Mmap),
}

impl Bytes {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut file = File::open(path)?;
        if file.metadata()?.len() < LEAST_MAPPED_BYTES {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            return Ok(Self::Read(bytes));
        }
        // SAFETY: the volume has one writer, which replaces, deletes or appends to these files and never rewrites one.
        #[expect(unsafe_code)]
        unsafe { Mmap::map(&file) }.map(Self::Mapped)
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Read(bytes) => bytes,
            Self::Mapped(bytes) => bytes,
        }
    }
}

/// The little-endian numbers at the start of `bytes`, and 0 past its end: a damaged file must not panic its reader.
pub(crate) fn numbers<const N: usize>(bytes: &[u8], at: usize) -> [u32; N] {
    let row = bytes.get(at..at + 4 * N).map_or(&[][..], |row| row.as_chunks().0);
    std::array::from_fn(|column| row.get(column).map_or(0, |number| u32::from_le_bytes(*number)))
}

pub(crate) fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the file is damaged, or of another version")
}
