use super::*;

fn books() -> Books {
    let (now, meters) = (Timestamp::from_second(1_800_000_000).unwrap(), HashMap::new());
    Books { now, links: Vec::new(), link_count: 0, challenges: Vec::new(), meters, changes: Vec::new() }
}

fn person(id: &str) -> Person {
    Person { adapter: "net".to_owned(), native_ref: id.to_owned() }
}

fn pair(requester: &str, target: &str, name: &str) -> Pair {
    Pair { sides: [person(requester), person(target)], name: name.to_owned() }
}

impl Books {
    /// The code of a challenge is its id.
    fn answer(&mut self, sender: &str, code: i64) -> Proof {
        self.prove(&person(sender), &code.to_string(), |id| id.to_string())
    }

    fn link(&mut self, id: i64, requester: &str, target: &str, name: &str) {
        self.request_from_chat(id, pair(requester, target, name)).unwrap();
        assert_eq!(self.answer(target, id), Proof::Linked);
    }

    fn link_ids(&self) -> Vec<i64> {
        self.links.iter().map(|link| link.id).collect()
    }

    fn challenge_ids(&self) -> Vec<i64> {
        self.challenges.iter().map(|challenge| challenge.id).collect()
    }
}

#[test]
fn only_the_target_can_use_a_code_and_only_once() {
    let mut books = books();
    books.request_from_chat(1, pair("a", "b", "Ann")).unwrap();
    assert_eq!([books.answer("a", 1), books.answer("c", 1)], [Proof::Unexpected; 2]);
    assert_eq!([books.answer("b", 1), books.answer("b", 1)], [Proof::Linked, Proof::Unexpected]);
    assert_eq!(books.link_of(&person("a")), Some(&Link { id: 1, pair: pair("a", "b", "Ann") }));
}

#[test]
fn a_request_from_the_api_needs_both_sides() {
    let mut books = books();
    books.request_from_api(1, pair("a", "b", "Ann")).unwrap();
    assert_eq!([books.answer("b", 1), books.answer("b", 1)], [Proof::AwaitsOtherSide, Proof::Unexpected]);
    assert!(books.links.is_empty());
    assert_eq!(books.answer("a", 1), Proof::Linked);
}

#[test]
fn a_code_ends_after_fifteen_minutes_or_five_wrong_ones() {
    for (wait, wrong_codes, proof) in [(899, 4, Proof::Linked), (900, 0, Proof::Unexpected), (0, 5, Proof::Unexpected)]
    {
        let mut books = books();
        books.request_from_chat(1, pair("a", "b", "Ann")).unwrap();
        (0..wrong_codes).for_each(|_| assert_eq!(books.answer("b", 9), Proof::Wrong));
        books.now = after(books.now, Duration::from_secs(wait));
        assert_eq!(books.answer("b", 1), proof);
    }
}

#[test]
fn a_request_replaces_its_requesters_and_nobody_elses() {
    let mut books = books();
    for (id, requester) in [(1, "a"), (2, "stranger"), (3, "a")] {
        books.request_from_chat(id, pair(requester, "b", "Ann")).unwrap();
    }
    assert_eq!(books.challenge_ids(), [2, 3]);
    assert_eq!(books.answer("b", 3), Proof::Linked);
    assert!(books.challenges.is_empty());
}

#[test]
fn a_link_replaces_both_sides_old_ones() {
    let mut books = books();
    books.link(1, "a", "b", "Ann");
    books.link(2, "c", "d", "Cy");
    books.link(3, "e", "f", "Eve");
    books.link(4, "a", "d", "Ann");
    assert_eq!(books.link_ids(), [3, 4]);
}

#[test]
fn a_name_belongs_to_one_link_and_does_not_give_away_whose() {
    let mut books = books();
    books.request_from_chat(1, pair("c", "d", "ANN")).unwrap();
    books.link(2, "a", "b", "Ann");
    for target in ["b", "nobody"] {
        assert_eq!(books.request_from_chat(3, pair("stranger", target, "Ånn")), Err(Declined::NameTaken));
    }
    assert_eq!(books.answer("d", 1), Proof::NameTaken);
    assert_eq!((books.link_ids(), books.challenge_ids()), (vec![2], vec![]));
}

#[test]
fn a_target_gets_three_codes_an_hour_and_requesters_cannot_tell() {
    let mut books = books();
    books.request_from_chat(9, pair("4", "accomplice", "Ann")).unwrap();
    (1..=4).for_each(|id| books.request_from_chat(id, pair(&id.to_string(), "b", "Ann")).unwrap());
    assert_eq!(books.challenge_ids(), [1, 2, 3]);
    books.request_from_api(5, pair("a", "b", "Ann")).unwrap();
}

#[test]
fn requests_are_limited_by_requester_and_in_total_whatever_is_unlinked() {
    let mut books = books();
    (1..=3).for_each(|id| books.link(id, "a", "b", "Ann"));
    assert!(books.unlink(&person("a")));
    assert!(matches!(books.request_from_chat(4, pair("a", "c", "Ann")), Err(Declined::TooOften(_))));
    let mut request = |id: i64| books.request_from_chat(id, pair(&format!("r{id}"), &format!("t{id}"), "Ann"));
    assert_eq!((10..100).filter(|id| request(*id).is_ok()).count(), 57);
    books.now = after(books.now, Duration::from_secs(3660));
    books.link(5, "a", "c", "Ann");
}

#[test]
fn a_full_node_takes_only_replacements() {
    let mut books = books();
    books.link(1, "a", "b", "Ann");
    books.link_count = MAX_LINKS;
    assert_eq!(books.request_from_chat(2, pair("c", "d", "Cy")), Err(Declined::Full));
    books.link(3, "a", "c", "Ann");
}

#[test]
fn either_side_unlinks_and_takes_the_challenges_too() {
    for side in ["a", "b"] {
        let mut books = books();
        books.link(1, "a", "b", "Ann");
        books.request_from_chat(2, pair("a", "c", "Ann")).unwrap();
        books.request_from_chat(3, pair("d", "e", "Di")).unwrap();
        assert!(!books.unlink(&person("stranger")));
        assert!(books.unlink(&person(side)));
        assert_eq!((books.link_ids(), books.challenge_ids()), (vec![], vec![3]));
    }
}
