//! Bearer tokens. Each is 256 random bits, so a plain hash of it is safe to store.

use jiff::Timestamp;
use sha2::{Digest, Sha256};
use switchyard_api::{Action, NewToken, Principal, Rights, TOKEN_PREFIX, Token, TokenList};
use switchyard_model::{Endpoint, check_name};
use switchyard_routing::after;
use switchyard_store::TokenRecord;

use crate::{Deed, Engine, Error, Result, error::in_range};

const MAX_ENDPOINTS: usize = 64;

fn rights(record: &TokenRecord) -> Rights {
    match (&record.scope, record.adapter.clone()) {
        (None, None) => Rights::administrator(),
        // A scope that this version cannot read allows nothing.
        (scope, adapter) => {
            Rights { adapter, ..scope.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default() }
        }
    }
}

fn shown(record: TokenRecord, token: Option<String>) -> Token {
    Token {
        rights: rights(&record),
        name: record.name,
        created_at: record.created_at,
        expires_at: record.expires_at,
        token,
    }
}

fn checked(field: &str, name: &str) -> Result<()> {
    check_name(name).map_err(|remedy| Error::BadRequest(format!("{field} is not valid; {remedy}")))
}

fn asked_for(NewToken { roles, endpoints, adapter, .. }: &NewToken) -> Result<Rights> {
    let refuse = |why: &str| Err(Error::BadRequest(why.to_owned()));
    // A script whose list came out empty must not get an administrator's token.
    if roles.as_ref().is_some_and(Vec::is_empty) {
        return refuse("roles is empty; name a role, or leave it out");
    }
    if let Some(endpoints) = endpoints {
        in_range("the number of endpoints", endpoints.len(), 1, MAX_ENDPOINTS)?;
    }
    adapter.as_deref().map_or(Ok(()), |adapter| checked("adapter", adapter))?;
    let rights = Rights {
        roles: roles.iter().flatten().copied().collect(),
        endpoints: endpoints.iter().flatten().cloned().collect(),
        adapter: adapter.clone(),
    };
    let is_plain = |endpoint: &Endpoint| endpoint.is_api() && !endpoint.has_wildcard();
    match (roles.is_some(), endpoints.is_some(), adapter.is_some()) {
        (false, false, false) => Ok(Rights::administrator()),
        (true, _, true) | (_, true, true) => refuse("an adapter's token can have no roles and no endpoints"),
        (_, true, _) if rights.is_administrator() => {
            refuse("an administrator cannot be limited to endpoints; leave the role out")
        }
        _ if !rights.endpoints.iter().all(is_plain) => refuse("endpoints must be api: endpoints, with no wildcard"),
        _ => Ok(rights),
    }
}

impl Engine {
    pub async fn create_token(&self, request: NewToken, maker: &Principal) -> Result<Token> {
        checked("name", &request.name)?;
        let (rights, created_at) = (asked_for(&request)?, Timestamp::now());
        if !maker.rights.cover(&rights) {
            return Err(Error::Forbidden(format!(
                "{} can give a token only what it has itself, or the role viewer",
                maker.name
            )));
        }
        if request.ttl.is_some_and(|ttl| ttl.get().is_zero()) {
            return Err(Error::BadRequest(
                "with a ttl of 0 it would expire at once; use a time such as 90d".to_owned(),
            ));
        }
        let expires_at = request.ttl.map(|ttl| after(created_at, ttl.get())).into_iter().chain(maker.expires_at).min();
        let token = format!("{TOKEN_PREFIX}{}", hex::encode(rand::random::<[u8; 32]>()));
        let scope = Some(serde_json::json!(rights).to_string());
        let record = TokenRecord { name: request.name, adapter: request.adapter, scope, created_at, expires_at };
        let name = &record.name;
        if !self.store.add_token(&record, &Sha256::digest(&token)).await.map_err(Error::after_write)? {
            return Err(Error::Conflict(format!(
                "there is a token named {name} already; revoke it or pick another name"
            )));
        }
        let until = expires_at.map(|time| format!(" until {time:.0}")).unwrap_or_default();
        let detail = format!("created for {rights}{until}");
        self.audit([Deed::new(&maker.name, Action::TokenChanged, format!("token:{name}"), detail)]).await;
        Ok(shown(record, Some(token)))
    }

    pub async fn tokens(&self) -> Result<TokenList> {
        Ok(TokenList { tokens: self.store.tokens().await?.into_iter().map(|record| shown(record, None)).collect() })
    }

    pub async fn revoke_token(&self, name: &str, by: &Principal) -> Result<()> {
        checked("name", name)?;
        if !self.store.remove_token(name).await.map_err(Error::after_write)? {
            return Err(Error::NotFound(format!("there is no token named {name}")));
        }
        self.audit([Deed::new(&by.name, Action::TokenChanged, format!("token:{name}"), "revoked")]).await;
        Ok(())
    }

    /// `None` if it is unknown, revoked or expired.
    pub async fn authenticate(&self, token: &str) -> Result<Option<Principal>> {
        if !token.starts_with(TOKEN_PREFIX) {
            return Ok(None);
        }
        let hash = Sha256::digest(token);
        if let Some(record) = self.store.token_with_hash(&hash).await? {
            let principal = Principal {
                name: format!("token:{}", record.name),
                rights: rights(&record),
                expires_at: record.expires_at,
            };
            return Ok(Some(principal).filter(|it| it.expires_at.is_none_or(|end| Timestamp::now() < end)));
        }
        // The token of an Adapter from Kubernetes is part of it, and ends with it.
        let (served, hash) = (self.refresh().await?, hex::encode(hash));
        let holder = served.applied.entries.iter().find(|entry| entry.token_sha256.as_ref() == Some(&hash));
        Ok(holder.map(|entry| entry.resource.name()).map(|adapter| Principal {
            name: format!("adapter:{adapter}"),
            rights: Rights { adapter: Some(adapter.to_owned()), ..Rights::default() },
            expires_at: None,
        }))
    }
}
