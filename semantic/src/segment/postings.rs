//! The chunks that have a term, and how each has it.

/// How one chunk has a term. A file's path counts as part of its first chunk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Use(u8);

/// How a term stands to what its chunk defines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Definition {
    #[default]
    None,
    PartOfName,
    Name,
    TypeName,
}

impl Use {
    const COUNT: u8 = 0b1111;
    const DEFINITION: u8 = 0b11_0000;
    pub const ONCE: Self = Self(1);
    pub const IN_FILE_NAME: Self = Self(1 << 6);
    pub const IN_FOLDER: Self = Self(1 << 7);

    pub fn defining(definition: Definition) -> Self {
        Self((definition as u8) << 4)
    }

    /// Both together. Counts stop at 15, where BM25 has all but levelled off.
    pub fn and(self, other: Self) -> Self {
        let count = (self.count() + other.count()).min(Self::COUNT);
        let definition = (self.0 & Self::DEFINITION).max(other.0 & Self::DEFINITION);
        Self(count | definition | (self.0 | other.0) & !(Self::COUNT | Self::DEFINITION))
    }

    pub fn count(self) -> u8 {
        self.0 & Self::COUNT
    }

    pub fn definition(self) -> Definition {
        use Definition::{Name, None, PartOfName, TypeName};
        [None, PartOfName, Name, TypeName][usize::from(self.0 & Self::DEFINITION) >> 4]
    }

    pub fn is(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }
}

/// Gives each chunk's number, ascending, with its [`Use`].
#[derive(Clone, Copy)]
pub(crate) struct Postings<'a> {
    /// How many are left.
    pub chunks: u32,
    pub files: u32,
    bytes: &'a [u8],
    last: u32,
}

impl<'a> Postings<'a> {
    pub fn read(mut bytes: &'a [u8]) -> Self {
        let [chunks, files] = [(); 2].map(|()| read_number(&mut bytes).unwrap_or_default());
        Self { chunks, files, bytes, last: 0 }
    }
}

impl Iterator for Postings<'_> {
    type Item = (u32, Use);

    fn next(&mut self) -> Option<Self::Item> {
        self.chunks = self.chunks.checked_sub(1)?;
        self.last = self.last.checked_add(read_number(&mut self.bytes)?)?;
        Some((self.last, Use(*self.bytes.split_off_first()?)))
    }
}

#[derive(Default)]
pub(super) struct PostingsWriter {
    chunks: u32,
    files: u32,
    last_chunk: u32,
    last_file: u32,
    bytes: Vec<u8>,
}

impl PostingsWriter {
    /// Chunks must not go backwards.
    pub fn add(&mut self, file: u32, chunk: u32, how: Use) {
        match self.bytes.last_mut() {
            Some(last) if chunk == self.last_chunk => *last = Use(*last).and(how).0,
            last => {
                self.files += u32::from(last.is_none() || file != self.last_file);
                self.chunks += 1;
                write_number(&mut self.bytes, chunk - self.last_chunk);
                self.bytes.push(how.0);
                (self.last_chunk, self.last_file) = (chunk, file);
            }
        }
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        write_number(out, self.chunks);
        write_number(out, self.files);
        out.extend(&self.bytes);
    }
}

fn write_number(out: &mut Vec<u8>, mut number: u32) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn read_number(bytes: &mut &[u8]) -> Option<u32> {
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = *bytes.split_off_first()?;
        number |= u32::from(byte & 0x7f).checked_shl(shift)?;
        if byte < 0x80 {
            return Some(number);
        }
        shift += 7;
    }
}
