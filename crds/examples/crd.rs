//! Prints the CRD without building the rest of the workspace. `make generate` runs it.

fn main() {
    print!("{}", codeindex_crds::crd_yaml());
}
