//! The scenarios are embedded, so a new or changed one must cause a rebuild.

fn main() {
    println!("cargo::rerun-if-changed=scenarios");
}
