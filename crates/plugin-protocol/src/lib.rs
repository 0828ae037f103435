//! RelayFabric Plugin Protocol v1 and Switchyard's extensions to it. `docs/plugin-protocol.md` is the manual.

mod frames;

pub use frames::*;
