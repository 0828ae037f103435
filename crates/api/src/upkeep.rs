//! Finding faults, installed plugins, and the storage key.

use serde::{Deserialize, Serialize};
use switchyard_model::named_enum;
use utoipa::ToSchema;

named_enum! {
    Gravity as "gravity" {
        /// Messages are not getting through.
        Error = "error",
        Warning = "warning",
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    pub severity: Gravity,
    pub subject: String,
    pub problem: String,
    pub remedy: String,
}

impl Finding {
    pub fn new(severity: Gravity, subject: impl ToString, problem: impl ToString, remedy: impl ToString) -> Self {
        Self { severity, subject: subject.to_string(), problem: problem.to_string(), remedy: remedy.to_string() }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Diagnosis {
    /// The gravest first, and at most 200.
    pub findings: Vec<Finding>,
    /// By the clock of the router that answered.
    #[schema(value_type = String, format = DateTime)]
    pub checked_at: jiff::Timestamp,
}

named_enum! {
    Confinement as "confinement" {
        /// To what its manifest declares.
        Confined = "confined",
        /// The kernel cannot enforce all of that.
        Partial = "partial",
        Unconfined = "unconfined",
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SandboxStatus {
    pub state: Confinement,
    /// What is not enforced, or why nothing is.
    pub detail: Option<String>,
}

/// What a plugin may reach besides the system's programs and libraries, its socket, and a folder of its own.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Permissions {
    pub network: bool,
    pub serial: bool,
    pub bluetooth: bool,
    /// Paths: absolute, below `~/`, or relative to the manifest.
    pub read: Vec<String>,
    pub write: Vec<String>,
    /// Keys in its `config`, at any depth, that name what it reads.
    pub read_settings: Vec<String>,
    /// Those that name a file that it writes. If that is missing, it may write in the file's folder, which the node creates.
    pub write_settings: Vec<String>,
    /// Those that name a folder that it writes in. The node creates it.
    pub folder_settings: Vec<String>,
    /// Those that name a folder that it writes in, if it is there.
    pub existing_folder_settings: Vec<String>,
    /// Those that may name a Unix socket, as a path or as `unix://PATH`.
    pub socket_settings: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct InstalledPlugin {
    /// What an Adapter names as its `plugin`.
    pub name: String,
    pub program: Option<String>,
    pub manifest: Option<String>,
    pub version: Option<String>,
    pub permissions: Option<Permissions>,
    /// Those that its manifest sets to true.
    pub capabilities: Vec<String>,
    /// Why it cannot be started.
    pub problem: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct InstalledPlugins {
    pub plugins: Vec<InstalledPlugin>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Reseal {
    /// The `next` of the previous answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
}

/// The counts are of the whole pass so far.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Resealed {
    pub examined: u64,
    pub resealed: u64,
    /// Values that no key opens. They are left as they are.
    pub unreadable: u64,
    /// Absent once the pass is done, and the store needs only the first key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}
