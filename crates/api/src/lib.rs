//! Requests and answers of the admin API, shared by the node and `switchyardctl`.
//!
//! Where the reference implementation has the same route, its fields keep their names and ours are added to them.

mod access;
mod audit;
mod configuration;
mod events;
mod federation;
mod links;
mod messages;
mod node;
mod problem;
mod queue;
mod rehearsal;
mod resources;
mod upkeep;

pub use access::*;
pub use audit::*;
pub use configuration::*;
pub use events::*;
pub use federation::*;
pub use links::*;
pub use messages::*;
pub use node::*;
pub use problem::*;
pub use queue::*;
pub use rehearsal::*;
pub use resources::*;
pub use upkeep::*;
