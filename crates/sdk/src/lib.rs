//! Write a Switchyard adapter in Rust.
