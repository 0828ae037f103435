//! Checks an adapter against the plugin protocol.
