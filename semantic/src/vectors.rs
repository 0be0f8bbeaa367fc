//! Embeddings in bytes, and the files that hold them.
//!
//! A file is the number of dimensions, then records: a [`Key`], a scale, and a byte for each dimension. A segment's
//! file has a record for each chunk, in order. A journal has whatever was embedded, and may end in half a record.

use std::{
    io::{self, Write},
    path::Path,
};

use aws_lc_rs::digest;

use crate::mapped::{Bytes, damaged, numbers};

const HEADER_BYTES: usize = 4;
const KEY_BYTES: usize = 16;
const RECORD_HEAD_BYTES: usize = KEY_BYTES + 4;

/// Stands for the text that was embedded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key([u8; KEY_BYTES]);

impl Key {
    pub fn of(text: &str) -> Self {
        Self::at_start_of(digest::digest(&digest::SHA256, text.as_bytes()).as_ref())
    }

    fn at_start_of(bytes: &[u8]) -> Self {
        Self(bytes.first_chunk().copied().unwrap_or_default())
    }
}

/// A direction: its values times its scale have length 1, or 0.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Vector {
    scale: f32,
    /// Each is an `i8`.
    values: Vec<u8>,
}

impl Vector {
    pub fn new(embedding: &[f32]) -> Self {
        let largest = embedding.iter().fold(f32::MIN_POSITIVE, |largest, value| largest.max(value.abs()));
        let values: Vec<_> = embedding.iter().map(|value| (value / largest * 127.0).round() as i8 as u8).collect();
        let length = (dot(&values, &values) as f32).sqrt();
        Self { scale: if length > 0.0 { length.recip() } else { 0.0 }, values }
    }

    pub fn dimensions(&self) -> usize {
        self.values.len()
    }
}

fn dot(a: &[u8], b: &[u8]) -> i32 {
    // Products of 16 bits let the compiler use the widest instructions that every processor has.
    a.iter().zip(b).map(|(a, b)| i32::from(i16::from(*a as i8)) * i32::from(i16::from(*b as i8))).sum()
}

#[derive(Debug)]
pub struct Vectors {
    bytes: Bytes,
    dimensions: usize,
}

impl Vectors {
    pub const MAX_DIMENSIONS: usize = 16_384;

    pub fn open(path: &Path) -> io::Result<Self> {
        Self::of(Bytes::open(path)?)
    }

    pub(crate) fn of(bytes: Bytes) -> io::Result<Self> {
        let dimensions = numbers::<1>(&bytes, 0)[0] as usize;
        if dimensions > Self::MAX_DIMENSIONS { Err(damaged()) } else { Ok(Self { bytes, dimensions }) }
    }

    pub fn dimensions(&self) -> usize {
        self.dimensions
    }

    pub fn keys(&self) -> impl ExactSizeIterator<Item = Key> {
        self.records().map(Key::at_start_of)
    }

    pub fn get(&self, position: usize) -> Option<Vector> {
        let (scale, values) = split(self.records().nth(position)?);
        Some(Vector { scale, values: values.to_vec() })
    }

    /// The cosine of each with `other`, which has as many dimensions.
    pub(crate) fn similarities(&self, other: &Vector) -> impl Iterator<Item = f32> {
        let cosine = |(scale, values)| dot(values, &other.values) as f32 * scale * other.scale;
        self.records().map(split).map(cosine).map(|cosine: f32| if cosine.abs() < 2.0 { cosine } else { 0.0 })
    }

    fn records(&self) -> std::slice::ChunksExact<'_, u8> {
        self.bytes.get(HEADER_BYTES..).unwrap_or_default().chunks_exact(RECORD_HEAD_BYTES + self.dimensions)
    }
}

fn split(record: &[u8]) -> (f32, &[u8]) {
    (f32::from_bits(numbers::<1>(record, KEY_BYTES)[0]), &record[RECORD_HEAD_BYTES..])
}

/// Starts a file with its first vector. All must have the same dimensions.
pub struct VectorWriter<W> {
    out: W,
    is_started: bool,
}

impl<W: Write> VectorWriter<W> {
    pub fn new(out: W) -> Self {
        Self { out, is_started: false }
    }

    pub fn push(&mut self, key: Key, vector: &Vector) -> io::Result<()> {
        if !std::mem::replace(&mut self.is_started, true) {
            self.out.write_all(&(vector.dimensions() as u32).to_le_bytes())?;
        }
        self.out.write_all(&[&key.0[..], &vector.scale.to_le_bytes(), &vector.values].concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cosines_survive_the_file_and_half_a_record_is_ignored() {
        let mut bytes = Vec::new();
        let mut writer = VectorWriter::new(&mut bytes);
        for (text, embedding) in [("a", [3.0, 4.0]), ("b", [-0.2, 0.0]), ("c", [0.0, 0.0]), ("torn", [1.0, 1.0])] {
            writer.push(Key::of(text), &Vector::new(&embedding)).unwrap();
        }
        bytes.pop();
        let vectors = Vectors::of(Bytes::Read(bytes)).unwrap();
        assert_eq!(vectors.keys().collect::<Vec<_>>(), ["a", "b", "c"].map(Key::of));
        let percent: Vec<_> = vectors.similarities(&Vector::new(&[9.0, 0.0])).map(|it| (it * 100.0).round()).collect();
        assert_eq!(percent, [60.0, -100.0, 0.0]);
    }
}
