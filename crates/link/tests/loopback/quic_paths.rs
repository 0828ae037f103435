//! QUIC through a relay.

use std::time::{Duration, Instant};

use switchyard_link::{Class, Closed};
use switchyard_model::LinkTransport::Quic;
use tokio::time::timeout;

use crate::{
    relay::{Path, Relay},
    support::{End, Hub, in_time, number_of, numbered},
};

async fn link_over(path: Path) -> (End, End, Relay, Hub) {
    let mut hub = Hub::start().await;
    let relay = Relay::start(hub.addr, path).await;
    let (mut edge, mut far) = hub.link(Quic, relay.addr).await;
    // After a round trip, each side has all that the other sends at the end of a handshake.
    edge.tx.send(Class::Control, "ping".into());
    far.tx.send(Class::Control, far.rx.recv().await.unwrap());
    edge.rx.recv().await.unwrap();
    (edge, far, relay, hub)
}

#[tokio::test]
async fn the_first_answer_is_a_retry() {
    let (_edge, _far, relay, _hub) = link_over(Path::default()).await;
    let first = relay.first_answer.lock().unwrap().take().unwrap();
    assert_eq!(first[0] & 0b1011_0000, 0b1011_0000, "not a long header of type Retry");
}

#[tokio::test]
async fn a_link_follows_a_changed_source_address() {
    let (mut edge, mut far, relay, hub) = link_over(Path::default()).await;
    let source = relay.reroute(hub.addr).await;
    drop(hub);
    edge.tx.send(Class::Normal, "moved".into());
    far.tx.send(Class::Normal, in_time(far.rx.recv()).await.unwrap());
    assert_eq!(in_time(edge.rx.recv()).await.unwrap(), "moved");
    assert_eq!(far.tx.remote(), source);
}

#[tokio::test]
async fn only_a_sibling_router_resets_a_link_that_it_does_not_hold() {
    let (mut edge, _far, relay, _hub) = link_over(Path::default()).await;
    let unrelated = Hub::with(|listening| listening.cluster_secret = [8; 32]).await;
    relay.reroute(unrelated.addr).await;
    edge.tx.send(Class::Control, "beat".into());
    timeout(Duration::from_millis(300), edge.rx.recv()).await.unwrap_err();

    let sibling = Hub::start().await;
    relay.reroute(sibling.addr).await;
    edge.tx.send(Class::Control, "beat".into());
    assert_eq!(timeout(Duration::from_secs(10), edge.rx.recv()).await, Ok(Err(Closed::Reset)));
}

/// Frames of 600 bytes a second, from a standing start.
async fn rate(edge: &End, mut far: End, frames: u32) -> f64 {
    let started = Instant::now();
    (0..frames).for_each(|number| edge.tx.send(Class::Normal, numbered(number, 600)));
    for number in 0..frames {
        assert_eq!(number_of(&far.rx.recv().await.unwrap()), number);
    }
    f64::from(frames) / started.elapsed().as_secs_f64()
}

/// The round trip is so long that the path sets the rate, however busy the machine is. A window that stayed at its
/// first size would carry 50 frames a second here, and one that halves on loss far fewer.
#[tokio::test]
async fn the_window_grows_on_a_long_and_lossy_path() {
    let (edge, far, relay, _hub) = link_over(Path { round_trip: Duration::from_secs(1), ..Path::default() }).await;
    relay.lose(0.2);
    let rate = in_time(rate(&edge, far, 4000)).await;
    println!("{rate:.0} frames a second");
    assert!(rate > 70.0);
}

/// 512 kbit/s, with a deep queue.
const SLOW: Path = Path { round_trip: Duration::from_millis(50), bytes_per_second: Some(64_000) };

fn send_bulk(edge: &End) {
    (0..1000).for_each(|number| edge.tx.send(Class::Bulk, numbered(number, 4000)));
}

async fn receive(far: &mut End, frames: usize) {
    for _ in 0..frames {
        in_time(far.rx.recv()).await.unwrap();
    }
}

#[tokio::test]
async fn bulk_frames_do_not_fill_the_queue_of_a_slow_uplink() {
    let (edge, mut far, _relay, _hub) = link_over(SLOW).await;
    // Light traffic first, which must not earn the link a large window.
    for number in 0..80 {
        edge.tx.send(Class::Normal, numbered(number, 4000));
        receive(&mut far, 1).await;
    }
    send_bulk(&edge);
    for frames_between in [3, 10, 50] {
        receive(&mut far, frames_between).await;
        let sent_at = Instant::now();
        edge.tx.send(Class::Urgent, "help".into());
        while in_time(far.rx.recv()).await.unwrap() != "help" {}
        println!("an urgent frame took {:?}", sent_at.elapsed());
        assert!(sent_at.elapsed() < Duration::from_millis(2500));
    }
}

#[tokio::test]
async fn a_full_path_still_carries_the_reason_for_a_close() {
    let (edge, mut far, _relay, _hub) = link_over(SLOW).await;
    send_bulk(&edge);
    receive(&mut far, 30).await;
    edge.tx.close("shutting down");
    assert_eq!(timeout(Duration::from_secs(15), far.closed()).await, Ok(Closed::ByPeer("shutting down".into())));
}
