//! The example of docs/library.md. It is built here because this package is not optimised, which saves 13 s.

#[path = "../src/checker/examples/own_protocol.rs"]
mod example;

#[test]
fn finds_both_bugs_and_verifies_the_fix() {
    example::main();
}
