//! The rows of the authority record.

use switchyard_store::AuthorityRow;

use crate::rig::*;

on_both_engines!(a_change_is_whole_or_absent_and_only_news_raises_the_version);

async fn a_change_is_whole_or_absent_and_only_news_raises_the_version(rig: Rig) {
    let row = |key: u8, kind, parent: u8| AuthorityRow {
        key: [key; 16],
        kind,
        parent: [parent; 16],
        place: (10 - key).into(),
        sealed: vec![key],
    };
    let keys = |rows: Vec<([u8; 16], Vec<u8>)>| rows.into_iter().map(|(_, sealed)| sealed[0]).collect::<Vec<_>>();
    let mut tx = rig.change_authority().await.unwrap();
    for row in [row(1, "cut", 0), row(2, "cut", 0), row(3, "cut", 0), row(4, "cut", 1), row(5, "head", 0)] {
        tx.put(&row).await.unwrap();
    }
    tx.commit(true).await.unwrap();
    let version = rig.authority_version().await.unwrap();
    assert_eq!(keys(rig.page_authority("cut", [0; 16], 8, 5).await.unwrap()), [2, 1]);

    for is_committed in [false, true] {
        let mut tx = rig.change_authority().await.unwrap();
        tx.delete_all("cut", [0; 16]).await.unwrap();
        assert_eq!(keys(rig.authority_rows(&[[1; 16], [9; 16]]).await.unwrap()), [1]);
        if is_committed {
            tx.commit(false).await.unwrap();
        }
    }
    assert_eq!(keys(rig.list_authority("cut", None).await.unwrap()), [4]);
    assert_eq!(rig.authority_version().await.unwrap(), version);
    rig.change_authority().await.unwrap().commit(true).await.unwrap();
    assert!(rig.authority_version().await.unwrap() > version && version > 0);
}
