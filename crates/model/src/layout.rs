//! The names of a node's own files in its data directory. Those of its keys are in `switchyard_keys::KeyFile`.

pub const DATABASE_FILE: &str = "switchyard.db";
pub const DATABASE_LOG: &str = "switchyard.db-wal";
pub const LOCK_FILE: &str = "switchyard.lock";
pub const ADMIN_SOCKET: &str = "admin.sock";
/// Written by `--dev`, as is the next.
pub const ADMIN_TOKEN_FILE: &str = "admin.token";
pub const PUBLIC_URL_FILE: &str = "public.url";
pub const SOCKETS_FOLDER: &str = "plugins.d";
pub const SECRETS_FOLDER: &str = "adapter-secrets";
/// An edge's own files, unless it is given others.
pub const CONFIG_FOLDER: &str = "config";
pub const REVISIONS_FOLDER: &str = "config.history";
pub const RELAYFABRIC_DATABASE: &str = "relayfabric.db";

/// What a sandbox keeps from every plugin, besides the keys. A new name above belongs here too.
pub const PRIVATE_NAMES: [&str; 14] = [
    DATABASE_FILE,
    DATABASE_LOG,
    LOCK_FILE,
    ADMIN_SOCKET,
    ADMIN_TOKEN_FILE,
    PUBLIC_URL_FILE,
    SOCKETS_FOLDER,
    SECRETS_FOLDER,
    CONFIG_FOLDER,
    REVISIONS_FOLDER,
    RELAYFABRIC_DATABASE,
    // Only SQLite uses this.
    "switchyard.db-shm",
    // RelayFabric leaves these behind.
    "fed_static.key",
    "attachments",
];
