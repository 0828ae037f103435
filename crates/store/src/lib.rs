//! The durable ledger, on SQLite or Postgres.
