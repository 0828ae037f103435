//! Whole copies of a lone node's store: into a file while it runs, and into a Postgres database.

use std::path::Path;

use futures_util::TryStreamExt;
use sqlx::{
    Arguments, AssertSqlSafe, ConnectOptions, Connection, PgConnection, Row, SqliteConnection,
    postgres::PgArguments,
    sqlite::{SqliteConnectOptions, SqliteRow},
};
use switchyard_model::layout::DATABASE_FILE;
use uuid::Uuid;

use crate::{Error, OpenError, Result, Store, open::connect_and_migrate, sql::sql};

/// Counts and indexes follow from the rows, and a lone node lists no routers.
const NOT_COPIED: [&str; 5] = ["_sqlx_migrations", "counts", "dedup_index", "dedup_filing", "routers"];
/// SQLite may still have a key's expired holders. With `max`, it takes the other columns from the same row.
const LATEST_HOLDERS: &str =
    "(SELECT key, message_id, fingerprint, max(expires_at) AS expires_at FROM dedup GROUP BY key)";
const BATCH_ROWS: usize = 2000;
const BATCH_BYTES: usize = 16 << 20;
/// More deliveries than a node makes between a backup and its loss.
const ID_GAP: i64 = 1 << 32;

async fn read_only(dir: &Path) -> Result<SqliteConnection> {
    let options = SqliteConnectOptions::new().filename(dir.join(DATABASE_FILE)).read_only(true);
    Ok(options.disable_statement_logging().connect().await?)
}

/// Writes the store in `dir`, as it is at one moment, to the file `to`. A node may be using it.
pub async fn snapshot(dir: &Path, to: &Path) -> Result<()> {
    let mut source = read_only(dir).await?;
    sqlx::query("VACUUM INTO ?").bind(to.to_string_lossy().as_ref()).execute(&mut source).await?;
    Ok(source.close().await?)
}

impl Store {
    /// For a store from a backup. Adapters know a repeat by its delivery id, so the ids that the lost node went on to
    /// use must not come again, nor those of an earlier restore.
    pub async fn skip_delivery_ids(&self) -> Result<()> {
        let mut tx = self.writer.begin().await?;
        tx.execute(sql!(
            "INSERT INTO sqlite_sequence (name, seq) SELECT 'deliveries', 0
             WHERE NOT EXISTS (SELECT 1 FROM sqlite_sequence WHERE name = 'deliveries')"
        ))
        .await?;
        tx.execute(sql!("UPDATE sqlite_sequence SET seq = max(seq + ?, {now}) WHERE name = 'deliveries'", ID_GAP))
            .await?;
        tx.commit().await
    }
}

/// One column of a batch, as Postgres takes it.
enum Column {
    Numbers(Vec<Option<i64>>),
    Texts(Vec<Option<String>>),
    Blobs(Vec<Option<Vec<u8>>>),
    Uuids(Vec<Option<Uuid>>),
}

impl Column {
    fn of_type(name: &str) -> Result<Self> {
        Ok(match name {
            "bigint" => Self::Numbers(Vec::new()),
            "text" => Self::Texts(Vec::new()),
            "bytea" => Self::Blobs(Vec::new()),
            "uuid" => Self::Uuids(Vec::new()),
            _ => return Err(Error::Fault(format!("a column of the type {name} cannot be copied"))),
        })
    }

    /// Returns about how many bytes it has taken.
    fn take(&mut self, row: &SqliteRow, index: usize) -> sqlx::Result<usize> {
        match self {
            Self::Numbers(values) => values.push(row.try_get(index)?),
            Self::Texts(values) => values.push(row.try_get(index)?),
            Self::Uuids(values) => values.push(row.try_get(index)?),
            Self::Blobs(values) => {
                let blob: Option<Vec<u8>> = row.try_get(index)?;
                let bytes = blob.as_ref().map_or(0, Vec::len);
                values.push(blob);
                return Ok(bytes);
            }
        }
        Ok(16)
    }

    fn drain_into(&mut self, arguments: &mut PgArguments) -> sqlx::Result<()> {
        match self {
            Self::Numbers(values) => arguments.add(std::mem::take(values)),
            Self::Texts(values) => arguments.add(std::mem::take(values)),
            Self::Blobs(values) => arguments.add(std::mem::take(values)),
            Self::Uuids(values) => arguments.add(std::mem::take(values)),
        }
        .map_err(sqlx::Error::Encode)
    }
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

async fn copy_table(
    table: &str,
    source: &mut SqliteConnection,
    target: &mut PgConnection,
    progress: &mut impl FnMut(&str, u64),
) -> Result<()> {
    let mut names: Vec<String> =
        sqlx::query_scalar("SELECT name FROM pragma_table_info(?)").bind(table).fetch_all(&mut *source).await?;
    let from = if table == "dedup" { LATEST_HOLDERS.to_owned() } else { quoted(table) };
    names.retain(|name| (table, name.as_str()) != ("dedup", "id"));
    let mut columns = Vec::new();
    for name in &names {
        let query = "SELECT data_type FROM information_schema.columns
                     WHERE table_schema = current_schema() AND table_name = $1 AND column_name = $2";
        let found: Option<String> =
            sqlx::query_scalar(query).bind(table).bind(name).fetch_optional(&mut *target).await?;
        let unknown =
            || Error::Fault(format!("this version has no place for {table}.{name}; use the one that made the backup"));
        columns.push(Column::of_type(&found.ok_or_else(unknown)?)?);
    }
    let (name, list) = (quoted(table), names.iter().map(|name| quoted(name)).collect::<Vec<_>>().join(", "));
    let arrays = (1..=columns.len()).map(|number| format!("${number}")).collect::<Vec<_>>().join(", ");
    // Migrations leave a first row in some tables. The dead drop's totals are made by them only on Postgres.
    if table != "drop_accounts"
        || sqlx::query("SELECT 1 FROM drop_accounts WHERE key = zeroblob(16)")
            .fetch_optional(&mut *source)
            .await?
            .is_some()
    {
        sqlx::query(AssertSqlSafe(format!("DELETE FROM {name}"))).execute(&mut *target).await?;
    }
    let insert = format!("INSERT INTO {name} ({list}) SELECT * FROM unnest({arrays})");

    let mut rows = sqlx::query(AssertSqlSafe(format!("SELECT {list} FROM {from}"))).fetch(source);
    let mut copied = 0;
    loop {
        let (mut count, mut bytes) = (0, 0);
        while count < BATCH_ROWS
            && bytes < BATCH_BYTES
            && let Some(row) = rows.try_next().await?
        {
            for (index, column) in columns.iter_mut().enumerate() {
                bytes += column.take(&row, index)?;
            }
            count += 1;
        }
        if count == 0 {
            return Ok(());
        }
        let mut arguments = PgArguments::default();
        columns.iter_mut().try_for_each(|column| column.drain_into(&mut arguments))?;
        sqlx::query_with(AssertSqlSafe(insert.clone()), arguments).execute(&mut *target).await?;
        copied += count as u64;
        progress(table, copied);
    }
}

/// Copies the store in `dir`, which this version has opened and nothing is using, into a database that no router has
/// used. It commits all or nothing. `progress` is given a table and its rows so far.
pub async fn copy_to_postgres(
    dir: &Path,
    url: &str,
    mut progress: impl FnMut(&str, u64),
) -> std::result::Result<(), OpenError> {
    let (mut source, (mut target, _)) = (read_only(dir).await?, connect_and_migrate(url).await?);
    let copy = async {
        let mut tx = target.begin().await?;
        // A router that starts meanwhile waits here, and then finds the store set up.
        sqlx::query("LOCK TABLE meta").execute(&mut *tx).await?;
        if sqlx::query("SELECT 1 FROM meta WHERE name <> 'housekeeping'").fetch_optional(&mut *tx).await?.is_some() {
            return Ok::<_, Error>(false);
        }
        let tables = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY name";
        let tables: Vec<String> = sqlx::query_scalar(tables).fetch_all(&mut source).await?;
        for table in tables.iter().filter(|table| !NOT_COPIED.contains(&table.as_str())) {
            copy_table(table, &mut source, &mut tx, &mut progress).await?;
        }
        let last_id = sqlx::query_scalar::<_, i64>("SELECT seq FROM sqlite_sequence WHERE name = 'deliveries'");
        let last_id = last_id.fetch_optional(&mut source).await?.unwrap_or(1);
        sqlx::query("SELECT setval(pg_get_serial_sequence('deliveries', 'id'), $1)")
            .bind(last_id)
            .execute(&mut *tx)
            .await?;
        tx.commit().await?;
        Ok(true)
    };
    if copy.await? { Ok(()) } else { Err(OpenError::NotEmpty) }
}
