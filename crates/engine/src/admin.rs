//! What the admin API can ask of the engine, a file for each group of verbs.

mod advice;
mod doctor;
mod endpoints;
mod hidden;
mod history;
mod offer;
mod planning;
mod queue;
mod reader;
mod rehearse;
mod reseal;
mod resources;
mod send;
mod sessions;
mod status;
mod sync;
mod tokens;

pub use hidden::WrittenSecrets;
pub use reader::Reader;
pub use sessions::{BrowserSession, SESSION_LIFETIME};
pub(crate) use status::AdapterBook;
