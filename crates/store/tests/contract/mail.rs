//! The rows of personal mail.

use switchyard_store::{MailFilter, MailRow, MailTable};

use crate::rig::*;

on_both_engines!(a_filter_takes_only_rows_that_meet_all_of_it, a_change_holds_whole_or_not_at_all);

fn row(number: u8, owner: u8, marks: i64) -> MailRow {
    let (kind, due) = ("kind".to_owned(), Some(at(number.into())));
    MailRow {
        key: [number; 16],
        kind,
        owner: [owner; 16],
        tag: [0; 16],
        marks,
        place: number.into(),
        due,
        sealed: vec![1],
    }
}

async fn a_filter_takes_only_rows_that_meet_all_of_it(rig: Rig) {
    let mut tx = rig.change_mail().await.unwrap();
    for (row, words) in [(row(1, 7, 3), &[1, 2][..]), (row(2, 7, 1), &[1]), (row(3, 8, 3), &[2])] {
        tx.put(MailTable::Index, &row).await.unwrap();
        tx.add_words(row.key, &words.iter().map(|word| [*word; 16]).collect::<Vec<_>>()).await.unwrap();
    }
    tx.commit().await.unwrap();

    let all = MailFilter { kind: "kind", ..MailFilter::default() };
    for (filter, expected) in [
        (MailFilter { newest_first: true, ..all.clone() }, vec![3, 2, 1]),
        (MailFilter { owner: Some([7; 16]), marks: 3, ..all.clone() }, vec![1]),
        (MailFilter { words: vec![[1; 16], [2; 16]], ..all.clone() }, vec![1]),
        (MailFilter { after: Some(1), before: Some(3), ..all.clone() }, vec![2]),
        (MailFilter { due_by: Some(at(2)), ..all.clone() }, vec![1, 2]),
        (MailFilter { kind: "other", ..all }, vec![]),
    ] {
        let rows = rig.read_mail().list(MailTable::Index, &filter, 9).await.unwrap();
        assert_eq!(rows.iter().map(|row| row.place).collect::<Vec<_>>(), expected, "{filter:?}");
    }
}

async fn a_change_holds_whole_or_not_at_all(rig: Rig) {
    for commits in [false, true] {
        let mut tx = rig.change_mail().await.unwrap();
        assert_eq!(tx.next_place(), 1);
        for table in MailTable::ALL {
            tx.put(table, &row(1, 7, 0)).await.unwrap();
        }
        if commits {
            tx.commit().await.unwrap()
        } else {
            drop(tx)
        }
        for table in MailTable::ALL {
            assert_eq!(rig.read_mail().get(table, [1; 16]).await.unwrap(), commits.then(|| row(1, 7, 0)));
        }
    }
    assert_eq!(rig.change_mail().await.unwrap().next_place(), 2);
}
