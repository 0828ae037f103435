//! The node's keys: aliases, keyed hashes and encryption at rest.
