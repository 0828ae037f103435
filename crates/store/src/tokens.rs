//! API tokens, of which only hashes are kept.

use jiff::Timestamp;

use crate::{
    Result, Store,
    sql::{Sql, sql, timestamp},
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TokenRecord {
    pub name: String,
    /// The one adapter that it may attach as.
    pub adapter: Option<String>,
    /// What else it may do, in the caller's words.
    pub scope: Option<String>,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
}

impl Store {
    /// False if the name is taken.
    pub async fn add_token(&self, token: &TokenRecord, hash: &[u8]) -> Result<bool> {
        let insert = "INSERT INTO tokens (name, hash, adapter, scope, created_at, expires_at) VALUES (?, ?, ?, ?, ?, ?)
                      ON CONFLICT DO NOTHING";
        let TokenRecord { name, adapter, scope, created_at, expires_at } = token;
        let insert = sql!(insert, name.as_str(), hash, adapter.as_deref(), scope.as_deref(), *created_at, *expires_at);
        Ok(self.writer.execute(insert).await? > 0)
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
        let rows = self
            .reader
            .fetch(sql!("SELECT name, adapter, scope, created_at, expires_at FROM tokens").then(which))
            .await?;
        let record = |(name, adapter, scope, created_at, expires_at): (_, _, _, _, Option<i64>)| {
            let expires_at = expires_at.map(timestamp).transpose()?;
            Ok(TokenRecord { name, adapter, scope, created_at: timestamp(created_at)?, expires_at })
        };
        rows.into_iter().map(record).collect()
    }
}
