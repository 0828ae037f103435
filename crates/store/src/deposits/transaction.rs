//! Changes to the dead drop. One lock covers them all, which makes every allowance exact and orders the deposits; whoever
//! takes it does a whole batch of work.

use std::collections::HashMap;

use jiff::Timestamp;
use sqlx::PgConnection;
use uuid::Uuid;

use super::{Account, DepositHead, DepositId, SELECT_HEADS, StoredDeposit, TOTALS, heads, select_accounts, states};
use crate::{
    Digest, Result, Store,
    checkout::Checkout,
    sql::{Pool, Tx, each, in_time, sql, statements},
};

const BEGIN_LOCKED: &str =
    "BEGIN; SELECT 1 FROM drop_accounts WHERE key = '00000000-0000-0000-0000-000000000000' FOR UPDATE";

/// It writes the totals first, and the rest only if they were as `$19` expects, or if that is null.
const WRITE_ON_POSTGRES: &str = "
    WITH totals AS (
        UPDATE drop_accounts SET state = coalesce($20, state)
        WHERE key = '00000000-0000-0000-0000-000000000000' AND ($19::bytea IS NULL OR state = $19)
        RETURNING 1
    ), accounts AS (
        INSERT INTO drop_accounts (key, state, forget_at, emptied_at)
        SELECT * FROM unnest($1::uuid[], $2::bytea[], $3::bigint[], $4::bigint[]) WHERE EXISTS (SELECT FROM totals)
        ON CONFLICT (key) DO UPDATE
            SET state = excluded.state, forget_at = excluded.forget_at, emptied_at = excluded.emptied_at
    ), added AS (
        INSERT INTO deposits (id, mailbox, position, corrects, outlived, size, share, once, is_read, accepted_at,
                              delivered_at, read_at, expires_at, sealed)
        SELECT * FROM unnest($5::bytea[], $6::uuid[], $7::bigint[], $8::bytea[], $9::bytea[], $10::bigint[],
                             $11::bigint[], $12::bigint[], $13::bigint[], $14::bigint[], $15::bigint[], $16::bigint[],
                             $17::bigint[], $18::bytea[])
        WHERE EXISTS (SELECT FROM totals)
    )
    SELECT FROM totals";

/// Holds the dead drop's lock, and rolls back when dropped.
pub struct DropTx(pub(super) Tx);

impl Store {
    pub async fn begin_drop(&self) -> Result<DropTx> {
        Ok(DropTx(self.writer.begin_with(BEGIN_LOCKED).await?))
    }

    /// [`DropTx::write`] and its commit in one step, if [`TOTALS`] still has the state `expected`. Otherwise it changes
    /// nothing, and returns false.
    pub async fn write_drop_unless_changed(
        &self,
        expected: &[u8],
        accounts: &[Account],
        deposits: &[StoredDeposit],
    ) -> Result<bool> {
        if let Pool::Postgres(pool) = &self.writer {
            return write_on_postgres(Checkout::take(pool).await?.connection()?, Some(expected), accounts, deposits)
                .await;
        }
        let mut tx = self.begin_drop().await?;
        if tx.accounts(vec![TOTALS]).await?.remove(&TOTALS).unwrap_or_default() != expected {
            return Ok(false);
        }
        tx.write(accounts, deposits).await?;
        tx.commit().await.map(|()| true)
    }
}

impl DropTx {
    pub async fn accounts(&mut self, keys: Vec<Digest>) -> Result<HashMap<Digest, Vec<u8>>> {
        Ok(states(self.0.fetch(select_accounts(keys)).await?))
    }

    /// Those of `ids` that are here, expired or not. They are locked in the order in which a collect marks them.
    pub async fn deposits(&mut self, ids: &[DepositId]) -> Result<Vec<DepositHead>> {
        let query = sql!(SELECT_HEADS).then(sql!("deposits WHERE id IN ? ORDER BY id {for_update}", ids));
        heads(self.0.fetch(query).await?)
    }

    pub async fn expired(&mut self, now: Timestamp, limit: usize) -> Result<Vec<DepositHead>> {
        let query = sql!(SELECT_HEADS).then(sql!("deposits WHERE expires_at <= ? LIMIT ? {skip_locked}", now, limit));
        heads(self.0.fetch(query).await?)
    }

    /// Keeps the time of an earlier mark.
    pub async fn mark_read(&mut self, ids: &[DepositId], now: Timestamp) -> Result<()> {
        let mark = "UPDATE deposits SET is_pending = 1, is_read = 1, read_at = ? WHERE id IN ? AND read_at IS NULL";
        self.0.execute(sql!(mark, now, ids)).await.map(drop)
    }

    /// Notes on the deposit that `correction` corrects, if that is in its mailbox, that it had this correction.
    pub async fn note_outlived(&mut self, correction: &DepositHead) -> Result<()> {
        let Some(original) = &correction.corrects else { return Ok(()) };
        let note = "UPDATE deposits SET is_pending = 1, outlived = ? WHERE id = ? AND (mailbox = ?) IS TRUE";
        self.0
            .execute(sql!(note, &correction.id[..], &original[..], Uuid::from_bytes(correction.mailbox)))
            .await
            .map(drop)
    }

    pub async fn erase(&mut self, ids: &[DepositId]) -> Result<()> {
        self.0.execute(sql!("DELETE FROM deposits WHERE id IN ?", ids)).await.map(drop)
    }

    /// Deletes the accounts that were emptied longest ago, and returns their keys.
    pub async fn take_oldest_emptied(&mut self, limit: u64) -> Result<Vec<Digest>> {
        let oldest =
            sql!("SELECT key FROM drop_accounts WHERE emptied_at IS NOT NULL ORDER BY emptied_at LIMIT ?", limit);
        let keys: Vec<Uuid> = self.0.column(oldest).await?;
        self.0.execute(sql!("DELETE FROM drop_accounts WHERE key IN ?", keys.clone())).await?;
        Ok(keys.into_iter().map(Uuid::into_bytes).collect())
    }

    /// Replaces `accounts`, which have distinct keys, and adds `deposits`.
    pub async fn write(&mut self, accounts: &[Account], deposits: &[StoredDeposit]) -> Result<()> {
        if let Tx::Postgres(checkout) = &mut self.0 {
            return write_on_postgres(checkout.connection()?, None, accounts, deposits).await.map(drop);
        }
        let head = "INSERT OR REPLACE INTO drop_accounts (key, state, forget_at, emptied_at) VALUES ";
        let replacements = statements(head, "(?, ?, ?, ?)", accounts, |account| {
            [account.key[..].into(), account.state[..].into(), account.forget_at.into(), account.emptied_at.into()]
        });
        let head = "INSERT INTO deposits (id, mailbox, position, corrects, outlived, size, share, once, is_read,
            accepted_at, delivered_at, read_at, expires_at, sealed) VALUES ";
        let tuple = "(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let inserts = statements(head, tuple, deposits, |StoredDeposit { head, sealed }| {
            [
                head.id[..].into(),
                head.mailbox[..].into(),
                head.position.into(),
                head.corrects.as_ref().map(DepositId::as_slice).into(),
                head.outlived.as_ref().map(DepositId::as_slice).into(),
                head.size.into(),
                head.share.map(i64::from).into(),
                i64::from(head.once).into(),
                i64::from(head.read_at.is_some()).into(),
                head.accepted_at.into(),
                head.delivered_at.into(),
                head.read_at.into(),
                head.expires_at.into(),
                sealed[..].into(),
            ]
        });
        for statement in replacements.into_iter().chain(inserts) {
            self.0.execute(statement).await?;
        }
        Ok(())
    }

    pub async fn commit(self) -> Result<()> {
        self.0.commit().await
    }
}

async fn write_on_postgres(
    db: &mut PgConnection,
    expected: Option<&[u8]>,
    accounts: &[Account],
    deposits: &[StoredDeposit],
) -> Result<bool> {
    let milliseconds = |time: Option<Timestamp>| time.map(|time| time.as_millisecond());
    let (totals, accounts): (Vec<_>, Vec<_>) = accounts.iter().partition(|account| account.key == TOTALS);
    let heads: Vec<_> = deposits.iter().map(|deposit| &deposit.head).collect();
    let query = sqlx::query(WRITE_ON_POSTGRES)
        .bind(each(&accounts, |account| Uuid::from_bytes(account.key)))
        .bind(each(&accounts, |account| &account.state[..]))
        .bind(each(&accounts, |account| milliseconds(account.forget_at)))
        .bind(each(&accounts, |account| milliseconds(account.emptied_at)))
        .bind(each(&heads, |head| &head.id[..]))
        .bind(each(&heads, |head| Uuid::from_bytes(head.mailbox)))
        .bind(each(&heads, |head| head.position))
        .bind(each(&heads, |head| head.corrects.as_ref().map(DepositId::as_slice)))
        .bind(each(&heads, |head| head.outlived.as_ref().map(DepositId::as_slice)))
        .bind(each(&heads, |head| head.size as i64))
        .bind(each(&heads, |head| head.share.map(i64::from)))
        .bind(each(&heads, |head| i64::from(head.once)))
        .bind(each(&heads, |head| i64::from(head.read_at.is_some())))
        .bind(each(&heads, |head| head.accepted_at.as_millisecond()))
        .bind(each(&heads, |head| milliseconds(head.delivered_at)))
        .bind(each(&heads, |head| milliseconds(head.read_at)))
        .bind(each(&heads, |head| head.expires_at.as_millisecond()))
        .bind(deposits.iter().map(|deposit| &deposit.sealed[..]).collect::<Vec<_>>())
        .bind(expected)
        .bind(totals.first().map(|totals| &totals.state[..]));
    Ok(in_time(query.execute(db)).await?.rows_affected() > 0)
}
