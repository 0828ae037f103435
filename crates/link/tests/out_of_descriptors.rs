//! A program of its own, since it takes all of the process's file descriptors.

use std::{fs::File, io::Write, net::TcpStream, sync::Arc, time::Duration};

use ed25519_dalek::SigningKey;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use switchyard_link::{Identity, Listener, Listening, Refusal};
use tokio::{sync::mpsc, time::timeout};

#[tokio::test]
async fn the_listener_waits_for_a_free_descriptor() {
    let (refused, mut refusals) = mpsc::unbounded_channel();
    let listening = Listening {
        quic: None,
        noise: Some(([127, 0, 0, 1], 0).into()),
        cluster_secret: [0; 32],
        on_refusal: Arc::new(move |refusal| refused.send(refusal).unwrap()),
    };
    let listener = Listener::bind(&Identity::new(&SigningKey::from_bytes(&[1; 32])).unwrap(), listening).await.unwrap();
    let mut stream = TcpStream::connect(listener.noise_addr().unwrap()).unwrap();
    stream.write_all(b"not a handshake").unwrap();

    setrlimit(Resource::Nofile, Rlimit { current: Some(64), ..getrlimit(Resource::Nofile) }).unwrap();
    let taken: Vec<File> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
    let metrics = tokio::runtime::Handle::current().metrics();
    let wait = Duration::from_secs(1);
    timeout(wait, refusals.recv()).await.unwrap_err();
    assert!(metrics.worker_total_busy_duration(0) < wait / 2, "the listener spins");

    drop(taken);
    assert_eq!(timeout(30 * wait, refusals.recv()).await, Ok(Some(Refusal::Handshake)));
}
