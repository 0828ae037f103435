//! A private Mosquitto.

use std::{env, fs, path::Path, process::Stdio, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::TcpStream,
    process::{Child, ChildStdout, Command},
    time::timeout,
};

use crate::{node::eventually, port::Port, process::ProcessGroup};

/// `mosquitto_pub` ends at the acknowledgement with its last packet id, and those ids repeat after 65,535.
pub(crate) const LINES_PER_CLIENT: usize = 50_000;
const READY: &str = "ready";
const PUBLISH_DEADLINE: Duration = Duration::from_secs(120);

pub(crate) struct Broker {
    child: Child,
    port: Port,
}

impl Broker {
    pub(crate) async fn start(dir: &Path) -> Result<Self> {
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
        Ok(Self { child, port })
    }

    pub(crate) fn url(&self) -> String {
        format!("mqtt://{}", self.port.address)
    }

    pub(crate) fn process(&self) -> Result<ProcessGroup> {
        Ok(ProcessGroup { name: "mosquitto", pid: self.child.id().context("mosquitto has ended")? })
    }

    fn client(&self, program: &str, topic: &str) -> Command {
        let (host, port) = (self.port.address.ip().to_string(), self.port.address.port().to_string());
        let mut client = Command::new(program);
        // Without a home it reads no options of the user's.
        client.env_remove("HOME").env_remove("XDG_CONFIG_HOME").stdin(Stdio::null()).kill_on_drop(true);
        client.args(["-h", &host, "-p", &port, "-q", "1", "--nodelay", "-t", topic]);
        client
    }

    /// Returns once the subscription holds, which a retained message on a second topic shows.
    pub(crate) async fn subscribe(&self, topic: &str) -> Result<Subscriber> {
        let status = self.client("mosquitto_pub", READY).args(["-r", "-m", READY]).status().await?;
        ensure!(status.success(), "mosquitto_pub failed ({status})");
        let mut client = self.client("mosquitto_sub", topic);
        let mut client =
            client.args(["-t", READY]).stdout(Stdio::piped()).spawn().context("cannot start mosquitto_sub")?;
        let lines = BufReader::new(client.stdout.take().context("mosquitto_sub has no output")?).lines();
        let mut subscriber = Subscriber { _client: client, lines };
        subscriber.expect(READY).await.map(|()| subscriber)
    }

    /// In order and at QoS 1, as fast as the broker takes them.
    pub(crate) async fn publish(&self, topic: &str, payloads: &[String]) -> Result<()> {
        for lines in payloads.chunks(LINES_PER_CLIENT) {
            let mut client = self.client("mosquitto_pub", topic);
            let mut client = client.arg("-l").stdin(Stdio::piped()).spawn().context("cannot start mosquitto_pub")?;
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

pub(crate) struct Subscriber {
    _client: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Subscriber {
    pub(crate) async fn expect(&mut self, payload: &str) -> Result<()> {
        let line = timeout(PUBLISH_DEADLINE, self.lines.next_line()).await.context("a message did not arrive")??;
        ensure!(line.as_deref() == Some(payload), "{line:?} arrived where {payload:?} was due");
        Ok(())
    }
}
