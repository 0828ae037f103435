use jiff::Timestamp;
use switchyard_federation_protocol::{
    Assembly, Cargo, Extension, Form, Frame, Header, Hello, Invite, Leg, Letter, Parcel, Piece, Request, Response,
    Sealed, SigningKey, Waybill, decode, encode, node_id, sha256, v1,
};
use switchyard_model::{MessageId, Priority};

fn key() -> SigningKey {
    SigningKey::from_bytes(&[1; 32])
}

fn check_v1(frame: &v1::Frame) {
    let _any_outcome = match frame {
        v1::Frame::Envelope { env, .. } => env.verify().is_ok(),
        v1::Frame::Sealed { sealed, .. } => sealed.open(&[2; 32]).is_ok(),
        v1::Frame::Advert { advert } => advert.verify(node_id(&key())).is_ok(),
        _ => true,
    };
}

/// A peer can sign anything, so what is under a signature is read though that fails.
fn check_inner(data: &[u8]) {
    let node = node_id(&key());
    let _any_outcome =
        (decode::<Request>(data), decode::<Response>(data), decode::<Letter>(data), decode::<Sealed>(data));
    match decode::<Cargo>(data) {
        Ok(Cargo::Parcel(parcel)) => {
            check_inner(&parcel.content);
            let _any_outcome = parcel.verify(node, node);
        }
        Ok(Cargo::Reply(reply)) => drop(reply.verify(node, node)),
        _ => {}
    }
}

pub fn check(data: &[u8]) {
    check_inner(data);
    let _any_outcome = str::from_utf8(data).map(str::parse::<Invite>);
    let Some(frame) = Frame::decode(data) else { return };
    let bytes = frame.encode();
    assert_eq!(
        Frame::decode(&bytes).map(|again| again.encode()),
        Some(bytes),
        "a frame does not read as it is written"
    );
    match frame {
        Frame::V1(frame) => check_v1(&frame),
        Frame::Extension(Extension::Carry { cargo, .. }) => check_inner(&cargo),
        Frame::Extension(Extension::Piece(piece)) => drop(Assembly::default().add(piece)),
        Frame::Extension(_) => {}
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let (node, at, content) = (node_id(&key()), Timestamp::UNIX_EPOCH, b"content".to_vec());
    let mut waybill = Waybill::new(&Header {
        id: MessageId(Default::default()),
        origin: node,
        form: Form::Gateway,
        priority: Priority::Normal,
        expires_at: at,
        hop_limit: 4,
        recipient: Some(node),
        content: sha256(&content),
        files: Vec::new(),
        token: vec![1],
    });
    waybill.attest(&key(), Leg { at, to: node, route: "in".to_owned(), withholds_emergency: false });
    let cargo = encode(&Cargo::Parcel(Parcel { waybill, content }));
    let request = encode(&Request::Exchange { service: "mail".to_owned(), body: vec![1] });
    let frames = [
        Extension::Hello(Hello { now: at, timeout_ms: 1, welcome: true }),
        Extension::Carry { number: 1, is_urgent: false, cargo, left_out: vec![1], run: Some(1) },
        Extension::Join { peer: "edge".to_owned(), secret: [3; 32] },
    ];
    let frames = frames.into_iter().chain(Piece::cut(1, false, &request).map(Extension::Piece)).map(Frame::from);
    let of_v1 = include_str!("v1_frames.hex").lines().map(|line| hex::decode(line).unwrap());
    frames.map(|frame| frame.encode()).chain(of_v1).chain([request.clone()]).collect()
}
