//! Where a radio is, and opening it.

use std::{
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::termios::ControlModes;
use serial2_tokio::{SerialPort, Settings};
use tokio::{net::TcpStream, time::timeout};
use url::{Host, Url};

use crate::{Framing, Wire};

const DEFAULT_BAUD: u32 = 115_200;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Connection {
    Serial { path: PathBuf, baud: u32 },
    Tcp { host: String, port: u16 },
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConnectionError {
    #[error("`connection` must be like serial:///dev/ttyUSB0, serial:///dev/ttyUSB0?baud=115200 or tcp://HOST:PORT")]
    Malformed,
    #[error("`connection`: Bluetooth is not supported; connect the radio by USB or Wi-Fi")]
    Bluetooth,
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot open {}: {cause}; {}", path.display(), remedy(cause))]
    Serial { path: PathBuf, cause: io::Error },
    #[error("cannot reach the radio at {host}:{port}: {cause}; check its address, and that its Wi-Fi is on")]
    Tcp { host: String, port: u16, cause: io::Error },
}

fn remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        ErrorKind::NotFound => "plug the radio in, and take its path from /dev/serial/by-id",
        ErrorKind::PermissionDenied => "add this user to the device's group, which is usually dialout",
        ErrorKind::ResourceBusy => "stop the program that has it open, such as ModemManager",
        _ => "check that this is the radio's serial port",
    }
}

impl Connection {
    pub fn parse(text: &str, default_port: u16) -> Result<Self, ConnectionError> {
        let text = text.trim();
        let (scheme, rest) = text.split_once("://").unwrap_or(("serial", text));
        let parsed = match scheme.to_ascii_lowercase().as_str() {
            "serial" => Self::serial(rest),
            "tcp" => Self::tcp(text, default_port),
            "ble" | "bluetooth" => return Err(ConnectionError::Bluetooth),
            _ => None,
        };
        parsed.ok_or(ConnectionError::Malformed)
    }

    fn serial(text: &str) -> Option<Self> {
        let (path, baud) = match text.split_once('?') {
            Some((path, query)) => (path, query.strip_prefix("baud=")?.parse().ok().filter(|baud| *baud > 0)?),
            None => (text, DEFAULT_BAUD),
        };
        path.starts_with('/').then(|| Self::Serial { path: path.into(), baud })
    }

    fn tcp(text: &str, default_port: u16) -> Option<Self> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.path(), "" | "/") && url.query().is_none())?;
        let host = match url.host().filter(|_| url.username().is_empty() && url.password().is_none())? {
            Host::Ipv6(address) => address.to_string(),
            other => other.to_string(),
        };
        Some(Self::Tcp { host, port: url.port().unwrap_or(default_port) })
    }

    pub async fn open(&self, framing: Framing) -> Result<Wire, OpenError> {
        match self {
            Self::Serial { path, baud } => match open_serial(path, *baud) {
                Ok(port) => Ok(Wire::lossy(port, framing)),
                Err(cause) => Err(OpenError::Serial { path: path.clone(), cause }),
            },
            Self::Tcp { host, port } => match open_tcp(host, *port).await {
                Ok(stream) => Ok(Wire::reliable(stream, framing)),
                Err(cause) => Err(OpenError::Tcp { host: host.clone(), port: *port, cause }),
            },
        }
    }
}

fn open_serial(path: &Path, baud: u32) -> io::Result<SerialPort> {
    SerialPort::open(path, |mut settings: Settings| {
        settings.set_raw();
        settings.set_baud_rate(baud)?;
        // Dropping DTR at each close would reset many boards.
        settings.as_termios_mut().c_cflag &= !ControlModes::HUPCL.bits();
        Ok(settings)
    })
}

async fn open_tcp(host: &str, port: u16) -> io::Result<TcpStream> {
    let stream =
        timeout(CONNECT_TIMEOUT, TcpStream::connect((host, port))).await.map_err(|_| ErrorKind::TimedOut)??;
    stream.set_nodelay(true)?;
    Ok(stream)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_people_write() {
        let parse = |text| Connection::parse(text, 5000);
        let serial = |baud| Ok(Connection::Serial { path: "/dev/ttyUSB0".into(), baud });
        let tcp = |host: &str, port| Ok(Connection::Tcp { host: host.to_owned(), port });
        assert_eq!([" /dev/ttyUSB0\r\n", "Serial:///dev/ttyUSB0"].map(parse), [serial(115_200), serial(115_200)]);
        assert_eq!(parse("serial:///dev/ttyUSB0?baud=9600"), serial(9600));
        assert_eq!(["tcp://radio.lan/", "TCP://[::1]:7"].map(parse), [tcp("radio.lan", 5000), tcp("::1", 7)]);
        assert_eq!(parse("ble://AA:BB"), Err(ConnectionError::Bluetooth));
        for text in ["", "radio.lan", "serial://dev/ttyUSB0", "tcp://", "tcp://a:70000", "tcp://me@a", "/dev/x?baud=0"]
        {
            assert_eq!(parse(text), Err(ConnectionError::Malformed), "{text}");
        }
    }

    #[test]
    fn a_port_that_may_not_be_opened_is_named_with_the_remedy() {
        let error = OpenError::Serial { path: "/dev/ttyUSB0".into(), cause: ErrorKind::PermissionDenied.into() };
        assert!(["/dev/ttyUSB0", "dialout"].iter().all(|word| error.to_string().contains(word)));
    }
}
