use std::time::{Duration, Instant};

use switchyard_link::{Class, Closed};
use switchyard_model::LinkTransport;

use crate::support::{End, Hub, dial_hub, link, number_of, numbered};

on_both_transports!(
    both_sides_learn_of_a_close,
    dropping_the_receiver_closes_the_link,
    finishing_delivers_what_is_queued,
    finishing_gives_up_on_a_peer_that_does_not_read,
    unread_control_frames_close_the_link,
    a_write_without_progress_closes_the_link,
    dropping_the_listener_keeps_links_and_takes_no_more,
);

async fn both_sides_learn_of_a_close(transport: LinkTransport) {
    let (mut edge, mut hub) = link(transport).await;
    hub.tx.close("blocked\n\x1b[0m");
    hub.tx.close("a second reason");
    assert_eq!(hub.rx.recv().await, Err(Closed::ByUs("blocked\n\x1b[0m".into())));
    let told = if transport == LinkTransport::Quic { "blocked  [0m" } else { "" };
    assert_eq!(edge.rx.recv().await, Err(Closed::ByPeer(told.into())));
    assert_eq!(edge.rx.recv().await, Err(Closed::ByPeer(told.into())));

    edge.tx.send(Class::Bulk, numbered(0, 1 << 20));
    edge.tx.room(Class::Bulk).await;
    edge.tx.finish().await;
}

async fn dropping_the_receiver_closes_the_link(transport: LinkTransport) {
    let (End { tx: _kept, rx }, mut hub) = link(transport).await;
    drop(rx);
    assert_eq!(hub.rx.recv().await, Err(Closed::ByPeer(String::new())));
}

async fn finishing_delivers_what_is_queued(transport: LinkTransport) {
    let (edge, mut hub) = link(transport).await;
    (0..400).for_each(|number| edge.tx.send(Class::ALL[number as usize % 4], numbered(number, 3000)));
    // Frames that the finishing side never takes must not cost it its own.
    hub.tx.send(Class::Normal, numbered(0, 100_000));
    let receive = async {
        let mut numbers = Vec::new();
        while let Ok(frame) = hub.rx.recv().await {
            numbers.push(number_of(&frame));
        }
        numbers.sort_unstable();
        numbers
    };
    let ((), numbers) = tokio::join!(edge.tx.finish(), receive);
    assert_eq!(numbers, Vec::from_iter(0..400));
    assert_eq!({ edge }.closed().await, Closed::ByUs(String::new()));
}

async fn finishing_gives_up_on_a_peer_that_does_not_read(transport: LinkTransport) {
    let (edge, _hub) = link(transport).await;
    let (frame, started) = (numbered(0, 1 << 20), Instant::now());
    (0..64).for_each(|_| edge.tx.send(Class::Bulk, frame.clone()));
    edge.tx.finish().await;
    assert!((3..20).contains(&started.elapsed().as_secs()), "{:?}", started.elapsed());
}

async fn unread_control_frames_close_the_link(transport: LinkTransport) {
    let (mut edge, _hub) = link(transport).await;
    let frame = numbered(0, 64 << 10);
    for _ in 0..512 {
        edge.tx.send(Class::Control, frame.clone());
        tokio::task::yield_now().await;
    }
    assert_eq!(edge.rx.recv().await, Err(Closed::Backlog));
}

async fn a_write_without_progress_closes_the_link(transport: LinkTransport) {
    let (mut edge, _hub) = link(transport).await;
    let (frame, started) = (numbered(0, 1 << 20), Instant::now());
    (0..64).for_each(|_| edge.tx.send(Class::Bulk, frame.clone()));
    edge.tx.room(Class::Bulk).await;
    assert_eq!(edge.rx.recv().await, Err(Closed::Stalled));
    assert!(started.elapsed() >= Duration::from_secs(30));
}

async fn dropping_the_listener_keeps_links_and_takes_no_more(transport: LinkTransport) {
    let mut hub = Hub::start().await;
    let addr = hub.addr;
    let (edge, mut far) = hub.link(transport, addr).await;
    drop(hub);
    tokio::task::yield_now().await;
    dial_hub(Some(transport), addr).await.unwrap_err();
    edge.tx.send(Class::Normal, "still here".into());
    assert_eq!(far.rx.recv().await.unwrap(), "still here");
}
