//! The rows of the audit log. The caller makes and checks their hashes.

use jiff::Timestamp;

use crate::{
    Error, Result, Store,
    sql::{Sql, Tx, sql, statements},
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AuditRow {
    pub seq: i64,
    /// Unix milliseconds, unchecked, so that an altered row can still be read.
    pub at: i64,
    pub repeats: i64,
    pub actor: String,
    pub action: String,
    pub subject: String,
    pub detail: String,
    pub hash: Vec<u8>,
}

impl AuditRow {
    pub fn time(&self) -> Timestamp {
        Timestamp::from_millisecond(self.at).unwrap_or(Timestamp::UNIX_EPOCH)
    }
}

/// The log holds the rows after `dropped`, up to `last`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct AuditEnds {
    pub dropped: i64,
    pub dropped_hash: Vec<u8>,
    pub last: i64,
    pub last_hash: Vec<u8>,
    pub proof: Vec<u8>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct AuditFilter<'a> {
    pub action: Option<&'a str>,
    pub actor: Option<&'a str>,
    pub subject: Option<&'a str>,
    pub before: Option<u64>,
}

/// The right to add to the log, which one router has at a time.
pub struct AuditTx {
    tx: Tx,
    pub ends: AuditEnds,
}

const ENDS: &str = "SELECT dropped, dropped_hash, last, last_hash, proof FROM audit_ends";

type EndsRow = (i64, Vec<u8>, i64, Vec<u8>, Vec<u8>);

fn ends(mut rows: Vec<EndsRow>) -> Option<AuditEnds> {
    let (dropped, dropped_hash, last, last_hash, proof) = rows.pop()?;
    Some(AuditEnds { dropped, dropped_hash, last, last_hash, proof })
}

impl AuditTx {
    /// The highest number that any row has, whatever the ends say.
    pub async fn highest(&mut self) -> Result<i64> {
        Ok(self.tx.column(sql!("SELECT seq FROM audit ORDER BY seq DESC LIMIT 1")).await?.pop().unwrap_or(0))
    }

    pub async fn hash_at(&mut self, seq: i64) -> Result<Option<Vec<u8>>> {
        Ok(self.tx.column(sql!("SELECT hash FROM audit WHERE seq = ?", seq)).await?.pop())
    }

    /// Adds `rows`, and deletes those that `ends` has dropped since the transaction began.
    pub async fn commit(mut self, rows: &[AuditRow], ends: &AuditEnds) -> Result<()> {
        let head = "INSERT INTO audit (seq, at, repeats, actor, action, subject, detail, hash) VALUES ";
        let inserts = statements(head, "(?, ?, ?, ?, ?, ?, ?, ?)", rows, |it| {
            let [actor, action, subject, detail] =
                [&it.actor, &it.action, &it.subject, &it.detail].map(|it| it.as_str().into());
            [it.seq.into(), it.at.into(), it.repeats.into(), actor, action, subject, detail, it.hash.as_slice().into()]
        });
        for insert in inserts {
            self.tx.execute(insert).await?;
        }
        if ends.dropped > self.ends.dropped {
            self.tx.execute(sql!("DELETE FROM audit WHERE seq <= ?", ends.dropped)).await?;
        }
        let update = "UPDATE audit_ends SET dropped = ?, dropped_hash = ?, last = ?, last_hash = ?, proof = ?";
        let AuditEnds { dropped, dropped_hash, last, last_hash, proof } = ends;
        self.tx.execute(sql!(update, *dropped, &dropped_hash[..], *last, &last_hash[..], &proof[..])).await?;
        self.tx.commit().await
    }
}

impl Store {
    pub async fn begin_audit(&self) -> Result<AuditTx> {
        let mut tx = self.writer.begin().await?;
        let found = ends(tx.fetch(sql!(ENDS).then(sql!("{for_update}"))).await?);
        Ok(AuditTx { ends: found.ok_or_else(|| Error::damaged("end of the audit log"))?, tx })
    }

    /// `None` if somebody has deleted them.
    pub async fn audit_ends(&self) -> Result<Option<AuditEnds>> {
        Ok(ends(self.reader.fetch(sql!(ENDS)).await?))
    }

    /// Oldest first.
    pub async fn audit_after(&self, seq: i64, limit: usize) -> Result<Vec<AuditRow>> {
        self.select_audit(sql!("WHERE seq > ? ORDER BY seq LIMIT ?", seq, limit)).await
    }

    /// Newest first.
    pub async fn audit(&self, filter: AuditFilter<'_>, limit: usize) -> Result<Vec<AuditRow>> {
        let conditions =
            [("AND action = ?", filter.action), ("AND actor = ?", filter.actor), ("AND subject = ?", filter.subject)];
        let conditions = conditions.into_iter().filter_map(|(condition, value)| Some(sql!(condition, value?)));
        let clause = conditions.fold(sql!("WHERE seq < ?", filter.before.unwrap_or(u64::MAX)), Sql::then);
        self.select_audit(clause.then(sql!("ORDER BY seq DESC LIMIT ?", limit))).await
    }

    async fn select_audit(&self, clause: Sql<'_>) -> Result<Vec<AuditRow>> {
        let query = sql!("SELECT seq, at, repeats, actor, action, subject, detail, hash FROM audit").then(clause);
        let row = |(seq, at, repeats, actor, action, subject, detail, hash)| AuditRow {
            seq,
            at,
            repeats,
            actor,
            action,
            subject,
            detail,
            hash,
        };
        Ok(self.reader.fetch(query).await?.into_iter().map(row).collect())
    }
}
