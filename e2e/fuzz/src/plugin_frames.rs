use bytes::BytesMut;
use switchyard_plugin_protocol::{NodeCodec, PluginCodec};
use tokio_util::codec::{Decoder, Encoder};

/// The frames up to the first fault, if `data` arrives in pieces of that size.
fn frames<D: Decoder + Default>(data: &[u8], piece: usize) -> Vec<D::Item> {
    let (mut decoder, mut unread, mut frames) = (D::default(), BytesMut::new(), Vec::new());
    for piece in data.chunks(piece) {
        unread.extend_from_slice(piece);
        loop {
            match decoder.decode(&mut unread) {
                Ok(Some(frame)) => frames.push(frame),
                Ok(None) => break,
                Err(_) => return frames,
            }
        }
    }
    frames
}

fn written<T, E: Encoder<T> + Default>(frames: Vec<T>) -> Option<BytesMut> {
    let mut bytes = BytesMut::new();
    frames.into_iter().try_for_each(|frame| E::default().encode(frame, &mut bytes)).ok().map(|()| bytes)
}

fn check_way<D: Decoder + Default, E: Encoder<D::Item> + Default>(stream: &[u8]) {
    let whole = written::<_, E>(frames::<D>(stream, usize::MAX));
    assert_eq!(whole, written::<_, E>(frames::<D>(stream, 3)), "frames depend on how their bytes arrive");
    if let Some(bytes) = whole {
        assert_eq!(
            written::<_, E>(frames::<D>(&bytes, usize::MAX)),
            Some(bytes),
            "a frame does not read as it is written"
        );
    }
}

/// As a stream, and as the body of one frame, which spares the fuzzer its length.
pub fn check(data: &[u8]) {
    for stream in [data, &[&(data.len() as u32).to_be_bytes(), data].concat()] {
        check_way::<NodeCodec, PluginCodec>(stream);
        check_way::<PluginCodec, NodeCodec>(stream);
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    include_str!("plugin_frames.hex").lines().map(|line| hex::decode(line).unwrap()).collect()
}
