//! Reaches a peer: every address of its name, on QUIC first and then on Noise.

use std::{fmt, io, net::SocketAddr, sync::mpsc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use switchyard_model::{LinkTransport, NodeId, PeerAddress};
use tokio::{
    net::lookup_host,
    time::{Instant, sleep, timeout, timeout_at},
};

use crate::{HANDSHAKE_TIMEOUT, Handshaken, Identity, handshaken::HandshakeError, noise, quic};

const DIAL_TIMEOUT: Duration = Duration::from_secs(15);
/// How long QUIC is tried alone.
const QUIC_HEAD_START: Duration = Duration::from_millis(1500);
/// How long an address is tried before the next one joins it (RFC 8305).
const ADDRESS_HEAD_START: Duration = Duration::from_millis(250);
const MAX_ADDRESSES: usize = 8;

/// Each message includes its cause, since it is shown alone in a peer's status.
#[derive(Debug, thiserror::Error)]
pub enum DialError {
    #[error("cannot resolve {host}: {cause}")]
    Resolve { host: String, cause: io::Error },
    #[error("the node at {address} is {answered}, not the expected {expected}")]
    Impostor { address: SocketAddr, answered: NodeId, expected: NodeId },
    #[error("{}", list(.0))]
    Unreachable(Vec<FailedAttempt>),
}

impl DialError {
    /// Whether a node answered, and proved another key than the expected one or forged its proof.
    pub fn is_impostor(&self) -> bool {
        match self {
            Self::Impostor { .. } => true,
            Self::Unreachable(attempts) => attempts.iter().any(|it| matches!(it.error, HandshakeError::Forged)),
            Self::Resolve { .. } => false,
        }
    }
}

/// One address on one transport, and what went wrong there.
#[derive(Debug)]
pub struct FailedAttempt {
    transport: LinkTransport,
    address: SocketAddr,
    error: HandshakeError,
}

impl fmt::Display for FailedAttempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}: {}", self.transport, self.address, self.error)
    }
}

fn list(attempts: &[FailedAttempt]) -> String {
    match attempts {
        [] => format!("no answer in {} s", DIAL_TIMEOUT.as_secs()),
        _ => attempts.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "),
    }
}

/// Connects to the node `expected`, within 15 s. No other node learns who dialled.
pub async fn dial(identity: &Identity, address: &PeerAddress, expected: NodeId) -> Result<Handshaken, DialError> {
    let deadline = Instant::now() + DIAL_TIMEOUT;
    let addresses = timeout_at(deadline, resolve(address))
        .await
        .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
        .map_err(|cause| DialError::Resolve { host: address.host.clone(), cause })?;

    let (failed, failures) = mpsc::channel();
    let dialling = Dialling { identity, expected, addresses, failed };
    // Boxed, or the caller's task would keep the space for as long as the link lives.
    if let Ok(Some(handshaken)) = timeout_at(deadline, Box::pin(dialling.on(address.transport))).await {
        return Ok(handshaken);
    }
    let mut failures: Vec<FailedAttempt> = failures.try_iter().collect();
    // The same trouble then reads the same each time.
    failures.sort_by_key(|failure| (failure.transport != LinkTransport::Quic, failure.address));
    let impostor = failures.iter().find_map(|failure| match failure.error {
        HandshakeError::Impostor(answered) => {
            Some(DialError::Impostor { address: failure.address, answered, expected })
        }
        _ => None,
    });
    Err(impostor.unwrap_or(DialError::Unreachable(failures)))
}

async fn resolve(address: &PeerAddress) -> io::Result<Vec<SocketAddr>> {
    let addresses = alternate_families(lookup_host((address.host.as_str(), address.port)).await?);
    if addresses.is_empty() { Err(io::Error::other("it has no address")) } else { Ok(addresses) }
}

/// Keeps the resolver's preference, but a family that does not work here delays the other by one step only.
fn alternate_families(resolved: impl Iterator<Item = SocketAddr>) -> Vec<SocketAddr> {
    let mut ranked: Vec<(usize, SocketAddr)> = Vec::new();
    for address in resolved {
        if ranked.iter().all(|(_, other)| *other != address) {
            ranked.push((ranked.iter().filter(|(_, other)| other.is_ipv4() == address.is_ipv4()).count(), address));
        }
    }
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, address)| address).take(MAX_ADDRESSES).collect()
}

struct Dialling<'a> {
    identity: &'a Identity,
    expected: NodeId,
    addresses: Vec<SocketAddr>,
    failed: mpsc::Sender<FailedAttempt>,
}

impl Dialling<'_> {
    async fn on(&self, transport: Option<LinkTransport>) -> Option<Handshaken> {
        let transports = match transport {
            Some(transport) => vec![transport],
            None => vec![LinkTransport::Quic, LinkTransport::Noise],
        };
        first_success(transports, QUIC_HEAD_START, |transport| {
            first_success(self.addresses.clone(), ADDRESS_HEAD_START, move |address| self.attempt(transport, address))
        })
        .await
    }

    async fn attempt(&self, transport: LinkTransport, address: SocketAddr) -> Option<Handshaken> {
        let handshake = async {
            match transport {
                LinkTransport::Quic => quic::initiate(self.identity, address, self.expected).await,
                LinkTransport::Noise => noise::initiate(&self.identity.noise, address, self.expected).await,
            }
        };
        let outcome = timeout(HANDSHAKE_TIMEOUT, handshake).await.unwrap_or(Err(HandshakeError::Timeout));
        outcome.map_err(|error| self.failed.send(FailedAttempt { transport, address, error })).ok()
    }
}

/// Starts each candidate when one has failed or the one before has had its head start. The losers are dropped.
async fn first_success<C, T, F>(candidates: Vec<C>, head_start: Duration, start: impl Fn(C) -> F) -> Option<T>
where
    F: Future<Output = Option<T>>,
{
    let mut waiting = candidates.into_iter();
    let mut running = FuturesUnordered::new();
    loop {
        running.extend(waiting.next().map(&start));
        tokio::select! {
            biased;
            outcome = running.next() => {
                if let Some(success) = outcome? {
                    return Some(success);
                }
            }
            () = sleep(head_start), if waiting.len() > 0 => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn families_take_turns_from_the_resolvers_first() {
        let parse = |text: &'static str| text.split(' ').map(|address| address.parse::<SocketAddr>().unwrap());
        assert_eq!(
            alternate_families(parse("[::1]:1 [::1]:1 [::2]:1 [::3]:1 127.0.0.1:1 127.0.0.2:1")),
            parse("[::1]:1 127.0.0.1:1 [::2]:1 127.0.0.2:1 [::3]:1").collect::<Vec<_>>()
        );
    }

    #[tokio::test]
    async fn a_candidate_starts_after_a_head_start_or_a_failure() {
        const HOUR: u64 = 3_600_000;
        // Each candidate is the milliseconds that it takes, and what it yields.
        for (head_start, candidates, winner) in [
            (HOUR, vec![(30, Some('a')), (0, Some('b'))], Some('a')),
            (HOUR, vec![(30, None), (0, Some('b'))], Some('b')),
            (10, vec![(HOUR, Some('a')), (0, Some('b'))], Some('b')),
            (10, vec![(50, Some('a')), (0, None)], Some('a')),
            (10, vec![(50, None), (0, None)], None),
        ] {
            let race = first_success(candidates, Duration::from_millis(head_start), |(takes, outcome)| async move {
                sleep(Duration::from_millis(takes)).await;
                outcome
            });
            assert_eq!(timeout(Duration::from_secs(20), race).await, Ok(winner));
        }
    }
}
