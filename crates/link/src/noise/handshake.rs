//! The Noise handshake, and the proof that ties a Noise static key to a node key.
//!
//! 1. The dialler sends an ephemeral key.
//! 2. The listener answers with its keys and its proof.
//! 3. Only if that proves the expected node, the dialler sends its static key and its proof.

use std::{io, net::SocketAddr};

use ed25519_dalek::{Signer, SigningKey};
use serde::{Deserialize, Serialize};
use snow::{Builder, HandshakeState};
use switchyard_model::NodeId;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use zeroize::Zeroizing;

use super::{Session, wire_message};
use crate::{
    Handshaken, IdentityError,
    handshaken::{Carrier, HandshakeError},
    identity::has_signed,
};

const PATTERN: &str = "Noise_XX_25519_ChaChaPoly_BLAKE2s";
const PROOF_CONTEXT: &[u8] = b"relayfabric-noise-static-v1:";
/// The longest message has 244 bytes today. This leaves space for more keys in the proof, and refuses HTTP and TLS at
/// their second byte.
const MAX_MESSAGE_BYTES: usize = 1024;

/// The payload of messages 2 and 3.
#[derive(Serialize, Deserialize)]
struct Proof {
    node_id: NodeId,
    #[serde(with = "serde_bytes")]
    sig: Vec<u8>,
}

/// A Noise static key, which lives as long as the process, and the node key's word for it.
pub(crate) struct StaticKey {
    private: Zeroizing<Vec<u8>>,
    proof: Vec<u8>,
}

impl StaticKey {
    pub(crate) fn generate(key: &SigningKey, node_id: NodeId) -> Result<Self, IdentityError> {
        let pair = builder().and_then(|builder| builder.generate_keypair()).map_err(IdentityError::new)?;
        let sig = key.sign(&[PROOF_CONTEXT, &pair.public].concat()).to_vec();
        let proof = cbor4ii::serde::to_vec(Vec::new(), &Proof { node_id, sig }).map_err(IdentityError::new)?;
        Ok(Self { private: Zeroizing::new(pair.private), proof })
    }
}

fn builder<'a>() -> Result<Builder<'a>, snow::Error> {
    Ok(Builder::new(PATTERN.parse()?))
}

pub(crate) async fn initiate(
    key: &StaticKey,
    remote: SocketAddr,
    expected: NodeId,
) -> Result<Handshaken, HandshakeError> {
    let mut stream = TcpStream::connect(remote).await?;
    let mut state = builder()?.local_private_key(&key.private)?.build_initiator()?;
    send(&mut stream, &mut state, &[]).await?;
    let peer = proven_node(&mut state, &receive(&mut stream).await?)?;
    if peer != expected {
        return Err(HandshakeError::Impostor(peer));
    }
    send(&mut stream, &mut state, &key.proof).await?;
    complete(peer, stream, remote, state)
}

pub(crate) async fn respond(
    key: &StaticKey,
    mut stream: TcpStream,
    remote: SocketAddr,
) -> Result<Handshaken, HandshakeError> {
    let first = receive(&mut stream).await?;
    let mut state = builder()?.local_private_key(&key.private)?.build_responder()?;
    // With no space for a payload, since message 1 has none.
    state.read_message(&first, &mut [])?;
    send(&mut stream, &mut state, &key.proof).await?;
    let peer = proven_node(&mut state, &receive(&mut stream).await?)?;
    complete(peer, stream, remote, state)
}

fn complete(
    peer: NodeId,
    stream: TcpStream,
    remote: SocketAddr,
    state: HandshakeState,
) -> Result<Handshaken, HandshakeError> {
    let session = Session::new(stream, remote, state.into_stateless_transport_mode()?)?;
    Ok(Handshaken::new(peer, Carrier::Noise(Box::new(session))))
}

fn proven_node(state: &mut HandshakeState, message: &[u8]) -> Result<NodeId, HandshakeError> {
    let mut payload = vec![0; message.len()];
    let length = state.read_message(message, &mut payload)?;
    let proof: Proof = cbor4ii::serde::from_slice(&payload[..length])
        .map_err(|_| HandshakeError::failed("its proof of identity is malformed"))?;
    match state.get_remote_static() {
        Some(key) if has_signed(proof.node_id, &[PROOF_CONTEXT, key].concat(), &proof.sig) => Ok(proof.node_id),
        _ => Err(HandshakeError::Forged),
    }
}

async fn send(stream: &mut TcpStream, state: &mut HandshakeState, payload: &[u8]) -> Result<(), HandshakeError> {
    let wire = wire_message(MAX_MESSAGE_BYTES, |buffer| state.write_message(payload, buffer))?;
    Ok(stream.write_all(&wire).await?)
}

async fn receive(stream: &mut TcpStream) -> Result<Vec<u8>, HandshakeError> {
    let length = usize::from(stream.read_u16().await?);
    if length > MAX_MESSAGE_BYTES {
        return Err(HandshakeError::failed("it does not speak the link protocol"));
    }
    let mut message = vec![0; length];
    stream.read_exact(&mut message).await?;
    Ok(message)
}

impl From<snow::Error> for HandshakeError {
    fn from(error: snow::Error) -> Self {
        Self::Failed(format!("the Noise handshake failed: {error}"))
    }
}

impl From<io::Error> for HandshakeError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset => {
                Self::failed("it hung up during the handshake")
            }
            _ => Self::failed(error),
        }
    }
}
