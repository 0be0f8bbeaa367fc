//! Prints the field reference. `make generate` runs it.

fn main() {
    print!("{}", codeindex_crds::reference_markdown());
}
