//! Carries messages between nodes. `docs/federation.md` is the manual.
//!
//! ```text
//!             connect ─▶ link ─┬▶ inbound: verify, open, commit, answer ─▶ engine
//! roster ─▶ who is who         └◀ outbound: fit, seal, sign ◀─ lane fed:<peer> ◀─ steering ◀─ lane fed:@
//! ```
//!
//! A link is the same over either transport, whoever dialled. Any link takes messages in, and the one that holds the
//! peer's lane sends them. What routers must agree on is in the store.

mod cards;
mod clock;
mod connect;
mod discovery;
mod inbound;
mod invites;
mod join;
mod keyring;
mod link;
mod metrics;
mod outbound;
mod presence;
mod records;
mod roster;
mod status;
mod steering;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use prometheus_client::registry::Registry;
use switchyard_engine::{Engine, Exchange};
pub use switchyard_federation_protocol::{Invite, Joined};
use switchyard_federation_protocol::{SigningKey, node_id, v1};
use switchyard_link::{Identity, IdentityError, ListenError, Listener, Listening};
use switchyard_model::NodeId;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;

pub use crate::join::{JoinError, join};
use crate::roster::Roster;

const DRAIN_DEADLINE: Duration = Duration::from_secs(10);

/// Where a field is `None`, the node's `federation.listen` holds. With neither, the node only dials.
#[derive(Debug, Clone, Copy, Default)]
pub struct Listeners {
    pub quic: Option<SocketAddr>,
    pub noise: Option<SocketAddr>,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Identity(#[from] IdentityError),
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error("cannot read which peers have joined: {0}")]
    Store(#[from] switchyard_engine::Error),
}

/// Clones share it.
#[derive(Clone)]
pub struct Federation {
    node: Arc<Node>,
    bound: Listeners,
}

/// What this router's links share.
struct Node {
    engine: Engine,
    id: NodeId,
    identity: Identity,
    /// What RelayFabric nodes seal to, in hex.
    reference_sealed_key: String,
    exchanges: Vec<Arc<dyn Exchange>>,
    roster: watch::Sender<Arc<Roster>>,
    clock: clock::Clock,
    keyring: keyring::Keyring,
    cards: cards::Cards,
    presence: presence::Presence,
    allowances: inbound::Allowances,
    metrics: metrics::Metrics,
    links: TaskTracker,
}

impl Node {
    fn key(&self) -> &SigningKey {
        self.engine.keys().identity()
    }

    fn roster(&self) -> Arc<Roster> {
        self.roster.borrow().clone()
    }
}

impl Federation {
    pub async fn start(
        engine: Engine,
        listeners: Listeners,
        exchanges: Vec<Arc<dyn Exchange>>,
    ) -> Result<Self, StartError> {
        let node = Arc::new(Node {
            id: node_id(engine.keys().identity()),
            identity: Identity::new(engine.keys().identity())?,
            reference_sealed_key: hex::encode(v1::sealed_key_of(engine.keys().reference_sealing_key())),
            exchanges,
            roster: watch::Sender::new(Roster::load(&engine).await?.into()),
            clock: Default::default(),
            keyring: Default::default(),
            cards: Default::default(),
            presence: Default::default(),
            allowances: Default::default(),
            metrics: metrics::Metrics::new(),
            links: TaskTracker::new(),
            engine,
        });
        let (configured, counting) = (node.engine.served().settings().federation.listen, node.clone());
        let listening = Listening {
            quic: listeners.quic.or(configured),
            noise: listeners.noise.or(configured),
            cluster_secret: node.engine.keys().derive([b"quic"]),
            on_refusal: Arc::new(move |refusal| counting.metrics.count_refused_link(refusal.as_str())),
        };
        let listener = Listener::bind(&node.identity, listening).await?;
        let bound = Listeners { quic: listener.quic_addr(), noise: listener.noise_addr() };
        node.engine.spawn(roster::keep(node.clone()));
        node.engine.spawn(connect::accept(node.clone(), listener));
        node.engine.spawn(connect::dial_all(node.clone()));
        node.engine.spawn(steering::run(node.clone()));
        Ok(Self { node, bound })
    }

    pub fn quic_addr(&self) -> Option<SocketAddr> {
        self.bound.quic
    }

    pub fn noise_addr(&self) -> Option<SocketAddr> {
        self.bound.noise
    }

    pub fn registry(&self) -> &Registry {
        &self.node.metrics.registry
    }

    /// After [`Engine::begin_drain`]: resolves once every link has settled what it had sent, and closed.
    pub async fn drained(&self) {
        self.node.links.close();
        let _sent_again_later = tokio::time::timeout(DRAIN_DEADLINE, self.node.links.wait()).await;
    }
}
