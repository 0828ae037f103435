//! `--dev`: an ordinary lone node with everything chosen for you.

use std::{
    env,
    io::{ErrorKind, Write},
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use switchyard_durable::Draft;
use switchyard_model::layout::{ADMIN_SOCKET, ADMIN_TOKEN_FILE, PUBLIC_URL_FILE};
use switchyard_node::create_private_dir;

use crate::args::Args;

/// Where `switchyardctl` looks first.
const DATA_DIR: &str = ".switchyard";
const STARTER: &str = "\
# The starter route of `switchyardd --dev`. Edit this file, then run `switchyardctl reload`.
apiVersion: switchyard.dev/v1alpha1
kind: Route
metadata: {name: hello}
spec:
  sources: [\"api:hello\"]
  destinations: [\"api:inbox\"]
";

/// Fills in what `args` leaves open, and writes the files that it then names. Files that exist are kept.
pub(crate) fn prepare(args: &mut Args) -> Result<()> {
    let listeners = &mut args.listeners;
    let any_port = Some((Ipv4Addr::LOCALHOST, 0).into());
    listeners.listen = listeners.listen.or(any_port);
    listeners.public_listen = listeners.public_listen.or(any_port);
    for (flag, address) in [
        ("--listen", listeners.listen),
        ("--metrics-listen", listeners.metrics_listen),
        ("--public-listen", listeners.public_listen),
        ("--quic-listen", listeners.quic_listen),
        ("--noise-listen", listeners.noise_listen),
    ] {
        let Some(address) = address else { continue };
        ensure!(address.ip().is_loopback(), "--dev listens only on loopback, and {flag} is {address}");
    }
    let dir = args.data_dir.get_or_insert(DATA_DIR.into()).clone();
    create_private_dir(&dir)?;
    args.config.insert(0, write_once(dir.join("starter.yaml"), STARTER)?);
    if args.listeners.admin_token_file.is_none() && env::var_os("SWITCHYARD_ADMIN_TOKEN").is_none() {
        let token = format!("{:032x}\n", rand::random::<u128>());
        args.listeners.admin_token_file = Some(write_once(dir.join(ADMIN_TOKEN_FILE), &token)?);
    }
    Ok(())
}

fn write_once(path: PathBuf, text: &str) -> Result<PathBuf> {
    match Draft::holding(&path, text.as_bytes()).and_then(Draft::create) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => {
            Err(error).with_context(|| format!("cannot write {}", path.display()))
        }
        _ => Ok(path),
    }
}

pub(crate) fn announce(args: &Args, data_dir: &Path, admin: SocketAddr, public: SocketAddr) {
    publish_url(data_dir, public);
    let _nobody_reads = writeln!(std::io::stdout(), "{}", welcome(args, admin, public));
}

/// Leaves the dead drop's address where `switchyardctl drop` looks for it.
fn publish_url(data_dir: &Path, public: SocketAddr) {
    if let Err(error) = std::fs::write(data_dir.join(PUBLIC_URL_FILE), format!("http://{public}\n")) {
        tracing::warn!(%error, "cannot write {PUBLIC_URL_FILE}; give `switchyardctl drop` its --store-url");
    }
}

fn welcome(args: &Args, admin: SocketAddr, public: SocketAddr) -> String {
    let socket = args.data_dir.as_deref().filter(|dir| *dir != Path::new(DATA_DIR)).map(|dir| dir.join(ADMIN_SOCKET));
    let ctl = ctl() + &socket.map(|socket| format!(" --socket {}", quoted(&socket))).unwrap_or_default();
    let token = args.listeners.admin_token_file.as_deref().map_or("SWITCHYARD_ADMIN_TOKEN".to_owned(), quoted);
    format!(
        "
Switchyard is running. In another terminal, in this folder, send a message and watch it arrive:

  {ctl} send api:hello 'Hello, Switchyard'
  {ctl} tail api:inbox

The console and the admin API are at http://{admin}, and their token is in {token}.
The dead drop is at http://{public}, where a page explains it. Ctrl-C stops the node.
"
    )
}

/// `cargo run` builds only the node, so a developer may have no `switchyardctl` yet.
fn ctl() -> String {
    if env::var_os("CARGO_MANIFEST_DIR").is_some() {
        return "cargo run -q --bin switchyardctl --".to_owned();
    }
    let beside = env::current_exe().map(|node| node.with_file_name("switchyardctl")).ok();
    beside.filter(|ctl| ctl.is_file()).map_or("switchyardctl".to_owned(), |ctl| quoted(&ctl))
}

fn quoted(path: &Path) -> String {
    let path = path.to_string_lossy();
    shlex::try_quote(&path).map_or_else(|_| path.to_string(), String::from)
}
