//! Empty databases on the private Postgres server.

use anyhow::{Context, Result, ensure};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use url::Url;

/// Runs `work` with the URL of a new database, and drops that afterwards, so that neither its vacuum nor its dirty
/// pages weigh on the next measurement.
pub(crate) async fn with_database<T>(server: &Url, work: impl AsyncFnOnce(&Url) -> Result<T>) -> Result<T> {
    let mut admin = connect(server).await?;
    require_durability(&mut admin).await?;
    let name = format!("bench_{:016x}", rand::random::<u64>());
    sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}")))
        .execute(&mut admin)
        .await
        .context("cannot create a database")?;
    let mut url = server.clone();
    url.set_path(&name);

    let outcome = work(&url).await;

    let dropped = sqlx::raw_sql(AssertSqlSafe(format!("DROP DATABASE {name} WITH (FORCE)"))).execute(&mut admin).await;
    let value = outcome?;
    dropped.context("cannot drop the database")?;
    admin.close().await?;
    Ok(value)
}

pub(crate) async fn connect(url: &Url) -> Result<PgConnection> {
    PgConnection::connect(url.as_str()).await.context("cannot connect to Postgres")
}

async fn require_durability(connection: &mut PgConnection) -> Result<()> {
    for setting in ["fsync", "synchronous_commit", "full_page_writes"] {
        let value: String =
            sqlx::query_scalar("SELECT current_setting($1)").bind(setting).fetch_one(&mut *connection).await?;
        ensure!(value == "on", "Postgres has {setting} = {value}, and the benchmark needs it on");
    }
    Ok(())
}
