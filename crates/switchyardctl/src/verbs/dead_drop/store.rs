//! Which dead drop to call.

use std::{fs, io, path::PathBuf};

use anyhow::{Context, Result, anyhow};
use switchyard_client::dead_drop::DropClient;
use switchyard_dial::{DialError, Remote};
use switchyard_model::Period;

use crate::{
    output,
    target::{PublicTarget, TargetArgs, misuse, variable},
};

#[derive(clap::Args)]
pub(crate) struct StoreArgs {
    /// The dead drop [env: SWITCHYARD_DROP_URL] [default: that of a --dev node on this machine]
    #[arg(long, value_name = "URL")]
    store_url: Option<String>,
    /// Sign nonces that call the store this, instead of its URL's host and port [env: SWITCHYARD_DROP_NAME]
    #[arg(long, value_name = "NAME")]
    store_name: Option<String>,
    /// Allow http:// beyond loopback, where the network can read and change all but sealed payloads
    #[arg(long)]
    allow_http: bool,
    /// Keep trying for this long while the store is busy, restarting or cannot tell
    #[arg(long, value_name = "TIME", default_value = "30s")]
    retry_for: Period,
}

impl StoreArgs {
    pub(super) fn client(self, target: TargetArgs) -> Result<DropClient> {
        let PublicTarget { url_file, ca_file } = target.for_public_verb()?;
        // The variable's name belongs to the variable's URL. Any other store that could use it could relay its nonces.
        let (url, name) = match (self.store_url, variable("SWITCHYARD_DROP_URL")) {
            (Some(url), _) => (url, None),
            (None, Some(url)) => (url, variable("SWITCHYARD_DROP_NAME")),
            (None, None) => (local_url(url_file)?, None),
        };
        let ca_file = ca_file.or_else(|| variable("SWITCHYARD_DROP_CA_FILE").map(PathBuf::from));
        let dial = if self.allow_http { Remote::allowing_plain_text } else { Remote::new };
        let remote = dial(&url, ca_file.as_deref()).map_err(|error| match error {
            DialError::BadUrl(fault) => {
                misuse(format!("the store's URL {fault}; write it like https://drop.example.org"))
            }
            DialError::PlainText => misuse(
                "plain http would show envelopes, public keys and open payloads to the network; use https://, or \
                 accept that with --allow-http",
            ),
            DialError::NoRoots => anyhow!("this system has no root certificates; name the store's CA with --ca-file"),
            other => other.into(),
        })?;
        Ok(DropClient::new(remote, self.store_name.or(name), self.retry_for.get(), output::trying_again))
    }
}

fn local_url(url_file: Option<PathBuf>) -> Result<String> {
    let unnamed = || misuse("name a dead drop with --store-url or SWITCHYARD_DROP_URL, or run switchyardd --dev here");
    let path = url_file.ok_or_else(unnamed)?;
    match fs::read_to_string(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(unnamed()),
        read => read.with_context(|| format!("no --store-url is given, and {} cannot be read", path.display())),
    }
}
