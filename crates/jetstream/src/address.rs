//! NATS URLs. The client reads hosts from them but not credentials.

use async_nats::{ConnectOptions, ServerAddr};
use percent_encoding::percent_decode_str;

/// As in NATS's own tools: commas separate servers, and a user without a password is a token.
pub(crate) fn parse(urls: &str) -> Option<(Vec<ServerAddr>, ConnectOptions)> {
    let servers: Vec<ServerAddr> = urls.split(',').map(|url| url.trim().parse().ok()).collect::<Option<_>>()?;
    let decoded = |text: &str| percent_decode_str(text).decode_utf8().ok().map(String::from);
    let options = match servers.iter().find_map(|server| Some((server.username()?, server.password()))) {
        Some((user, Some(password))) => ConnectOptions::with_user_and_password(decoded(user)?, decoded(password)?),
        Some((token, None)) => ConnectOptions::with_token(decoded(token)?),
        None => ConnectOptions::new(),
    };
    Some((servers, options))
}
