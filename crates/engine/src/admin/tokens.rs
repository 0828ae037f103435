//! Bearer tokens. Each is 256 random bits, so a plain hash of it is safe to store.

use jiff::Timestamp;
use sha2::{Digest, Sha256};
use switchyard_api::{NewToken, TOKEN_PREFIX, Token, TokenList};
use switchyard_model::check_name;
use switchyard_store::TokenRecord;

use crate::{Engine, Error, Result};

/// Whom a token speaks for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Principal {
    Admin,
    /// It may attach as this adapter, and do nothing else.
    Adapter(String),
}

fn shown(TokenRecord { name, adapter, created_at }: TokenRecord, token: Option<String>) -> Token {
    Token { name, adapter, created_at, token }
}

fn checked(field: &str, name: &str) -> Result<()> {
    check_name(name).map_err(|remedy| Error::BadRequest(format!("{field} is not valid; {remedy}")))
}

impl Engine {
    pub async fn create_token(&self, NewToken { name, adapter }: NewToken) -> Result<Token> {
        checked("name", &name)?;
        adapter.as_deref().map_or(Ok(()), |adapter| checked("adapter", adapter))?;
        let token = format!("{TOKEN_PREFIX}{}", hex::encode(rand::random::<[u8; 32]>()));
        let record = TokenRecord { name, adapter, created_at: Timestamp::now() };
        if !self.store.add_token(&record, &Sha256::digest(&token)).await.map_err(Error::after_write)? {
            return Err(Error::Conflict(format!(
                "there is a token named {} already; revoke it or pick another name",
                record.name
            )));
        }
        tracing::info!(name = record.name, adapter = record.adapter, "created a token");
        Ok(shown(record, Some(token)))
    }

    pub async fn tokens(&self) -> Result<TokenList> {
        Ok(TokenList { tokens: self.store.tokens().await?.into_iter().map(|record| shown(record, None)).collect() })
    }

    pub async fn revoke_token(&self, name: &str) -> Result<()> {
        checked("name", name)?;
        if !self.store.remove_token(name).await.map_err(Error::after_write)? {
            return Err(Error::NotFound(format!("there is no token named {name}")));
        }
        tracing::info!(name, "revoked a token");
        Ok(())
    }

    pub async fn authenticate(&self, token: &str) -> Result<Option<Principal>> {
        if !token.starts_with(TOKEN_PREFIX) {
            return Ok(None);
        }
        let hash = Sha256::digest(token);
        if let Some(record) = self.store.token_with_hash(&hash).await? {
            return Ok(Some(record.adapter.map_or(Principal::Admin, Principal::Adapter)));
        }
        // The token of an Adapter from Kubernetes is part of it, and ends with it.
        let (served, hash) = (self.refresh().await?, hex::encode(hash));
        let holder = served.applied.entries.iter().find(|entry| entry.token_sha256.as_ref() == Some(&hash));
        Ok(holder.map(|entry| Principal::Adapter(entry.resource.name().to_owned())))
    }
}
