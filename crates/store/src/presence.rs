//! Which routers have a session with Postgres. The kernel ends that of a killed process at once, long before its leases.

use sqlx::PgConnection;

use crate::{
    Result, Store,
    sql::{Pool, in_time},
};

/// A session holds an advisory lock on its router's id. The first number keeps ours apart from other programs' locks.
macro_rules! is_present {
    ($router:literal) => {
        concat!(
            "hashtext(",
            $router,
            ")::oid IN (SELECT objid FROM pg_locks WHERE locktype = 'advisory' AND classid = 1398229316)"
        )
    };
}
/// Shared, since the server may not yet have noticed that this router's last session is dead.
const APPEAR: &str = "SELECT pg_advisory_lock_shared(1398229316, hashtext($1))";

/// A session that shows its router to the others for as long as it lasts. After an error it is of no more use.
pub struct Presence(PgConnection);

impl Store {
    /// `None` on a lone node.
    pub async fn appear(&self, router: &str) -> Result<Option<Presence>> {
        let Pool::Postgres(pool) = &self.writer else { return Ok(None) };
        let mut session = Box::pin(in_time(pool.acquire())).await?.detach();
        in_time(sqlx::query(APPEAR).bind(router).execute(&mut session)).await?;
        Ok(Some(Presence(session)))
    }
}

impl Presence {
    /// Each router that has announced itself, and whether it is present.
    pub async fn roll(&mut self) -> Result<Vec<(String, bool)>> {
        in_time(sqlx::query_as(concat!("SELECT id, ", is_present!("id"), " FROM routers")).fetch_all(&mut self.0)).await
    }

    /// Frees the lanes of a router, unless it is present again. Returns how many.
    pub async fn free_lanes_of(&mut self, router: &str) -> Result<u64> {
        let free = concat!(
            "UPDATE leases SET expires_at = 0, fence = fence + 1 WHERE router = $1 AND expires_at > 0 AND NOT ",
            is_present!("$1")
        );
        Ok(in_time(sqlx::query(free).bind(router).execute(&mut self.0)).await?.rows_affected())
    }
}
