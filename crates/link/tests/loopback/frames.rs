use std::time::Duration;

use bytes::Bytes;
use switchyard_link::{Class, Closed, MAX_FRAME_BYTES};
use switchyard_model::LinkTransport;
use tokio::time::timeout;

use crate::support::{EDGE, End, HUB, Hub, link, node_id, number_of, numbered, until};

on_both_transports!(
    both_sides_know_each_other_and_exchange_frames,
    each_class_keeps_its_order,
    an_urgent_frame_overtakes_a_bulk_backlog,
    carries_the_largest_frame,
    an_oversized_frame_closes_the_link,
    a_receiver_that_is_behind_holds_the_sender_back,
    silence_ends_with_a_frame,
);

async fn both_sides_know_each_other_and_exchange_frames(transport: LinkTransport) {
    let mut hub = Hub::start().await;
    let (dialled, accepted) = hub.shake(transport, hub.addr).await;
    assert_eq!((dialled.peer(), dialled.transport(), dialled.remote()), (node_id(HUB), transport, hub.addr));
    assert_eq!((accepted.peer(), accepted.transport()), (node_id(EDGE), transport));

    let (mut edge, mut far) = (End::start(dialled, 100), End::start(accepted, 100));
    for (class, frame) in Class::ALL.into_iter().zip(["hello", "", "x", "bye"]) {
        far.tx.send(class, frame.into());
        edge.tx.send(class, edge.rx.recv().await.unwrap());
        assert_eq!(far.rx.recv().await.unwrap(), frame);
    }
    assert_eq!(hub.refusals(), []);
}

async fn each_class_keeps_its_order(transport: LinkTransport) {
    let (edge, mut hub) = link(transport).await;
    for number in 0..4000 {
        edge.tx.send(Class::ALL[number % 4], numbered(number as u32, 4 + number * 37 % 3000));
    }
    let mut next = [0, 1, 2, 3];
    for _ in 0..4000 {
        let frame = hub.rx.recv().await.unwrap();
        let number = number_of(&frame) as usize;
        assert_eq!((number, frame.len()), (next[number % 4], 4 + number * 37 % 3000));
        next[number % 4] += 4;
    }
}

async fn an_urgent_frame_overtakes_a_bulk_backlog(transport: LinkTransport) {
    let (edge, mut hub) = link(transport).await;
    let bulk = numbered(0, 64 << 10);
    (0..1000).for_each(|_| edge.tx.send(Class::Bulk, bulk.clone()));
    hub.rx.recv().await.unwrap();
    edge.tx.send(Class::Urgent, "help".into());
    let mut ahead = 0;
    while hub.rx.recv().await.unwrap() != "help" {
        ahead += 1;
    }
    assert!(ahead < 32, "{ahead} bulk frames came first");
}

async fn carries_the_largest_frame(transport: LinkTransport) {
    let (edge, mut hub) = link(transport).await;
    let mut frame = (0..=250).collect::<Vec<u8>>().repeat(MAX_FRAME_BYTES / 250);
    frame.truncate(MAX_FRAME_BYTES);
    let frame = Bytes::from(frame);
    edge.tx.send(Class::Bulk, frame.clone());
    assert!(hub.rx.recv().await.unwrap() == frame);

    edge.tx.send(Class::Bulk, vec![0; MAX_FRAME_BYTES + 1].into());
    assert_eq!({ edge }.closed().await, Closed::Unsendable(MAX_FRAME_BYTES + 1));
}

async fn an_oversized_frame_closes_the_link(transport: LinkTransport) {
    let mut hub = Hub::start().await;
    let (dialled, accepted) = hub.shake(transport, hub.addr).await;
    let (mut edge, mut far) = (End::start(dialled, 1000), End::start(accepted, 1000));
    edge.tx.send(Class::Normal, numbered(1, 1000));
    edge.tx.send(Class::Normal, numbered(2, 1001));
    assert_eq!(far.rx.recv().await, Ok(numbered(1, 1000)));
    assert_eq!(far.rx.recv().await, Err(Closed::Oversized { declared: 1001, limit: 1000 }));
    let told = edge.closed().await;
    assert!(!told.is_oversized());
    assert_eq!(told.to_string().contains("1001 bytes"), transport == LinkTransport::Quic, "{told}");
}

async fn a_receiver_that_is_behind_holds_the_sender_back(transport: LinkTransport) {
    let (edge, mut hub) = link(transport).await;
    let mut sent = 0;
    while timeout(Duration::from_secs(2), edge.tx.room(Class::Normal)).await.is_ok() {
        edge.tx.send(Class::Normal, numbered(sent, 64 << 10));
        sent += 1;
        assert!(sent < 256, "16 MiB were taken though nothing was read");
    }
    assert_eq!(hub.tx.silence(), Duration::ZERO);
    for number in 0..sent {
        assert_eq!(number_of(&hub.rx.recv().await.unwrap()), number);
    }
    edge.tx.room(Class::Normal).await;
}

async fn silence_ends_with_a_frame(transport: LinkTransport) {
    let (edge, mut hub) = link(transport).await;
    until(|| hub.tx.silence() > Duration::from_millis(200)).await;
    let sent_at = std::time::Instant::now();
    edge.tx.send(Class::Control, "beat".into());
    hub.rx.recv().await.unwrap();
    assert!(hub.tx.silence() <= sent_at.elapsed());
    assert!(edge.tx.silence() > Duration::from_millis(200));
}
