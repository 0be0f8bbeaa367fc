//! A file's bytes as they are both indexed and shown, so that line numbers agree.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};

/// Drops a byte-order mark, and turns the UTF-16 that one announces into UTF-8. Other bytes stay as they are.
pub fn without_bom(bytes: &[u8]) -> Cow<'_, [u8]> {
    match Encoding::for_bom(bytes) {
        None => Cow::Borrowed(bytes),
        Some((encoding, mark)) if encoding == UTF_8 => Cow::Borrowed(&bytes[mark..]),
        Some((encoding, _)) => Cow::Owned(encoding.decode_with_bom_removal(bytes).0.into_owned().into_bytes()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_go_and_other_bytes_stay() {
        assert_eq!(&*without_bom(b"\xef\xbb\xbfa\xff"), b"a\xff");
        assert_eq!(&*without_bom(b"\xff\xfea\0\n\0"), b"a\n");
        assert_eq!(&*without_bom(b"\xfe\xff\0a"), b"a");
        assert_eq!(&*without_bom(b"caf\xe9"), b"caf\xe9");
    }
}
