//! Against a peer that spells out the wire format by itself.

use ed25519_dalek::{Signature, Signer};
use snow::{Builder, HandshakeState, TransportState};
use switchyard_link::{Class, Closed, MAX_FRAME_BYTES, Refusal};
use switchyard_model::{LinkTransport, NodeId};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::support::{EDGE, End, HUB, Hub, OTHER, any_port, dial_hub, in_time, key, node_id};

fn statement(static_key: &[u8]) -> Vec<u8> {
    [b"relayfabric-noise-static-v1:", static_key].concat()
}

fn proof(node: NodeId, signature: &[u8]) -> Vec<u8> {
    [b"\xa2\x67node_id\x78\x43", node.to_string().as_bytes(), b"\x63sig\x58\x40", signature].concat()
}

fn signed_proof(named: u8, signer: u8, static_key: &[u8]) -> Vec<u8> {
    proof(node_id(named), &key(signer).sign(&statement(static_key)).to_bytes())
}

/// A handshake state and its static public key.
fn begin(is_initiator: bool) -> (HandshakeState, Vec<u8>) {
    let builder = Builder::new("Noise_XX_25519_ChaChaPoly_BLAKE2s".parse().unwrap());
    let pair = builder.generate_keypair().unwrap();
    let builder = builder.local_private_key(&pair.private).unwrap();
    (if is_initiator { builder.build_initiator() } else { builder.build_responder() }.unwrap(), pair.public)
}

async fn put(stream: &mut TcpStream, write: impl FnOnce(&mut [u8]) -> Result<usize, snow::Error>) {
    let mut message = vec![0; 65_535];
    let length = write(&mut message).unwrap();
    stream.write_all(&[&(length as u16).to_be_bytes(), &message[..length]].concat()).await.unwrap();
}

async fn get(stream: &mut TcpStream, read: impl FnOnce(&[u8], &mut [u8]) -> Result<usize, snow::Error>) -> Vec<u8> {
    let mut message = vec![0; stream.read_u16().await.unwrap().into()];
    stream.read_exact(&mut message).await.unwrap();
    let mut plain = vec![0; message.len()];
    let length = read(&message, &mut plain).unwrap();
    plain[..length].to_vec()
}

/// Dials, checks the hub's proof, and sends what `prove` makes of our static key.
async fn connect(hub: &Hub, prove: impl Fn(&[u8]) -> Vec<u8>) -> (TcpStream, TransportState) {
    let mut stream = TcpStream::connect(hub.addr).await.unwrap();
    let (mut state, static_key) = begin(true);
    put(&mut stream, |out| state.write_message(&[], out)).await;
    let theirs = get(&mut stream, |message, out| state.read_message(message, out)).await;
    let signature = theirs.last_chunk().unwrap();
    assert_eq!(theirs, proof(node_id(HUB), signature));
    let signed = statement(state.get_remote_static().unwrap());
    key(HUB).verifying_key().verify_strict(&signed, &Signature::from_bytes(signature)).unwrap();
    put(&mut stream, |out| state.write_message(&prove(&static_key), out)).await;
    (stream, state.into_transport_mode().unwrap())
}

async fn linked() -> (TcpStream, TransportState, End) {
    let mut hub = Hub::start().await;
    let (stream, cipher) = connect(&hub, |static_key| signed_proof(EDGE, EDGE, static_key)).await;
    let accepted = in_time(hub.listener.accept()).await;
    assert_eq!(accepted.peer(), node_id(EDGE));
    (stream, cipher, End::start(accepted, usize::MAX))
}

#[tokio::test]
async fn frames_are_one_stream_however_it_is_cut() {
    let (mut stream, mut cipher, mut hub) = linked().await;
    let plain = [b"\0\0\0\x02hi\0\x01\0\0".as_slice(), &[9; 1 << 16]].concat();
    for piece in [&plain[..1], &[], &plain[1..8], &plain[8..65_527], &plain[65_527..]] {
        put(&mut stream, |out| cipher.write_message(piece, out)).await;
    }
    assert_eq!(hub.rx.recv().await.unwrap(), "hi");
    assert!(hub.rx.recv().await.unwrap() == plain[10..]);

    hub.tx.send(Class::Bulk, "b".into());
    hub.tx.send(Class::Control, "c".into());
    assert_eq!(get(&mut stream, |message, out| cipher.read_message(message, out)).await, b"\0\0\0\x01c\0\0\0\x01b");
}

#[tokio::test]
async fn a_length_alone_is_refused() {
    let (mut stream, mut cipher, mut hub) = linked().await;
    put(&mut stream, |out| cipher.write_message(&[0xff; 4], out)).await;
    assert_eq!(hub.closed().await, Closed::Oversized { declared: u32::MAX as usize, limit: MAX_FRAME_BYTES });
}

#[tokio::test]
async fn a_message_that_does_not_decrypt_closes_the_link() {
    for length in [0, 15, 40] {
        let (mut stream, _, mut hub) = linked().await;
        put(&mut stream, |_| Ok(length)).await;
        assert_eq!(hub.closed().await, Closed::Protocol("a message does not decrypt"));
    }
}

#[tokio::test]
async fn forged_proofs_are_refused() {
    // The neutral point as a key, for which this signature passes a lax check of any message.
    let neutral: [u8; 32] = std::array::from_fn(|at| u8::from(at == 0));
    type Forgery<'a> = &'a dyn Fn(&[u8]) -> Vec<u8>;
    let forgeries: [Forgery; 5] = [
        &|static_key| signed_proof(EDGE, OTHER, static_key),
        &|_| signed_proof(EDGE, EDGE, &[5; 32]),
        &|_| proof(NodeId(neutral), &[neutral, [0; 32]].concat()),
        &|_| Vec::new(),
        &|_| [b"\xa1\x61x".as_slice(), &[0x81; 900]].concat(),
    ];
    for forge in forgeries {
        let hub = Hub::start().await;
        let _connection = connect(&hub, forge).await;
        assert_eq!(in_time(hub.first_refusal()).await, Refusal::Handshake);
    }
}

#[tokio::test]
async fn a_wrong_responder_gets_no_third_message() {
    for named in [OTHER, HUB] {
        let listener = TcpListener::bind(any_port()).await.unwrap();
        let respond = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            let (mut state, static_key) = begin(false);
            assert_eq!(get(&mut stream, |message, out| state.read_message(message, out)).await, b"");
            put(&mut stream, |out| state.write_message(&signed_proof(named, OTHER, &static_key), out)).await;
            stream.read(&mut [0]).await.unwrap()
        };
        let (dialled, more) =
            tokio::join!(dial_hub(Some(LinkTransport::Noise), listener.local_addr().unwrap()), respond);
        assert_eq!((dialled.unwrap_err().is_impostor(), more), (true, 0));
    }
}
