//! Fixed limits on one file, or one request to apply manifests.

pub const MAX_FILE_BYTES: usize = 4 << 20;
/// Lists and mappings inside one another.
pub const MAX_DEPTH: usize = 64;
/// Scalars, lists and mappings, with aliases expanded. A route has about twenty.
pub const MAX_VALUES: usize = 250_000;
/// Keys and scalars, with aliases expanded.
pub const MAX_EXPANDED_BYTES: usize = 16 << 20;
/// The keys that lead to one value, together.
pub const MAX_PATH_BYTES: usize = 1024;
/// Errors in one report, and likewise warnings.
pub const MAX_DIAGNOSTICS: usize = 100;
