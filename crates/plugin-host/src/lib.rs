//! Serves and supervises adapters.
