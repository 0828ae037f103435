//! The links in a RelayFabric database. Its tables are not specified, so they are recognised by their columns' names.

use std::path::Path;

use anyhow::{Context, Result, bail};
use sqlx::{AssertSqlSafe, ConnectOptions, SqliteConnection, sqlite::SqliteConnectOptions};
use switchyard_api::LinkRequest;

const SIDES: [[&str; 2]; 3] = [["a", "b"], ["requester", "target"], ["left", "right"]];
const NETWORK_WORDS: [&str; 3] = ["plugin", "protocol", "adapter"];

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn has_word(column: &str, word: &str) -> bool {
    column.split('_').any(|part| part.eq_ignore_ascii_case(word))
}

/// SQL for one side as `ADAPTER:ID`: from one column, or from one for its network and one for its id.
fn side(columns: &[String], word: &str) -> Option<String> {
    let own = columns.iter().filter(|column| has_word(column, word));
    let (networks, ids): (Vec<_>, Vec<_>) =
        own.partition(|column| NETWORK_WORDS.iter().any(|word| has_word(column, word)));
    match (networks.as_slice(), ids.as_slice()) {
        ([], [whole]) => Some(quoted(whole)),
        ([network], [id]) => Some(format!("{} || ':' || {}", quoted(network), quoted(id))),
        _ => None,
    }
}

/// Only a table with a time of verification counts, since one of pending challenges has the same other columns.
fn query_for(table: &str, columns: &[String]) -> Option<String> {
    let (name, verified) =
        (columns.iter().find(|it| *it == "display_name")?, columns.iter().find(|it| *it == "verified_at")?);
    let (a, b) = SIDES.iter().find_map(|[a, b]| side(columns, a).zip(side(columns, b)))?;
    Some(format!("SELECT {a}, {b}, {name} FROM {} WHERE {verified} IS NOT NULL ORDER BY {verified}", quoted(table)))
}

async fn recognise(database: &mut SqliteConnection) -> Result<String> {
    let tables: Vec<String> =
        sqlx::query_scalar("SELECT name FROM sqlite_schema WHERE type = 'table'").fetch_all(&mut *database).await?;
    let mut queries = Vec::new();
    for table in &tables {
        let columns: Vec<String> =
            sqlx::query_scalar("SELECT name FROM pragma_table_info(?)").bind(table).fetch_all(&mut *database).await?;
        queries.extend(query_for(table, &columns));
    }
    let Ok([query]) = <[_; 1]>::try_from(queries) else {
        bail!("no one table of {} is recognised as that of links; give --links-query", tables.join(", "));
    };
    Ok(query)
}

/// A site that has no database has no links.
pub(super) async fn read(path: &Path, query: Option<String>) -> Result<Vec<LinkRequest>> {
    if query.is_none() && !path.try_exists()? {
        return Ok(Vec::new());
    }
    let read = async {
        let mut database = SqliteConnectOptions::new().filename(path).read_only(true).connect().await?;
        let query = match query {
            Some(query) => query,
            None => recognise(&mut database).await?,
        };
        let rows: Vec<(String, String, String)> = sqlx::query_as(AssertSqlSafe(query)).fetch_all(&mut database).await?;
        anyhow::Ok(
            rows.into_iter()
                .map(|(requester, target, display_name)| LinkRequest { requester, target, display_name })
                .collect(),
        )
    };
    read.await.with_context(|| format!("cannot read the links in {}", path.display()))
}
