//! The admin socket, and its file.

use std::{
    fs::{self, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::{Path, PathBuf},
};

use switchyard_api::{Principal, Rights};
use tokio::net::{UnixListener, UnixStream, unix::UCred};

use super::Peer;
use crate::access::Grants;

/// The size of `sun_path`, less its NUL.
const MAX_PATH_BYTES: usize = 107;

pub(super) struct AdminSocket {
    listener: UnixListener,
    path: PathBuf,
}

impl AdminSocket {
    pub(super) async fn bind(path: &Path, mode: u32) -> io::Result<Self> {
        if path.as_os_str().len() > MAX_PATH_BYTES {
            let cause = format!("a socket's path may have {MAX_PATH_BYTES} bytes; choose a shorter data directory");
            return Err(io::Error::other(cause));
        }
        if let Ok(found) = fs::symlink_metadata(path) {
            if !found.file_type().is_socket() {
                return Err(io::Error::other("something other than a socket is there; move it away"));
            }
            match UnixStream::connect(path).await {
                Ok(_) => {
                    return Err(io::Error::other("another node is listening there; give each its own data directory"));
                }
                Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path)?,
                Err(error) => return Err(error),
            }
        }
        let socket = Self { listener: UnixListener::bind(path)?, path: path.to_owned() };
        // Whoever connects before this is still turned away by their credentials.
        fs::set_permissions(path, Permissions::from_mode(mode))?;
        Ok(socket)
    }

    pub(super) async fn accept(&self) -> io::Result<(UnixStream, UCred)> {
        let (stream, _) = self.listener.accept().await?;
        let credentials = stream.peer_cred()?;
        Ok((stream, credentials))
    }
}

pub(super) fn peer_of(credentials: UCred) -> Peer {
    let uid = credentials.uid();
    if [0, nix::unistd::geteuid().as_raw()].contains(&uid) { Peer::Owner } else { Peer::OtherUser(uid) }
}

pub(super) async fn principal_of(credentials: UCred, grants: Grants) -> Option<Principal> {
    let (uid, gid) = (credentials.uid(), credentials.gid());
    if peer_of(credentials) == Peer::Owner {
        return Some(Principal { name: format!("user:{uid}"), rights: Rights::administrator(), expires_at: None });
    }
    tokio::task::spawn_blocking(move || grants.of_user(uid, gid)).await.ok()?
}

impl Drop for AdminSocket {
    fn drop(&mut self) {
        // If it stays, the next start replaces it.
        let _ = fs::remove_file(&self.path);
    }
}
