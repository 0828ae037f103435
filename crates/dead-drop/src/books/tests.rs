use sha2::{Digest as _, Sha256};

use super::*;

const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn digest(number: u64) -> Digest {
    Sha256::digest(number.to_be_bytes())[..16].try_into().unwrap()
}

fn head(mailbox: u64, size: u64) -> DepositHead {
    DepositHead {
        id: [0; 32],
        mailbox: digest(mailbox),
        position: 0,
        corrects: None,
        outlived: None,
        size,
        share: None,
        once: false,
        accepted_at: START,
        delivered_at: None,
        read_at: None,
        expires_at: START,
    }
}

fn books() -> Books {
    Books::open(HashMap::new(), START).unwrap()
}

/// The books as the next transaction finds them.
fn reopened(books: Books, seconds: u64) -> Books {
    let mut read = books.read.clone();
    read.extend(books.close().0.into_iter().map(|account| (account.key, account.state)));
    Books::open(read, after(START, Duration::from_secs(seconds))).unwrap()
}

/// Deposits until refused, and returns what was taken and the refusal.
fn flood(books: &mut Books, mailbox: u64, shares: [u8; 2], terms: &DropTerms) -> (Vec<DepositHead>, NoEntry) {
    let mut taken = Vec::new();
    loop {
        match books.find_room(&head(mailbox, 1000), shares, terms).unwrap() {
            Ok(share) => taken.push(DepositHead { share: Some(share), ..head(mailbox, 1000) }),
            Err(refusal) => return (taken, refusal),
        }
        books.enter(StoredDeposit { head: taken.last().unwrap().clone(), sealed: Vec::new().into() }).unwrap();
    }
}

#[test]
fn one_source_fills_a_quarter_of_a_claim_key_and_of_the_store() {
    let terms = DropTerms { max_bytes_per_claim_key: 80_000, max_total_bytes: 160_000, ..DropTerms::default() };
    let mut books = books();
    let mut fill = |mailbox, shares| {
        let (taken, refusal) = flood(&mut books, mailbox, shares, &terms);
        (taken.len(), refusal)
    };
    assert_eq!(fill(1, [0, 1]), (20, NoEntry::Full(Rule::SourceShare)));
    assert_eq!(fill(2, [0, 1]), (20, NoEntry::Full(Rule::SourceShare)));
    assert_eq!(fill(3, [0, 1]), (0, NoEntry::Full(Rule::SourceShare)));
    assert_eq!(fill(1, [1, 2]).0, 10, "a source with one share in common with the flooder's still has the other");
    assert_eq!([fill(1, [3, 4]).0, fill(1, [5, 6]).0], [20, 20]);
    assert_eq!(fill(1, [7, 8]), (10, NoEntry::Full(Rule::ClaimKeyFull)));
    assert_eq!([fill(4, [9, 10]).0, fill(4, [11, 12]).0], [20, 20]);
    assert_eq!(fill(5, [13, 14]), (20, NoEntry::Full(Rule::StoreFull)));
}

#[test]
fn what_is_erased_gives_back_all_that_it_took_and_is_never_absent() {
    let terms = DropTerms { max_bytes_per_claim_key: 80_000, ..DropTerms::default() };
    let mut books = books();
    for round in 1..=2 {
        let (taken, _) = flood(&mut books, 1, [0, 1], &terms);
        assert_eq!((taken.len(), books.totals.emptied), (20, 0));
        taken.iter().for_each(|head| books.release(head, Removal::Deleted).unwrap());
        books = reopened(books, 0);
        assert_eq!((books.totals.held, books.totals.emptied, books.totals.removed["deleted"]), (0, 1, 20 * round));
        assert_eq!(books.totals.allowance, Allowance::default());
    }
    assert_eq!(books.past_of(&digest(1)).unwrap(), Negative::Expired);

    (100..1100).for_each(|mailbox| books.forget(&digest(mailbox)).unwrap());
    let books = reopened(books, 0);
    assert!((100..1100).all(|mailbox| books.past_of(&digest(mailbox)).unwrap() == Negative::Unknown));
    assert!((2000..3000).all(|mailbox| books.past_of(&digest(mailbox)).unwrap() == Negative::Absent));
}

#[test]
fn work_is_asked_only_over_the_rate_pays_once_gets_harder_and_runs_out() {
    let rate = Rate { messages: Some(2), bytes: None, period: Some(Period::from_secs(60)) };
    let terms = DropTerms { per_source: vec![rate], work_bits: 10, ..DropTerms::default() };
    let pay = |books: &mut Books, work: Option<u64>| {
        let work =
            work.map(|number| (Ticket { account: digest(1000 + number), expires_at: START }, 10 + number as u32));
        books.pay(&Toll { meter: digest(1), paid_meter: digest(2), bytes: 1, work }, &terms).unwrap()
    };
    let over = |work_bits| Err(NoEntry::OverRate { wait: Duration::from_secs(30), work_bits });
    let mut books = books();
    assert_eq!([pay(&mut books, Some(0)), pay(&mut books, None)], [Ok(()); 2]);
    assert_eq!(pay(&mut books, None), over(Some(10)));
    assert_eq!([pay(&mut books, Some(0)), pay(&mut books, Some(0))], [Ok(()), over(Some(10))]);
    assert!((1..17).all(|number| pay(&mut books, Some(number)).is_ok()));
    assert_eq!(pay(&mut books, None), over(Some(15)));
    assert_eq!(pay(&mut books, Some(99 << 32)), over(Some(15)), "work that was fetched while it was easy");
    assert_eq!([pay(&mut books, Some(17)), pay(&mut books, Some(18))], [Ok(()), over(None)]);
    assert_eq!(pay(&mut reopened(books, 30), None), Ok(()));
}

#[test]
fn a_deposit_larger_than_a_rate_waits_for_an_empty_meter() {
    let rates = [Rate { messages: None, bytes: Some(100), period: Some(Period::from_secs(10)) }];
    let mut books = books();
    assert_eq!(books.draw(digest(1), &rates, 1.0, 500).unwrap(), Ok(()));
    assert_eq!(books.draw(digest(1), &rates, 1.0, 500).unwrap(), Err(Duration::from_secs(10)));
    assert_eq!(books.changed[&digest(1)].forget_at, Some(after(START, Duration::from_secs(10))));
}
