//! An adapter's Unix socket, and who may connect to it.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use rustix::process::{Pid, geteuid, getpgid};
use switchyard_model::layout::SOCKETS_FOLDER;
use tokio::net::{UnixListener, UnixStream};

use crate::{
    Berth, Host,
    connection::{self, Peer},
    handshake, lock,
};

/// After a failed accept, which mostly means that the process is out of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

pub(crate) fn path(data_dir: &Path, adapter: &str) -> PathBuf {
    data_dir.join(SOCKETS_FOLDER).join(format!("{adapter}.sock"))
}

/// Replaces whatever socket is there. The error is for operators.
pub(crate) fn bind(data_dir: &Path, adapter: &str, peer_uid: Option<u32>) -> Result<UnixListener, String> {
    let path = path(data_dir, adapter);
    let bind = || {
        let folder = path.parent().unwrap_or(data_dir);
        fs::create_dir_all(folder)?;
        fs::set_permissions(folder, Permissions::from_mode(0o711))?;
        if peer_uid.is_some() {
            // The other user must be able to pass through, though not to list or read anything.
            let mode = fs::metadata(data_dir)?.permissions().mode();
            if mode & 0o011 != 0o011 {
                fs::set_permissions(data_dir, Permissions::from_mode(mode | 0o011))?;
            }
        }
        remove(data_dir, adapter);
        let listener = UnixListener::bind(&path)?;
        fs::set_permissions(&path, Permissions::from_mode(if peer_uid.is_some() { 0o666 } else { 0o600 }))?;
        Ok(listener)
    };
    bind().map_err(|error: io::Error| match error.kind() {
        io::ErrorKind::InvalidInput => {
            format!("the path {} is too long for a socket; choose a shorter data directory", path.display())
        }
        _ => format!("cannot listen on {}: {error}", path.display()),
    })
}

pub(crate) fn remove(data_dir: &Path, adapter: &str) {
    let _absent = fs::remove_file(path(data_dir, adapter));
}

/// Serves connections until the adapter drains.
pub(crate) async fn accept(host: &Arc<Host>, berth: &Arc<Berth>, listener: UnixListener, peer_uid: Option<u32>) {
    let allowed = peer_uid.unwrap_or_else(|| geteuid().as_raw());
    while let Some(accepted) = berth.draining.run_until_cancelled(listener.accept()).await {
        match accepted.and_then(|(stream, _)| admit(host, berth, stream, allowed)) {
            Ok(()) => {}
            Err(error) => {
                tracing::warn!(adapter = &*berth.name, %error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

fn admit(host: &Arc<Host>, berth: &Arc<Berth>, stream: UnixStream, allowed: u32) -> io::Result<()> {
    let (adapter, peer) = (&*berth.name, stream.peer_cred()?);
    if peer.uid() != allowed {
        tracing::warn!(adapter, uid = peer.uid(), allowed, "refused a connection from another user");
        return Ok(());
    }
    // Plugins share the node's user, so only its process group tells one that the node started from another.
    let group = peer.pid().and_then(Pid::from_raw).and_then(|pid| getpgid(Some(pid)).ok());
    match group.and_then(|group| lock(&host.process_groups).get(&group).cloned()) {
        Some(owner) if owner != berth.name => {
            tracing::warn!(adapter, impostor = &*owner, "refused a connection from another adapter's process");
            host.tasks.spawn(handshake::turn_away(Box::new(stream), "this process was started as another plugin"));
        }
        Some(_) => connection::spawn(host, berth, Peer::Supervised, Box::new(stream)),
        None => connection::spawn(host, berth, Peer::Local, Box::new(stream)),
    }
    Ok(())
}
