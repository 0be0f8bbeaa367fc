//! Tells text from everything else that Git stores at a path.

use std::{borrow::Cow, fmt};

use bstr::ByteSlice;
use codeindex_volume::{
    mirror::{Entry, EntryKind, Mirror, MirrorError, ObjectId},
    text::without_bom,
};

/// A file is read whole, so this bounds the memory of a call.
const MAX_BYTES: u64 = 16 << 20;

/// The most that Git LFS allows a pointer.
const MAX_POINTER_BYTES: usize = 1024;

#[derive(Debug, PartialEq)]
pub enum Content {
    Text(Text),
    Binary { bytes: u64 },
    TooLarge { bytes: u64 },
    Symlink { target: String },
    Submodule { commit: ObjectId },
    LfsPointer { bytes: u64 },
}

/// A text as it is indexed: without a byte-order mark, and in UTF-8 if it was in UTF-16.
#[derive(Debug, Default, PartialEq)]
pub struct Text(Vec<u8>);

impl Content {
    pub fn read(mirror: &Mirror, entry: &Entry) -> Result<Self, MirrorError> {
        if entry.kind() == EntryKind::Submodule {
            return Ok(Self::Submodule { commit: entry.id() });
        }
        let bytes = mirror.size(entry)?;
        if bytes > MAX_BYTES {
            return Ok(Self::TooLarge { bytes });
        }
        let stored = mirror.read(entry)?;
        Ok(match entry.kind() {
            EntryKind::Symlink => Self::Symlink { target: stored.to_str_lossy().into_owned() },
            _ => Self::of_file(stored),
        })
    }

    pub(crate) fn of_file(stored: Vec<u8>) -> Self {
        let bytes = stored.len() as u64;
        let text = match without_bom(&stored) {
            Cow::Borrowed(text) if text.len() == stored.len() => stored,
            decoded => decoded.into_owned(),
        };
        if text.find_byte(0).is_some() {
            return Self::Binary { bytes };
        }
        lfs_size(&text).map_or(Self::Text(Text(text)), |bytes| Self::LfsPointer { bytes })
    }
}

fn lfs_size(text: &[u8]) -> Option<u64> {
    if text.len() > MAX_POINTER_BYTES || !text.starts_with(b"version https://git-lfs.github.com/spec/") {
        return None;
    }
    text.lines().find_map(|line| line.strip_prefix(b"size ")?.to_str().ok()?.parse().ok())
}

/// Completes "The file is …".
impl fmt::Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Text(text) => write!(f, "text of {} bytes", text.0.len()),
            Self::Binary { bytes } => write!(f, "binary ({bytes} bytes), so it is neither indexed nor shown"),
            Self::TooLarge { bytes } => write!(f, "too large to show ({bytes} bytes; the limit is {MAX_BYTES})"),
            Self::Symlink { target } => write!(f, "a symbolic link to `{target}`, which is not followed"),
            Self::Submodule { commit } => write!(f, "a submodule at commit {commit}; .gitmodules names its repository"),
            Self::LfsPointer { bytes } => write!(f, "a Git LFS pointer to {bytes} bytes, which are not mirrored"),
        }
    }
}

impl Text {
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// If not, some of it shows as replacement characters.
    pub fn is_utf8(&self) -> bool {
        str::from_utf8(&self.0).is_ok()
    }

    /// Without their endings, whether LF or CRLF.
    pub fn lines(&self) -> impl Iterator<Item = &[u8]> {
        self.0.lines()
    }

    pub fn line_count(&self) -> usize {
        self.0.iter().filter(|&&byte| byte == b'\n').count()
            + usize::from(self.0.last().is_some_and(|&last| last != b'\n'))
    }

    /// With `?` for each byte that is not UTF-8, so that offsets stay those of the index.
    pub(super) fn for_parsing(&self) -> Cow<'_, str> {
        str::from_utf8(&self.0).map(Cow::Borrowed).unwrap_or_else(|_| {
            let chunks = self.0.as_slice().utf8_chunks();
            chunks.map(|chunk| chunk.valid().to_owned() + &"?".repeat(chunk.invalid().len())).collect()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_text_from_what_only_looks_like_it() {
        let of = |bytes: &[u8]| Content::of_file(bytes.to_vec());
        assert_eq!(of(b"\xff\xfea\0\n\0"), Content::Text(Text(b"a\n".into())));
        assert_eq!(of(b"a\0\n\0"), Content::Binary { bytes: 4 });
        let pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n";
        assert_eq!(of(pointer), Content::LfsPointer { bytes: 12345 });
    }

    #[test]
    fn bytes_that_are_not_utf8_keep_their_offsets() {
        assert_eq!(Text(b"caf\xe9\xe9 \xc3\xa9".into()).for_parsing(), "caf?? é");
    }
}
