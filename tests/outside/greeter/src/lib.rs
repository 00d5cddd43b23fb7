//! Naming this crate links the op `greet` in.
