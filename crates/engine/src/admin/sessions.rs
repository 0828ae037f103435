//! A browser's session. Its cookie holds the token, sealed, so that any router can read it and revoking the token ends
//! it. The store holds only the fact that it is open.

use std::time::Duration;

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_routing::after;
use switchyard_store::{Digest, Record};

use crate::{Engine, Error, Result};

pub const SESSION_LIFETIME: Duration = Duration::from_secs(12 * 3600);
const KIND: &str = "session";
const MAX_SESSIONS: i64 = 10_000;

// No `Debug`, since it holds a token.
#[derive(Clone, Serialize, Deserialize)]
pub struct BrowserSession {
    pub token: String,
    /// Random, and so also its name.
    pub csrf_token: String,
    expires_at: Timestamp,
}

impl Engine {
    fn session_key(&self, session: &BrowserSession) -> Digest {
        self.keys.digest([KIND, &session.csrf_token])
    }

    /// For a token that the caller has checked. Returns the session and its cookie's value.
    pub async fn open_session(&self, token: &str) -> Result<(BrowserSession, String)> {
        if self.store.records_version(KIND).await?.0 >= MAX_SESSIONS {
            return Err(Error::Conflict(format!("{MAX_SESSIONS} sessions are open; each ends after twelve hours")));
        }
        let expires_at = after(Timestamp::now(), SESSION_LIFETIME);
        let session =
            BrowserSession { token: token.to_owned(), csrf_token: hex::encode(rand::random::<[u8; 16]>()), expires_at };
        let key = self.session_key(&session);
        self.store
            .put_record(&Record { kind: KIND, key, sealed: self.keys.seal(&key, b""), forget_at: Some(expires_at) })
            .await?;
        let cookie = self.keys.seal(KIND.as_bytes(), serde_json::json!(session).to_string().as_bytes());
        Ok((session, URL_SAFE_NO_PAD.encode(cookie)))
    }

    /// `None` unless the cookie is that of a session that is still open.
    pub async fn session(&self, cookie: &str) -> Result<Option<BrowserSession>> {
        let json = URL_SAFE_NO_PAD.decode(cookie).ok().and_then(|sealed| self.keys.open(KIND.as_bytes(), &sealed).ok());
        match json.and_then(|json| serde_json::from_slice(&json).ok()) {
            Some(session) if self.is_open(&session).await? => Ok(Some(session)),
            _ => Ok(None),
        }
    }

    pub async fn is_open(&self, session: &BrowserSession) -> Result<bool> {
        Ok(Timestamp::now() < session.expires_at && self.store.record(self.session_key(session)).await?.is_some())
    }

    pub async fn close_session(&self, session: &BrowserSession) -> Result<()> {
        self.store.delete_record(self.session_key(session)).await.map_err(Error::after_write)
    }
}
