//! Jupyter notebooks. A chunk is a run of the JSON strings in a code cell's `source`, so its lines are the file's.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Chunk, MOST_BYTES, names};

#[derive(Deserialize)]
struct Notebook<'a> {
    #[serde(borrow)]
    cells: Vec<Cell<'a>>,
}

#[derive(Deserialize)]
struct Cell<'a> {
    cell_type: String,
    /// One string, or a list of them.
    #[serde(borrow)]
    source: &'a RawValue,
}

pub fn is_notebook(path: &str) -> bool {
    path.ends_with(".ipynb")
}

/// `None` if `text` is no notebook of format 4.
pub(super) fn cut(text: &str) -> Option<Vec<Chunk>> {
    let notebook: Notebook = serde_json::from_str(text).ok()?;
    let (mut chunks, mut line, mut counted) = (Vec::<Chunk>::new(), 1, 0);
    for cell in notebook.cells.iter().filter(|cell| cell.cell_type == "code") {
        let strings: Vec<&RawValue> = serde_json::from_str(cell.source.get()).unwrap_or_else(|_| vec![cell.source]);
        let earlier_cells = chunks.len();
        for string in strings {
            let start = string.get().as_ptr().addr() - text.as_ptr().addr();
            let end = start + string.get().len();
            line += text[counted..start].matches('\n').count() as u32;
            counted = start;
            match chunks[earlier_cells..].last_mut() {
                Some(chunk) if end - chunk.bytes.start <= MOST_BYTES => chunk.bytes.end = end,
                _ => chunks.push(Chunk { bytes: start..end, line, ..Chunk::default() }),
            }
        }
    }
    for chunk in &mut chunks {
        chunk.names = names::by_keyword(&decode(&text[chunk.bytes.clone()])?);
    }
    Some(chunks)
}

pub(super) fn decode(strings: &str) -> Option<String> {
    Some(serde_json::from_str::<Vec<String>>(&format!("[{strings}]")).ok()?.concat())
}
