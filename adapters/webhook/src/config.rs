//! The adapter's `config`, and the checks that turn it into [`Settings`].

use std::{collections::BTreeMap, net::SocketAddr, path::PathBuf, time::Duration};

use hyper::{
    HeaderMap,
    header::{CONTENT_TYPE, HeaderName, HeaderValue, USER_AGENT},
};
use serde::Deserialize;
use switchyard_sdk::{Server, SettingError, within};

use crate::{
    signature::{MIN_SECRET_BYTES, Secrets},
    template::{Format, Template},
};

const OWN_HEADERS: [&str; 4] = ["host", "content-length", "transfer-encoding", "connection"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Config {
    #[serde(default)]
    send: BTreeMap<String, SendConfig>,
    #[serde(default)]
    receive: BTreeMap<String, ReceiveConfig>,
    listen: Option<SocketAddr>,
    max_request_bytes: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SendConfig {
    url: String,
    secret: Option<String>,
    previous_secret: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    template: Option<String>,
    format: Option<Format>,
    ca_file: Option<PathBuf>,
    timeout_secs: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReceiveConfig {
    secret: String,
    previous_secret: Option<String>,
    text_at: Option<String>,
}

pub(crate) struct Settings {
    pub(crate) send: BTreeMap<String, Target>,
    pub(crate) receive: BTreeMap<String, Source>,
    pub(crate) listen: Option<SocketAddr>,
    pub(crate) max_request_bytes: usize,
}

pub(crate) struct Target {
    pub(crate) server: Server,
    pub(crate) secrets: Secrets,
    pub(crate) headers: HeaderMap,
    pub(crate) template: Option<Template>,
    pub(crate) timeout: Duration,
}

pub(crate) struct Source {
    pub(crate) secrets: Secrets,
    /// A JSON pointer, for a sender that has a form of its own.
    pub(crate) text_at: Option<String>,
}

fn secrets(path: &str, texts: [Option<&String>; 2]) -> Result<Secrets, SettingError> {
    let problem = format!("and `previous_secret` must be whsec_ and {MIN_SECRET_BYTES} bytes or more in base64");
    Secrets::parse(texts.into_iter().flatten().map(String::as_str))
        .ok_or_else(|| SettingError::new(format!("{path}.secret"), problem))
}

impl SendConfig {
    fn check(self, path: &str) -> Result<Target, SettingError> {
        let error = |key: &str, problem: String| SettingError::new(format!("{path}.{key}"), problem);
        let template = match (&self.template, self.format) {
            (Some(text), format) => {
                Some(Template::parse(text, format.unwrap_or_default()).map_err(|it| error("template", it))?)
            }
            (None, Some(_)) => return Err(error("format", "has no effect without `template`".to_owned())),
            (None, None) => None,
        };
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(self.format.unwrap_or_default().media_type()));
        headers.insert(USER_AGENT, HeaderValue::from_static(concat!("switchyard/", env!("CARGO_PKG_VERSION"))));
        for (name, value) in &self.headers {
            let is_free = |it: &HeaderName| !OWN_HEADERS.contains(&it.as_str()) && !it.as_str().starts_with("webhook-");
            let (Some(name), Ok(value)) = (name.parse().ok().filter(is_free), value.trim().parse()) else {
                let problem = "must be one line, and not a header that the adapter sets".to_owned();
                return Err(error(&format!("headers.{}", name.escape_debug()), problem));
            };
            headers.insert::<HeaderName>(name, value);
        }
        Ok(Target {
            server: Server::new(&self.url, "http", self.ca_file.as_deref())
                .map_err(|it| error("url", it.to_string()))?,
            secrets: secrets(path, [self.secret.as_ref(), self.previous_secret.as_ref()])?,
            timeout: Duration::from_secs(within(
                &format!("{path}.timeout_secs"),
                self.timeout_secs.unwrap_or(15),
                1..=55,
            )?),
            headers,
            template,
        })
    }
}

impl ReceiveConfig {
    fn check(self, name: &str) -> Result<Source, SettingError> {
        let path = format!("receive.{}", name.escape_debug());
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
            return Err(SettingError::new(path, "becomes a URL's path, so name it with letters, digits, - and _"));
        }
        if self.text_at.as_ref().is_some_and(|pointer| !pointer.starts_with('/')) {
            return Err(SettingError::new(format!("{path}.text_at"), "must be a JSON pointer, such as /data/message"));
        }
        Ok(Source {
            secrets: secrets(&path, [Some(&self.secret), self.previous_secret.as_ref()])?,
            text_at: self.text_at,
        })
    }
}

impl Config {
    pub(crate) fn check(self) -> Result<Settings, SettingError> {
        if self.send.is_empty() && self.receive.is_empty() {
            return Err(SettingError::new("send", "or `receive` must name a webhook"));
        }
        if self.listen.is_none() != self.receive.is_empty() {
            return Err(SettingError::new("listen", "and `receive` need each other"));
        }
        let send = self.send.into_iter().map(|(name, it)| Ok((name.clone(), it.check(&format!("send.{name}"))?)));
        let receive = self.receive.into_iter().map(|(name, it)| Ok((name.clone(), it.check(&name)?)));
        Ok(Settings {
            send: send.collect::<Result<_, SettingError>>()?,
            receive: receive.collect::<Result<_, SettingError>>()?,
            listen: self.listen,
            max_request_bytes: within("max_request_bytes", self.max_request_bytes.unwrap_or(1 << 20), 1024..=20 << 20)?,
        })
    }
}
