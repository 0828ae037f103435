use std::io;

use crate::tls::TlsError;

/// Why a connection ended or never began. rumqttc's own errors can quote packets, so their text is not passed on.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("cannot reach the broker: {0}")]
    Network(io::Error),
    #[error(transparent)]
    TlsFiles(#[from] TlsError),
    #[error("TLS with the broker failed: {0}; check `broker`, `ca_file` and `client_cert_file`")]
    Tls(String),
    #[error(
        "the broker hung up or did not answer in MQTT; check the scheme and port of `broker`, `protocol`, \
         and whether it wants a client certificate"
    )]
    Handshake,
    #[error("the broker refused the login; check `username` and `password`")]
    Login,
    #[error("the broker does not speak this version of MQTT; change `protocol`")]
    Version,
    #[error("the broker refused the connection: {0}")]
    Refused(String),
    #[error("the broker ended the connection: {0}")]
    Dismissed(String),
    #[error("the broker closed the connection; if that keeps happening, another client may have the same `client_id`")]
    Closed,
    #[error("the broker did not answer in time")]
    Silent,
    #[error("the broker sent a packet that is malformed or out of turn")]
    Protocol,
    #[error("the broker has stopped reading")]
    Stalled,
    #[error("the packet has {bytes} bytes, and the broker's limit is {limit}")]
    TooLarge { bytes: usize, limit: usize },
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
        match error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()) {
            Some(refusal) => Self::Tls(refusal.to_string()),
            None if matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof) => {
                Self::Closed
            }
            None => Self::Network(error),
        }
    }
}

impl From<rumqttc::TlsError> for Failure {
    fn from(error: rumqttc::TlsError) -> Self {
        match error {
            rumqttc::TlsError::Io(error) => error.into(),
            other => Self::Tls(other.to_string()),
        }
    }
}

impl From<rumqttc::ClientError> for Failure {
    fn from(_: rumqttc::ClientError) -> Self {
        Self::Stalled
    }
}

impl From<rumqttc::v5::ClientError> for Failure {
    fn from(_: rumqttc::v5::ClientError) -> Self {
        Self::Stalled
    }
}
