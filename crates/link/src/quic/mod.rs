//! QUIC, with the node keys as TLS 1.3 raw public keys.
//!
//! Each side opens one unidirectional stream for each class that it uses. The first byte of a stream names its class,
//! and frames follow. There are no other streams and no datagrams.

mod cluster;
mod endpoint;
mod socket;
mod streams;
mod tls;

pub(crate) use endpoint::{Server, initiate, respond, widen_window};
pub(crate) use streams::drive;
pub(crate) use tls::raw_key;
