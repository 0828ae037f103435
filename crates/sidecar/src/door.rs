//! The socket, and connections up to their `hello_ack`.

use std::{
    collections::VecDeque,
    fs::{self, Permissions},
    io,
    os::unix::{
        fs::{FileTypeExt, PermissionsExt},
        net,
    },
    path::Path,
    time::Duration,
};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use switchyard_plugin_protocol::{
    FrameError, HELLO_DEADLINE, Hello, HelloAck, HelloError, MAX_FRAME_BYTES, MAX_HELLO_BYTES, NodeCodec, NodeFrame,
    check_hello,
};
use tokio::{
    net::{UnixListener, UnixStream},
    time::{sleep, timeout},
};
use tokio_util::codec::{Encoder, FramedRead};
use tracing::{info, warn};

/// Of those that have yet to say `hello`, and again of those that wait for the answer.
const MAX_CONNECTIONS: usize = 32;
/// After a failed accept, which mostly means that the process is out of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_secs(5);

/// Replaces a socket that an earlier run left, and nothing else.
pub(crate) fn bind(path: &Path) -> Result<net::UnixListener, String> {
    let bind = || {
        match fs::symlink_metadata(path) {
            Ok(found) if !found.file_type().is_socket() => Err(io::Error::other("it exists and is not a socket")),
            Ok(_) if net::UnixStream::connect(path).is_ok() => Err(io::Error::other("another process listens there")),
            Ok(_) => fs::remove_file(path),
            Err(_) => Ok(()),
        }?;
        let listener = net::UnixListener::bind(path)?;
        // The plugin's image chooses its user. The folder, which only this pod mounts, is the access control.
        fs::set_permissions(path, Permissions::from_mode(0o666))?;
        listener.set_nonblocking(true)?;
        Ok(listener)
    };
    bind().map_err(|error: io::Error| format!("cannot listen on {}: {error}", path.display()))
}

pub(crate) struct Connection {
    pub(crate) frames: FramedRead<UnixStream, NodeCodec>,
    /// The same socket, for writes that never wait and for shutting it down.
    pub(crate) socket: net::UnixStream,
}

impl Connection {
    fn new(stream: UnixStream) -> io::Result<Self> {
        let socket = stream.into_std()?;
        let mut frames = FramedRead::new(UnixStream::from_std(socket.try_clone()?)?, NodeCodec::default());
        frames.decoder_mut().set_max_frame_bytes(MAX_HELLO_BYTES);
        Ok(Self { frames, socket })
    }

    /// The first write always fits the socket's buffer, so this fails only if the peer has gone.
    fn answer(&self, error: Option<String>) -> Result<(), FrameError> {
        let mut bytes = bytes::BytesMut::new();
        NodeCodec::default().encode(NodeFrame::HelloAck(HelloAck::plain(error)), &mut bytes)?;
        Ok(io::Write::write_all(&mut &self.socket, &bytes)?)
    }

    fn refuse(self, why: String) {
        warn!("refused a connection: {why}");
        self.answer(Some(why)).ok();
    }
}

pub(crate) struct Door {
    listener: UnixListener,
    name: String,
    greetings: FuturesUnordered<BoxFuture<'static, Option<(Hello, Connection)>>>,
    waiting: VecDeque<(Hello, Connection)>,
}

impl Door {
    pub(crate) fn new(listener: net::UnixListener, name: &str) -> io::Result<Self> {
        let (greetings, waiting) = Default::default();
        Ok(Self { listener: UnixListener::from_std(listener)?, name: name.to_owned(), greetings, waiting })
    }

    /// Returns when one more plugin has said a good `hello`. Cancelling it loses nothing.
    pub(crate) async fn knocked(&mut self) {
        loop {
            tokio::select! {
                accepted = self.listener.accept(), if self.greetings.len() < MAX_CONNECTIONS => {
                    self.greetings.push(match accepted.and_then(|(stream, _)| Connection::new(stream)) {
                        Ok(connection) => greet(connection, self.name.clone()).boxed(),
                        Err(error) => {
                            warn!("cannot accept a connection: {error}");
                            // It takes a place for a while, which paces the attempts.
                            sleep(ACCEPT_PAUSE).map(|()| None).boxed()
                        }
                    });
                }
                Some(greeted) = self.greetings.next() => if let Some(greeted) = greeted {
                    return self.enqueue(greeted);
                },
            }
        }
    }

    fn enqueue(&mut self, greeted: (Hello, Connection)) {
        info!("a plugin has said hello");
        self.waiting.push_back(greeted);
        // The oldest goes, because it is the likeliest to have died while it waited.
        if self.waiting.len() > MAX_CONNECTIONS
            && let Some((_, oldest)) = self.waiting.pop_front()
        {
            oldest.refuse("too many connections for this plugin".to_owned());
        }
    }

    pub(crate) fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Gives `hello_ack` to the plugin that has waited longest and is still there.
    pub(crate) fn welcome(&mut self) -> Option<(Hello, Connection)> {
        std::iter::from_fn(|| self.waiting.pop_front()).find(|(_, connection)| connection.answer(None).is_ok())
    }
}

async fn greet(mut connection: Connection, name: String) -> Option<(Hello, Connection)> {
    let checked = match timeout(HELLO_DEADLINE, connection.frames.next()).await {
        Ok(Some(first)) => check_hello(first, &name),
        // A connection that ends without a byte is a probe, and is not worth a line.
        Ok(None) => return None,
        Err(_) => Err(HelloError::Late),
    };
    match checked {
        Ok(hello) => {
            connection.frames.decoder_mut().set_max_frame_bytes(MAX_FRAME_BYTES);
            Some((hello, connection))
        }
        Err(why) => {
            connection.refuse(why.to_string());
            None
        }
    }
}
