//! A UDP relay for one dialler, which stands in for a NAT, a load balancer and a bad path.

use std::{
    collections::VecDeque,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::{
    net::UdpSocket,
    sync::watch,
    task::JoinSet,
    time::{Instant, sleep_until},
};

use crate::support::any_port;

/// The same in both directions.
#[derive(Clone, Copy, Default)]
pub(crate) struct Path {
    pub(crate) round_trip: Duration,
    /// A bottleneck, whose queue drops what would wait for longer than `QUEUE`.
    pub(crate) bytes_per_second: Option<u32>,
}

const QUEUE: Duration = Duration::from_secs(5);

pub(crate) struct Relay {
    pub(crate) addr: SocketAddr,
    /// The first datagram that came back.
    pub(crate) first_answer: Arc<Mutex<Option<Vec<u8>>>>,
    route: watch::Sender<Route>,
    _task: JoinSet<()>,
}

#[derive(Clone)]
struct Route {
    from: Arc<UdpSocket>,
    to: SocketAddr,
    loss: f64,
}

impl Route {
    async fn to(to: SocketAddr) -> Self {
        Self { from: Arc::new(socket().await), to, loss: 0.0 }
    }
}

async fn socket() -> UdpSocket {
    let socket = UdpSocket::bind(any_port()).await.unwrap();
    socket2::SockRef::from(&socket).set_recv_buffer_size(4 << 20).unwrap();
    socket
}

impl Relay {
    pub(crate) async fn start(to: SocketAddr, path: Path) -> Self {
        let front = socket().await;
        let (route, routes) = watch::channel(Route::to(to).await);
        let mut relay =
            Self { addr: front.local_addr().unwrap(), first_answer: Arc::default(), route, _task: JoinSet::new() };
        relay._task.spawn(run(front, routes, path, relay.first_answer.clone()));
        relay
    }

    /// Drops this share of the datagrams from now on.
    pub(crate) fn lose(&self, loss: f64) {
        self.route.send_modify(|route| route.loss = loss);
    }

    /// Sends to `to` from a new source address, which it returns.
    pub(crate) async fn reroute(&self, to: SocketAddr) -> SocketAddr {
        let route = Route::to(to).await;
        let source = route.from.local_addr().unwrap();
        self.route.send_replace(route);
        source
    }
}

async fn run(front: UdpSocket, mut routes: watch::Receiver<Route>, path: Path, first: Arc<Mutex<Option<Vec<u8>>>>) {
    let (mut up, mut down) = (Direction::new(path, 1), Direction::new(path, 2));
    let (mut asked, mut answered) = ([0; 2048], [0; 2048]);
    let mut dialler = None;
    loop {
        let route = routes.borrow_and_update().clone();
        tokio::select! {
            Ok((length, source)) = front.recv_from(&mut asked) => {
                dialler = Some(source);
                up.enter(&asked[..length], route.loss);
            }
            Ok(length) = route.from.recv(&mut answered) => {
                first.lock().unwrap().get_or_insert_with(|| answered[..length].to_vec());
                down.enter(&answered[..length], route.loss);
            }
            datagram = up.leave() => drop(route.from.send_to(&datagram, route.to).await),
            datagram = down.leave() => drop(front.send_to(&datagram, dialler.unwrap()).await),
            Ok(()) = routes.changed() => {}
        }
    }
}

struct Direction {
    path: Path,
    random: StdRng,
    busy_until: Instant,
    underway: VecDeque<(Instant, Vec<u8>)>,
}

impl Direction {
    fn new(path: Path, seed: u64) -> Self {
        Self { path, random: StdRng::seed_from_u64(seed), busy_until: Instant::now(), underway: VecDeque::new() }
    }

    fn enter(&mut self, datagram: &[u8], loss: f64) {
        let now = Instant::now();
        if self.random.random_bool(loss) || self.busy_until > now + QUEUE {
            return;
        }
        let takes = self.path.bytes_per_second.map(|rate| Duration::from_secs(datagram.len() as u64) / rate);
        self.busy_until = self.busy_until.max(now) + takes.unwrap_or_default();
        self.underway.push_back((self.busy_until + self.path.round_trip / 2, datagram.to_vec()));
    }

    async fn leave(&mut self) -> Vec<u8> {
        match self.underway.front() {
            None => std::future::pending().await,
            Some(&(due, _)) if due > Instant::now() => sleep_until(due).await,
            Some(_) => {}
        }
        self.underway.pop_front().unwrap().1
    }
}
