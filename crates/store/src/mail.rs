//! The rows of personal mail. Its tables have one shape, and the caller gives that its meaning.

use jiff::Timestamp;
use uuid::Uuid;

use crate::{
    Digest, Error, Result, Store,
    sql::{Pool, Row, Sql, Tx, sql, statements, timestamp},
};

/// A migration that changes these tables must give this their new definition.
const INDEX_TABLES: [&str; 2] = [
    include_str!("../../../migrations/sqlite/0010_mail_index.sql"),
    include_str!("../../../migrations/postgres/0010_mail_index.sql"),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum MailTable {
    Records,
    Envelopes,
    Index,
    Facts,
    Vault,
}

impl MailTable {
    pub const ALL: [Self; 5] = [Self::Records, Self::Envelopes, Self::Index, Self::Facts, Self::Vault];

    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::Records => "mail_records",
            Self::Envelopes => "mail_envelopes",
            Self::Index => "mail_index",
            Self::Facts => "mail_facts",
            Self::Vault => "mail_vault",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MailRow {
    pub key: Digest,
    pub kind: String,
    pub owner: Digest,
    pub tag: Digest,
    /// Bits to select by.
    pub marks: i64,
    /// Its order in a list.
    pub place: i64,
    pub due: Option<Timestamp>,
    pub sealed: Vec<u8>,
}

/// All that are given must match. Rows come in the order of their places.
#[derive(Debug, Clone, Default)]
pub struct MailFilter<'a> {
    pub kind: &'a str,
    pub owner: Option<Digest>,
    pub tag: Option<Digest>,
    /// All of these bits.
    pub marks: i64,
    /// All of these, in the index.
    pub words: Vec<Digest>,
    pub after: Option<i64>,
    pub before: Option<i64>,
    pub due_by: Option<Timestamp>,
    pub newest_first: bool,
}

impl MailFilter<'_> {
    fn of(&self, table: MailTable) -> Sql<'_> {
        let id = Uuid::from_bytes;
        let conditions = [
            self.owner.map(|owner| sql!("AND owner = ?", id(owner))),
            self.tag.map(|tag| sql!("AND tag = ?", id(tag))),
            (self.marks != 0).then(|| sql!("AND (marks & ?) = ?", self.marks, self.marks)),
            self.after.map(|place| sql!("AND place > ?", place)),
            self.before.map(|place| sql!("AND place < ?", place)),
            self.due_by.map(|time| sql!("AND due <= ?", time)),
        ];
        let words =
            self.words.iter().map(|word| sql!("AND key IN (SELECT message FROM mail_words WHERE word = ?)", id(*word)));
        let start = sql!("FROM").then(sql!(table.name())).then(sql!("WHERE kind = ?", self.kind));
        conditions.into_iter().flatten().chain(words).fold(start, Sql::then)
    }
}

enum Through {
    Reader(Pool),
    /// With the last place that was given out, and that at its start.
    Writer(Box<Tx>, i64, i64),
}

/// A way to read mail or, from [`Store::change_mail`], the right to change it, which one router has at a time.
pub struct MailTx(Through);

const SELECT: &str = "SELECT key, kind, owner, tag, marks, place, due, sealed";

impl MailTx {
    async fn fetch<R: Row>(&mut self, query: Sql<'_>) -> Result<Vec<R>> {
        match &mut self.0 {
            Through::Reader(pool) => pool.fetch(query).await,
            Through::Writer(tx, ..) => tx.fetch(query).await,
        }
    }

    async fn execute(&mut self, statement: Sql<'_>) -> Result<u64> {
        match &mut self.0 {
            Through::Reader(_) => Err(Error::Fault("mail was changed outside a transaction".to_owned())),
            Through::Writer(tx, ..) => tx.execute(statement).await,
        }
    }

    async fn rows(&mut self, query: Sql<'_>) -> Result<Vec<MailRow>> {
        let row = |(key, kind, owner, tag, marks, place, due, sealed): (Uuid, _, Uuid, Uuid, _, _, Option<i64>, _)| {
            let [key, owner, tag] = [key, owner, tag].map(Uuid::into_bytes);
            Ok(MailRow { key, kind, owner, tag, marks, place, due: due.map(timestamp).transpose()?, sealed })
        };
        self.fetch(sql!(SELECT).then(query)).await?.into_iter().map(row).collect()
    }

    pub async fn get(&mut self, table: MailTable, key: Digest) -> Result<Option<MailRow>> {
        Ok(self
            .rows(sql!("FROM").then(sql!(table.name())).then(sql!("WHERE key = ?", Uuid::from_bytes(key))))
            .await?
            .pop())
    }

    pub async fn list(&mut self, table: MailTable, filter: &MailFilter<'_>, limit: usize) -> Result<Vec<MailRow>> {
        let order = if filter.newest_first { "ORDER BY place DESC LIMIT ?" } else { "ORDER BY place LIMIT ?" };
        self.rows(filter.of(table).then(sql!(order, limit))).await
    }

    pub async fn count(&mut self, table: MailTable, filter: &MailFilter<'_>) -> Result<u64> {
        let counted: Vec<(i64,)> = self.fetch(sql!("SELECT count(*)").then(filter.of(table))).await?;
        Ok(counted.first().map_or(0, |(count,)| *count as u64))
    }

    /// The highest that any committed row has, or more.
    pub async fn last_place(&mut self) -> Result<i64> {
        let found: Vec<(i64,)> = self.fetch(sql!("SELECT place FROM mail_clock")).await?;
        found.first().map(|(place,)| *place).ok_or_else(|| Error::damaged("clock of mail"))
    }

    pub fn next_place(&mut self) -> i64 {
        let Through::Writer(_, last, _) = &mut self.0 else { return 0 };
        *last += 1;
        *last
    }

    pub async fn put(&mut self, table: MailTable, row: &MailRow) -> Result<()> {
        let upsert = "(key, kind, owner, tag, marks, place, due, sealed) VALUES (?, ?, ?, ?, ?, ?, ?, ?)
                      ON CONFLICT (key) DO UPDATE SET owner = excluded.owner, tag = excluded.tag, marks = excluded.marks,
                      place = excluded.place, due = excluded.due, sealed = excluded.sealed";
        let [key, owner, tag] = [row.key, row.owner, row.tag].map(Uuid::from_bytes);
        let values = sql!(upsert, key, row.kind.as_str(), owner, tag, row.marks, row.place, row.due, &row.sealed[..]);
        self.execute(sql!("INSERT INTO").then(sql!(table.name())).then(values)).await.map(drop)
    }

    /// A row of the index takes its words with it.
    pub async fn delete(&mut self, table: MailTable, key: Digest) -> Result<()> {
        let key = Uuid::from_bytes(key);
        if table == MailTable::Index {
            self.execute(sql!("DELETE FROM mail_words WHERE message = ?", key)).await?;
        }
        self.execute(sql!("DELETE FROM").then(sql!(table.name())).then(sql!("WHERE key = ?", key))).await.map(drop)
    }

    pub async fn add_words(&mut self, message: Digest, words: &[Digest]) -> Result<()> {
        let columns = |word: &Digest| [*word, message].map(|id| Uuid::from_bytes(id).into());
        for insert in statements("INSERT INTO mail_words (word, message) VALUES ", "(?, ?)", words, columns) {
            self.execute(insert.then(sql!("ON CONFLICT DO NOTHING"))).await?;
        }
        Ok(())
    }

    /// Deletes up to `limit` of an owner's rows from each table, and returns how many.
    pub async fn erase(&mut self, owner: Digest, limit: usize) -> Result<usize> {
        let mut erased = 0;
        for table in MailTable::ALL {
            let owned = sql!("WHERE owner = ? LIMIT ?", Uuid::from_bytes(owner), limit);
            for (key,) in self.fetch::<(Uuid,)>(sql!("SELECT key FROM").then(sql!(table.name())).then(owned)).await? {
                self.delete(table, key.into_bytes()).await?;
                erased += 1;
            }
        }
        Ok(erased)
    }

    /// Leaves the index empty, whatever had become of it.
    pub async fn renew_index(&mut self) -> Result<()> {
        let is_postgres = matches!(&self.0, Through::Writer(tx, ..) if matches!(**tx, Tx::Postgres(_)));
        let creations = INDEX_TABLES[usize::from(is_postgres)].split_inclusive(";\n");
        for statement in
            ["DROP TABLE IF EXISTS mail_index", "DROP TABLE IF EXISTS mail_words"].into_iter().chain(creations)
        {
            self.execute(sql!(statement)).await?;
        }
        Ok(())
    }

    pub async fn commit(self) -> Result<()> {
        let Through::Writer(mut tx, last, first) = self.0 else { return Ok(()) };
        if last != first {
            tx.execute(sql!("UPDATE mail_clock SET place = ?", last)).await?;
        }
        tx.commit().await
    }
}

impl Store {
    pub fn read_mail(&self) -> MailTx {
        MailTx(Through::Reader(self.reader.clone()))
    }

    pub async fn change_mail(&self) -> Result<MailTx> {
        let mut tx = self.writer.begin().await?;
        let place = tx.column(sql!("SELECT place FROM mail_clock {for_update}")).await?.pop();
        let place = place.ok_or_else(|| Error::damaged("clock of mail"))?;
        Ok(MailTx(Through::Writer(Box::new(tx), place, place)))
    }
}
