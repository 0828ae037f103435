//! The admin API's listeners and handlers.
