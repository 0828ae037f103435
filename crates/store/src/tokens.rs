//! API tokens, of which only hashes are kept.

use jiff::Timestamp;

use crate::{
    Result, Store,
    sql::{Sql, sql, timestamp},
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TokenRecord {
    pub name: String,
    /// The one adapter that it may attach as. `None` is an administrator's token.
    pub adapter: Option<String>,
    pub created_at: Timestamp,
}

impl Store {
    /// False if the name is taken.
    pub async fn add_token(&self, token: &TokenRecord, hash: &[u8]) -> Result<bool> {
        let insert = "INSERT INTO tokens (name, hash, adapter, created_at) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING";
        let added =
            self.writer.execute(sql!(insert, token.name.as_str(), hash, token.adapter.as_deref(), token.created_at));
        Ok(added.await? > 0)
    }

    /// False if there was none of that name.
    pub async fn remove_token(&self, name: &str) -> Result<bool> {
        Ok(self.writer.execute(sql!("DELETE FROM tokens WHERE name = ?", name)).await? > 0)
    }

    pub async fn token_with_hash(&self, hash: &[u8]) -> Result<Option<TokenRecord>> {
        Ok(self.select_tokens(sql!("WHERE hash = ?", hash)).await?.pop())
    }

    pub async fn tokens(&self) -> Result<Vec<TokenRecord>> {
        self.select_tokens(sql!("ORDER BY name")).await
    }

    async fn select_tokens(&self, which: Sql<'_>) -> Result<Vec<TokenRecord>> {
        let rows = self.reader.fetch(sql!("SELECT name, adapter, created_at FROM tokens").then(which)).await?;
        let record =
            |(name, adapter, created_at)| Ok(TokenRecord { name, adapter, created_at: timestamp(created_at)? });
        rows.into_iter().map(record).collect()
    }
}
