//! A private Mosquitto.

use std::{env, fs, path::Path, process::Stdio, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use tokio::{
    io::AsyncWriteExt,
    net::TcpStream,
    process::{Child, Command},
    time::timeout,
};

use super::port::Port;
use crate::node::eventually;

/// `mosquitto_pub` ends at the acknowledgement with its last packet id, and those ids repeat after 65,535.
const LINES_PER_CLIENT: usize = 10_000;
const PUBLISH_DEADLINE: Duration = Duration::from_secs(120);

pub(super) struct Broker {
    _child: Child,
    port: Port,
}

impl Broker {
    pub(super) async fn start(dir: &Path) -> Result<Self> {
        let (port, config) = (Port::reserve()?, dir.join("mosquitto.conf"));
        let listener = format!("listener {} {}", port.address.port(), port.address.ip());
        // By default it drops what waits for a client beyond 1,000 messages.
        let lines =
            [&listener, "allow_anonymous true", "set_tcp_nodelay true", "max_queued_messages 0", "log_type error"];
        fs::write(&config, lines.join("\n") + "\n")?;
        let mut child = Command::new("mosquitto")
            .env("PATH", format!("{}:/usr/sbin:/usr/local/sbin", env::var("PATH").context("cannot read PATH")?))
            .arg("-c")
            .arg(config)
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .context("cannot start mosquitto")?;
        tokio::select! {
            status = child.wait() => bail!("mosquitto ended before it was ready ({})", status?),
            ready = eventually(async || Ok(TcpStream::connect(port.address).await?)) => {
                ready.context("mosquitto did not become ready")?;
            }
        }
        Ok(Self { _child: child, port })
    }

    pub(super) fn url(&self) -> String {
        format!("mqtt://{}", self.port.address)
    }

    /// In order and at QoS 1, as fast as the broker takes them.
    pub(super) async fn publish(&self, topic: &str, payloads: &[String]) -> Result<()> {
        let (host, port) = (self.port.address.ip().to_string(), self.port.address.port().to_string());
        for lines in payloads.chunks(LINES_PER_CLIENT) {
            let mut client = Command::new("mosquitto_pub")
                // Without a home it reads no options of the user's.
                .env_remove("HOME")
                .env_remove("XDG_CONFIG_HOME")
                .args(["-h", &host, "-p", &port, "-q", "1", "-t", topic, "-l"])
                .stdin(Stdio::piped())
                .kill_on_drop(true)
                .spawn()
                .context("cannot start mosquitto_pub")?;
            let mut input = client.stdin.take().context("mosquitto_pub has no input")?;
            let publish = async move {
                input.write_all((lines.join("\n") + "\n").as_bytes()).await?;
                drop(input);
                client.wait().await
            };
            let status = timeout(PUBLISH_DEADLINE, publish).await.context("mosquitto_pub did not end")??;
            ensure!(status.success(), "mosquitto_pub failed ({status})");
        }
        Ok(())
    }
}
