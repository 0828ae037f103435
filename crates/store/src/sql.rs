//! Runs one piece of SQL on either engine, with a deadline.
//!
//! Write `?` for each argument, `IN ?` for a list, `{now}` for the database's clock in milliseconds, and
//! `{for_update}` or `{skip_locked}` after a `SELECT` whose rows the transaction is about to change. Name the columns
//! of every `INSERT`, so that it still runs once a newer version has added one.

use std::{borrow::Cow, fmt::Write, time::Duration};

use futures_util::future::BoxFuture;
use jiff::Timestamp;
use sqlx::{
    Arguments, AssertSqlSafe, FromRow, PgPool, Sqlite, SqlitePool, Transaction,
    postgres::{PgArguments, PgRow},
    sqlite::{SqliteArguments, SqliteRow},
};
use switchyard_model::{DeliveryId, MessageId};
use uuid::Uuid;

use crate::{DepositId, Error, Result, checkout::Checkout};

/// Above Postgres's own statement timeout, so that it fires only when the server or the link is dead.
const DEADLINE: Duration = Duration::from_secs(15);
/// Each statement is a trip to SQLite's thread and back, during which the one writer idles.
const MAX_ROWS_PER_STATEMENT: usize = 512;

/// `sql!("… ? … ?", a, b)`.
macro_rules! sql {
    ($text:expr $(, $arg:expr)* $(,)?) => {
        $crate::sql::Sql::default().push($text, [$($crate::sql::Arg::from($arg)),*])
    };
}
pub(crate) use sql;

/// Text comes only from literals, so no value can become SQL.
#[derive(Debug, Default)]
pub(crate) struct Sql<'a> {
    text: String,
    args: Vec<Arg<'a>>,
}

#[derive(Debug)]
pub(crate) enum Arg<'a> {
    Int(Option<i64>),
    Text(Option<Cow<'a, str>>),
    Bytes(Option<&'a [u8]>),
    Uuid(Uuid),
    Ints(Vec<i64>),
    Uuids(Vec<Uuid>),
    Blobs(Vec<&'a [u8]>),
}

macro_rules! arguments_from {
    ($($value:ident: $type:ty => $arg:expr,)+) => {$(
        impl<'a> From<$type> for Arg<'a> {
            fn from($value: $type) -> Self {
                $arg
            }
        }
    )+};
}

arguments_from! {
    number: i64 => Arg::Int(Some(number)),
    number: Option<i64> => Arg::Int(number),
    count: u64 => Arg::from(i64::try_from(count).unwrap_or(i64::MAX)),
    count: usize => Arg::from(count as u64),
    time: Timestamp => Arg::from(time.as_millisecond()),
    span: Duration => Arg::from(i64::try_from(span.as_millis()).unwrap_or(i64::MAX)),
    text: &'a str => Arg::Text(Some(text.into())),
    text: String => Arg::Text(Some(text.into())),
    text: Option<&'a str> => Arg::Text(text.map(Cow::from)),
    bytes: &'a [u8] => Arg::Bytes(Some(bytes)),
    bytes: Option<&'a [u8]> => Arg::Bytes(bytes),
    time: Option<Timestamp> => Arg::Int(time.map(|time| time.as_millisecond())),
    id: Uuid => Arg::Uuid(id),
    ids: &'a [DepositId] => Arg::Blobs(ids.iter().map(DepositId::as_slice).collect()),
    id: MessageId => Arg::Uuid(id.0),
    ids: Vec<Uuid> => Arg::Uuids(ids),
    ids: Vec<i64> => Arg::Ints(ids),
    ids: &[DeliveryId] => Arg::Ints(ids.iter().map(|id| id.0).collect()),
}

impl<'a> Sql<'a> {
    #[must_use]
    pub(crate) fn push(mut self, text: &'static str, args: impl IntoIterator<Item = Arg<'a>>) -> Self {
        self.text.push_str(text);
        self.args.extend(args);
        self
    }

    #[must_use]
    pub(crate) fn then(mut self, more: Self) -> Self {
        self.text.push(' ');
        self.text.push_str(&more.text);
        self.args.extend(more.args);
        self
    }

    /// Replaces each `?`, and the `IN` before a list, with what `placeholder` writes.
    fn expand(&self, placeholder: impl Fn(&mut String, usize, &Arg<'_>)) -> String {
        let mut text = String::with_capacity(self.text.len() + 64);
        for (index, piece) in self.text.split('?').enumerate() {
            let arg = self.args.get(index);
            let is_list = matches!(arg, Some(Arg::Ints(_) | Arg::Uuids(_) | Arg::Blobs(_)));
            text.push_str(if is_list { piece.trim_end_matches("IN ") } else { piece });
            if let Some(arg) = arg {
                placeholder(&mut text, index + 1, arg);
            }
        }
        text
    }

    fn for_postgres(self) -> Result<(AssertSqlSafe<String>, PgArguments)> {
        let text = self.expand(|text, number, arg| {
            let _infallible = match arg {
                Arg::Ints(_) | Arg::Uuids(_) | Arg::Blobs(_) => write!(text, "= ANY(${number})"),
                _ => write!(text, "${number}"),
            };
        });
        let text = text
            .replace("{now}", "(extract(epoch FROM clock_timestamp()) * 1000)::bigint")
            .replace("{for_update}", "FOR UPDATE")
            .replace("{skip_locked}", "FOR UPDATE SKIP LOCKED");
        let mut bound = PgArguments::default();
        for arg in self.args {
            match arg {
                Arg::Int(number) => bound.add(number),
                // Postgres refuses a NUL. No stored name has a control character, so with another it matches nothing.
                Arg::Text(Some(text)) if text.contains('\0') => bound.add(text.replace('\0', "\u{1a}")),
                Arg::Text(text) => bound.add(text.as_deref()),
                Arg::Bytes(bytes) => bound.add(bytes),
                Arg::Uuid(id) => bound.add(id),
                Arg::Ints(numbers) => bound.add(numbers),
                Arg::Uuids(ids) => bound.add(ids),
                Arg::Blobs(blobs) => bound.add(blobs),
            }
            .map_err(sqlx::Error::Encode)?;
        }
        Ok((AssertSqlSafe(text), bound))
    }

    pub(crate) fn for_sqlite(self) -> Result<(AssertSqlSafe<String>, SqliteArguments)> {
        let text = self.expand(|text, _, arg| {
            text.push_str(match arg {
                Arg::Ints(_) => "IN (SELECT value FROM json_each(?))",
                Arg::Uuids(_) | Arg::Blobs(_) => "IN (SELECT unhex(value, '-') FROM json_each(?))",
                _ => "?",
            });
        });
        let text = text
            .replace("{now}", "CAST(unixepoch('subsec') * 1000 AS INTEGER)")
            .replace("{for_update}", "")
            .replace("{skip_locked}", "");
        let mut bound = SqliteArguments::default();
        for arg in self.args {
            match arg {
                Arg::Int(number) => bound.add(number),
                Arg::Text(text) => bound.add(text.as_deref()),
                Arg::Bytes(bytes) => bound.add(bytes),
                Arg::Uuid(id) => bound.add(id),
                Arg::Ints(numbers) => bound.add(serde_json::json!(numbers).to_string()),
                Arg::Uuids(ids) => bound.add(serde_json::json!(ids).to_string()),
                Arg::Blobs(blobs) => bound.add(serde_json::json!(each(&blobs, hex::encode)).to_string()),
            }
            .map_err(sqlx::Error::Encode)?;
        }
        Ok((AssertSqlSafe(text), bound))
    }
}

/// Multi-row inserts whose sizes are powers of two, so that a few prepared statements serve every batch.
pub(crate) fn statements<'a, 'r, R, const N: usize>(
    head: &'static str,
    tuple: &'static str,
    mut rows: &'r [R],
    columns: impl Fn(&'r R) -> [Arg<'a>; N],
) -> Vec<Sql<'a>> {
    let mut statements = Vec::new();
    while let Some(power) = rows.len().min(MAX_ROWS_PER_STATEMENT).checked_ilog2() {
        let (chunk, rest) = rows.split_at(1 << power);
        let separators = std::iter::once(head).chain(std::iter::repeat(","));
        let add_row = |sql: Sql<'a>, (row, separator)| sql.push(separator, []).push(tuple, columns(row));
        statements.push(chunk.iter().zip(separators).fold(Sql::default(), add_row));
        rows = rest;
    }
    statements
}

/// One column of `rows`, as an array for Postgres's `unnest`.
pub(crate) fn each<R: Copy, T>(rows: &[R], column: impl Fn(R) -> T) -> Vec<T> {
    rows.iter().copied().map(column).collect()
}

pub(crate) trait Row: for<'r> FromRow<'r, PgRow> + for<'r> FromRow<'r, SqliteRow> + Send + Unpin {}
impl<T: for<'r> FromRow<'r, PgRow> + for<'r> FromRow<'r, SqliteRow> + Send + Unpin> Row for T {}

pub(crate) async fn in_time<T>(call: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    Ok(tokio::time::timeout(DEADLINE, call).await.map_err(|_| Error::TooSlow)??)
}

pub(crate) fn timestamp(milliseconds: i64) -> Result<Timestamp> {
    Timestamp::from_millisecond(milliseconds).map_err(|_| Error::damaged("time"))
}

#[derive(Debug, Clone)]
pub(crate) enum Pool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

/// Rolls back when dropped.
pub(crate) enum Tx {
    Sqlite(Transaction<'static, Sqlite>),
    Postgres(Checkout),
}

/// Gives a [`Pool`] and a [`Tx`] the same two methods.
macro_rules! runs_sql {
    ($type:ident, $receiver:ty, |$inner:ident| $sqlite:expr, $postgres:expr) => {
        impl $type {
            /// Returns the number of rows that changed.
            pub(crate) async fn execute(self: $receiver, sql: Sql<'_>) -> Result<u64> {
                Ok(match self {
                    Self::Sqlite($inner) => {
                        let (text, args) = sql.for_sqlite()?;
                        in_time(sqlx::query_with(text, args).execute($sqlite)).await?.rows_affected()
                    }
                    Self::Postgres($inner) => {
                        let (text, args) = sql.for_postgres()?;
                        in_time(sqlx::query_with(text, args).execute($postgres.connection()?)).await?.rows_affected()
                    }
                })
            }

            pub(crate) async fn fetch<R: Row>(self: $receiver, sql: Sql<'_>) -> Result<Vec<R>> {
                match self {
                    Self::Sqlite($inner) => {
                        let (text, args) = sql.for_sqlite()?;
                        in_time(sqlx::query_as_with(text, args).fetch_all($sqlite)).await
                    }
                    Self::Postgres($inner) => {
                        let (text, args) = sql.for_postgres()?;
                        in_time(sqlx::query_as_with(text, args).fetch_all($postgres.connection()?)).await
                    }
                }
            }

            /// The only column of each row.
            pub(crate) async fn column<T>(self: $receiver, sql: Sql<'_>) -> Result<Vec<T>>
            where
                (T,): Row,
            {
                Ok(self.fetch::<(T,)>(sql).await?.into_iter().map(|(value,)| value).collect())
            }
        }
    };
}
runs_sql!(Pool, &Self, |pool| pool, Checkout::take(pool).await?);
runs_sql!(Tx, &mut Self, |tx| &mut **tx, tx);

impl Pool {
    pub(crate) fn begin(&self) -> BoxFuture<'_, Result<Tx>> {
        self.begin_with("BEGIN")
    }

    /// `on_postgres` starts with `BEGIN`, and may go on to take a lock. SQLite's only writer needs none.
    /// Boxed, like [`Checkout::take`].
    pub(crate) fn begin_with(&self, on_postgres: &'static str) -> BoxFuture<'_, Result<Tx>> {
        Box::pin(async move {
            Ok(match self {
                Self::Sqlite(pool) => Tx::Sqlite(in_time(pool.begin_with("BEGIN IMMEDIATE")).await?),
                Self::Postgres(pool) => Tx::Postgres(Checkout::take(pool).await?.begin(on_postgres).await?),
            })
        })
    }

    pub(crate) async fn close(&self) {
        match self {
            Self::Sqlite(pool) => pool.close().await,
            Self::Postgres(pool) => pool.close().await,
        }
    }
}

impl Tx {
    pub(crate) async fn commit(self) -> Result<()> {
        match self {
            Self::Sqlite(tx) => in_time(tx.commit()).await,
            Self::Postgres(tx) => tx.commit().await,
        }
    }
}
