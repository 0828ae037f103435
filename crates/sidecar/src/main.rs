//! Keeps an unchanged v1 plugin attached to a cluster whose routers come and go. `docs/plugin-protocol.md` says what
//! it promises.
//!
//! ```text
//! plugin ══ plain v1 ══ door, plugin ── relay ── uplink, SDK ══ every extension ══ any router
//! ```

mod backlog;
mod door;
mod plugin;
mod relay;
mod sends;
mod uplink;

use std::{os::unix::net::UnixStream, path::PathBuf, process::ExitCode};

use clap::{Parser, builder::NonEmptyStringValueParser};
use switchyard_plugin_protocol::env;
use switchyard_sdk::{BackendError, Target, TargetError};
use tokio_util::sync::CancellationToken;
use tracing::error;

use crate::{door::Door, relay::Relay};

/// Listens for a v1 plugin on a Unix socket, and keeps it attached to the routers.
#[derive(Parser)]
#[command(
    version,
    after_help = "The routers are named by SWITCHYARD_URL, SWITCHYARD_TOKEN_FILE and SWITCHYARD_CA_FILE."
)]
struct Args {
    /// Where to listen. Any user who can reach the path may connect
    #[arg(long, env = env::SOCKET, value_name = "PATH")]
    socket: PathBuf,
    /// The adapter's name
    #[arg(long, env = env::PLUGIN_NAME, value_parser = NonEmptyStringValueParser::new())]
    #[arg(required_unless_present = "probe")]
    name: Option<String>,
    /// Ping the plugin, and disconnect it if it falls silent. Some older plugins exit on a ping
    #[arg(long, env = "SWITCHYARD_PING")]
    ping: bool,
    /// Exit with 0 if a sidecar listens on the socket, and otherwise with 1
    #[arg(long)]
    probe: bool,
}

fn main() -> ExitCode {
    let args = Args::parse();
    if args.probe {
        let Err(error) = UnixStream::connect(&args.socket) else { return ExitCode::SUCCESS };
        eprintln!("nothing listens on {}: {error}", args.socket.display());
        return ExitCode::FAILURE;
    }
    switchyard_sdk::start_logging();
    let name = args.name.as_deref().unwrap_or_default();
    let _span = tracing::error_span!("sidecar", name).entered();
    let routers = Target::routers_from_env().map_err(|error| match error {
        TargetError::Missing => "set SWITCHYARD_URL to a router's URL".to_owned(),
        error => error.to_string(),
    });
    let prepared = routers.and_then(|routers| Ok((routers, door::bind(&args.socket)?)));
    match prepared.map(|(routers, listener)| run(name, args.ping, &routers, listener)) {
        Ok(Ok(())) => ExitCode::SUCCESS,
        Ok(Err(failure)) => {
            error!("{failure}");
            ExitCode::FAILURE
        }
        Err(problem) => {
            error!("{problem}");
            ExitCode::from(2)
        }
    }
}

fn run(
    name: &str,
    ping: bool,
    routers: &Target,
    listener: std::os::unix::net::UnixListener,
) -> Result<(), BackendError> {
    let terminated = CancellationToken::new();
    switchyard_sdk::run_until_terminated(&terminated, async {
        let (uplink, handle) = uplink::pair();
        let relay = Relay::new(Door::new(listener, name)?, handle, ping, terminated.clone());
        // The SDK is told to stop only after the flush, because from then on it would not reconnect.
        let flushed = CancellationToken::new();
        let relaying = async {
            let _then = flushed.drop_guard_ref();
            relay.run().await
        };
        let (served, lost) = tokio::join!(switchyard_sdk::serve(name, routers, uplink, flushed.clone()), relaying);
        served?;
        match lost {
            0 => Ok(()),
            _ => Err(format!("stopped with {lost} messages that no router had acknowledged").into()),
        }
    })
}
