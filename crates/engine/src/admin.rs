//! What the admin API can ask of the engine, a file for each group of verbs.

mod endpoints;
mod queue;
mod reader;
mod rehearse;
mod resources;
mod send;
mod status;
mod sync;
mod tokens;

pub use reader::Reader;
pub(crate) use status::AdapterBook;
pub use tokens::Principal;
