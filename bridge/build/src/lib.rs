//! Compiles and links plugins.
