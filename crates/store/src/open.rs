//! Connecting, and migrating under a lock.

use std::{
    fs::{File, OpenOptions, TryLockError},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use sqlx::{
    ConnectOptions, Connection, Executor, PgConnection,
    migrate::{MigrateError, Migrator},
    postgres::{PgConnectOptions, PgPoolOptions},
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};
use switchyard_model::layout::{DATABASE_FILE, LOCK_FILE};
use tokio::sync::{Mutex, MutexGuard};

use crate::{
    Error, OpenError, Store,
    dedup::Unfiled,
    disk::LOG_BYTES,
    sql::{Pool, in_time},
};

const UNFILED_KEYS_PER_KIB: usize = 8;
const POSTGRES_WRITERS: u32 = 8;
const POSTGRES_READERS: u32 = 4;
const POSTGRES_CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// The idle timeout frees the locks of a router that froze inside a transaction. Queue tables swing between empty and
/// huge faster than their statistics, so the planner is held to indexes. An acknowledgement promises a synced commit,
/// whatever the server's default.
const POSTGRES_SETTINGS: &str = "
    SET statement_timeout = '12s';
    SET idle_in_transaction_session_timeout = '5s';
    SET default_transaction_isolation = 'read committed';
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';";

#[derive(Debug)]
pub(crate) struct LocalFiles {
    pub(crate) dir: PathBuf,
    /// Kept open, since closing it would drop SQLite's locks on the same file.
    pub(crate) database: File,
    /// Held for the life of the process. It is why a lone node's leases need no expiry.
    _lock: File,
    turns: Mutex<()>,
    pub(crate) unfiled: Unfiled,
}

impl Store {
    /// Opens or creates `switchyard.db` in `dir`, for this process alone.
    pub async fn open_sqlite(dir: &Path) -> Result<Self, OpenError> {
        Self::open_sqlite_with_cache(dir, 8192).await
    }

    /// The writer may keep `cache_kib` of pages, and each of the two readers a quarter of that. So may the newest dedup keys.
    pub async fn open_sqlite_with_cache(dir: &Path, cache_kib: u32) -> Result<Self, OpenError> {
        let create_private = |path: PathBuf| {
            let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&path);
            file.map_err(|source| OpenError::Io { path, source })
        };
        let (lock_path, path) = (dir.join(LOCK_FILE), dir.join(DATABASE_FILE));
        let lock = create_private(lock_path.clone())?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => OpenError::InUse(dir.to_owned()),
            TryLockError::Error(source) => OpenError::Io { path: lock_path, source },
        })?;
        let database = create_private(path.clone())?;

        let options = SqliteConnectOptions::new()
            .filename(path)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .pragma("temp_store", "memory")
            .pragma("journal_size_limit", LOG_BYTES.to_string())
            .row_buffer_size(1024)
            .disable_statement_logging();
        let pool = |size| SqlitePoolOptions::new().max_connections(size).test_before_acquire(false).max_lifetime(None);
        // Fewer, larger checkpoints write each hot index page to the main file less often.
        let writing =
            options.clone().pragma("cache_size", format!("-{cache_kib}")).pragma("wal_autocheckpoint", "6144");
        // What is erased, such as a link between two identities, must not linger in a free page.
        let writing = writing.pragma("secure_delete", "on");
        let writer = in_time(pool(1).idle_timeout(None).connect_with(writing)).await?;
        tolerant(sqlx::migrate!("../../migrations/sqlite")).run(&writer).await.map_err(migration_failure)?;
        let reading = options.read_only(true).pragma("cache_size", format!("-{}", cache_kib / 4));
        let reader = in_time(pool(2).connect_with(reading)).await?;
        let (writer, reader) = (Pool::Sqlite(writer), Pool::Sqlite(reader));
        let unfiled = Unfiled::load(&reader, cache_kib as usize * UNFILED_KEYS_PER_KIB).await?;
        let files = LocalFiles { dir: dir.to_owned(), database, _lock: lock, turns: Mutex::default(), unfiled };
        Ok(Self { writer, reader, local: Some(Arc::new(files)) })
    }

    /// Connects to a database that any number of routers may share.
    pub async fn open_postgres(url: &str) -> Result<Self, OpenError> {
        let (mut migrating, options) = connect_and_migrate(url).await?;
        if in_time(sqlx::query_scalar::<_, String>("SHOW fsync").fetch_one(&mut migrating)).await? != "on" {
            tracing::warn!("Postgres runs with fsync off, so a power cut can lose acknowledged messages");
        }
        in_time(migrating.close()).await?;

        let pool = |size, planning: &'static str| {
            let pool = PgPoolOptions::new()
                .max_connections(size)
                .acquire_timeout(POSTGRES_CONNECT_TIMEOUT)
                .test_before_acquire(false)
                // A busy connection is known to be alive. An idle one may have outlived its server.
                .before_acquire(|connection, seen| {
                    Box::pin(async move {
                        if seen.idle_for > Duration::from_millis(250) {
                            let ping = tokio::time::timeout(POSTGRES_CONNECT_TIMEOUT / 3, connection.ping()).await;
                            ping.map_err(|late| sqlx::Error::Io(late.into()))??;
                        }
                        Ok(true)
                    })
                })
                .after_connect(move |connection, _| {
                    Box::pin(async move {
                        connection.execute(POSTGRES_SETTINGS).await?;
                        connection.execute(planning).await.map(drop)
                    })
                });
            Pool::Postgres(pool.connect_lazy_with(options.clone()))
        };
        Ok(Self {
            writer: pool(POSTGRES_WRITERS, "SET plan_cache_mode = force_generic_plan"),
            reader: pool(POSTGRES_READERS, "SET plan_cache_mode = force_custom_plan"),
            local: None,
        })
    }

    /// Waits for SQLite's one writer, so that a batch gathered afterwards has all that arrived during the wait.
    /// Writing without a turn is safe too.
    pub async fn writer_turn(&self) -> Option<MutexGuard<'_, ()>> {
        Some(self.local.as_ref()?.turns.lock().await)
    }

    /// Waits for operations in progress. SQLite then folds its log into the main file.
    pub async fn close(&self) {
        self.reader.close().await;
        self.writer.close().await;
    }
}

pub(crate) async fn connect_and_migrate(url: &str) -> Result<(PgConnection, PgConnectOptions), OpenError> {
    if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
        return Err(OpenError::BadUrl);
    }
    let options: PgConnectOptions = url.parse().map_err(|_| OpenError::BadUrl)?;
    let options = options.application_name("switchyardd").disable_statement_logging();

    // A connection of its own, free of the timeouts: sqlx holds an advisory lock on it while it migrates.
    let mut migrating = in_time(PgConnection::connect_with(&options)).await?;
    let migrator = tolerant(sqlx::migrate!("../../migrations/postgres"));
    migrator.run_direct(None, &mut migrating, false).await.map_err(migration_failure)?;
    Ok((migrating, options))
}

/// Migrations only add, so a binary runs on a schema that a newer one has migrated.
fn tolerant(mut migrator: Migrator) -> Migrator {
    migrator.set_ignore_missing(true);
    migrator
}

fn migration_failure(error: MigrateError) -> OpenError {
    match error {
        MigrateError::Execute(cause) => Error::from(cause).into(),
        other => OpenError::Migrate(other),
    }
}
