//! A Postgres connection that is back in its pool, or closed, soon after its user is done.
//!
//! sqlx pings a connection on its way back and waits for ever for the answer. After a failover, or a firewall that
//! forgets its flows, each connection that was in use would keep its place in the pool until none was left.

use std::time::Duration;

use futures_util::future::BoxFuture;
use sqlx::{Executor, PgConnection, PgPool, Postgres, pool::PoolConnection};
use tokio::{runtime::Handle, time::timeout};

use crate::{Result, sql::in_time};

const RETURN_DEADLINE: Duration = Duration::from_secs(2);

pub(crate) struct Checkout {
    /// Taken only by `drop`.
    connection: Option<PoolConnection<Postgres>>,
    in_transaction: bool,
}

impl Checkout {
    /// Boxed, since the state of a TLS handshake would otherwise be part of every future that uses the store.
    pub(crate) fn take(pool: &PgPool) -> BoxFuture<'_, Result<Self>> {
        Box::pin(async { Ok(Self { connection: Some(in_time(pool.acquire()).await?), in_transaction: false }) })
    }

    pub(crate) fn connection(&mut self) -> Result<&mut PgConnection> {
        Ok(self.connection.as_deref_mut().ok_or(sqlx::Error::PoolClosed)?)
    }

    /// `statement` starts with `BEGIN`.
    pub(crate) async fn begin(mut self, statement: &'static str) -> Result<Self> {
        // Set first, since the server may act on a statement that we stop waiting for.
        self.in_transaction = true;
        in_time(self.connection()?.execute(statement)).await?;
        Ok(self)
    }

    pub(crate) async fn commit(mut self) -> Result<()> {
        in_time(self.connection()?.execute("COMMIT")).await?;
        self.in_transaction = false;
        Ok(())
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        let (Some(mut connection), Ok(runtime)) = (self.connection.take(), Handle::try_current()) else { return };
        connection.close_on_drop();
        let in_transaction = self.in_transaction;
        runtime.spawn(async move {
            let give_back = async {
                if !in_transaction || connection.execute("ROLLBACK").await.is_ok() {
                    connection.return_to_pool().await;
                }
            };
            let _closed_instead = timeout(RETURN_DEADLINE, give_back).await;
        });
    }
}
