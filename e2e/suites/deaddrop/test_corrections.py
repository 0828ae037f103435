"""A correction comes back with what it corrects, within one claim key, and never hides it."""

from harness import Key
from harness.drop import payload
from suites.deaddrop.parts import MIB, ids, other_id, verdict


def links(deposits):
    return [(each["id"], each["supersedes"], each["superseded_by"]) for each in deposits]


def test_either_half_brings_the_other(drop, key):
    wrong, unrelated = drop.put(key, b"5.5x"), drop.put(key)
    right = drop.put(key, b"0.99x", supersedes=wrong)
    pair = [(wrong, None, [right]), (right, wrong, [])]

    assert links(drop.collect(key, id=wrong)) == links(drop.collect(key, id=right)) == pair
    assert ids(drop.collect(key)) == [wrong, unrelated, right]

    drop.read(key, wrong, unrelated)
    unseen = drop.collect(key, unseen=True)
    assert links(unseen) == pair
    assert [(payload(each), each["state"]) for each in unseen] == [(b"5.5x", "read"), (b"0.99x", "delivered")]

    drop.read(key, right)
    assert drop.collect(key, unseen=True) == []


def test_a_chain_comes_back_whole_from_any_link(drop, key):
    chain = [drop.put(key)]
    for _ in range(5):
        chain.append(drop.put(key, supersedes=chain[-1]))
    for link in chain:
        assert ids(drop.collect(key, id=link)) == chain


def test_many_corrections_of_one_deposit_all_come_back(drop, key):
    original = drop.put(key)
    corrections = [drop.put(key, supersedes=original) for _ in range(30)]
    first, *rest = drop.collect(key, id=original)
    assert (first["id"], first["superseded_by"], ids(rest)) == (original, corrections, corrections)


def test_corrections_beyond_what_travels_together_hide_nothing(drop, key):
    original = drop.put(key)
    fan = [drop.put(key, supersedes=original) for _ in range(40)]
    first, *rest = drop.collect(key, id=original)
    assert (first["superseded_by"], first["more_corrections"], ids(rest)) == (fan[-32:], True, fan)
    assert {original, fan[0]} <= set(ids(drop.collect(key, id=fan[0])))

    chain = [drop.put(key)]
    for _ in range(40):
        chain.append(drop.put(key, supersedes=chain[-1]))
    assert ids(drop.collect(key, id=chain[0])) == chain[:18]
    assert ids(drop.collect(key)) == [original, *fan, *chain]


def test_large_junk_does_not_push_out_the_real_correction(drop, key):
    original = drop.put(key)
    real = drop.put(key, supersedes=original)
    junk = [drop.put(key, bytes(MIB), tier="sealed", supersedes=original) for _ in range(5)]
    assert set(ids(drop.collect(key, id=original))) == {original, real, *junk}


def test_a_deposit_that_outlives_its_correction_still_names_it(drop, key):
    original = drop.put(key)
    correction = drop.put(key, supersedes=original, once=True)
    drop.read(key, correction)
    assert links(drop.collect(key)) == [(original, None, [correction])]
    assert verdict(drop.ask("collect", key, id=correction)) == "EXPIRED"


def test_a_pair_is_together_on_each_page_that_has_either(drop, key):
    original = drop.put(key)
    between = [drop.put(key, bytes(MIB // 2), tier="sealed") for _ in range(10)]
    correction = drop.put(key, supersedes=original)

    pages = [ids(page["deposits"]) for page in drop.pages(key)]

    assert len(pages) > 1
    assert all((original in page) == (correction in page) for page in pages)
    assert [each for page in pages for each in page if each not in (original, correction)] == between
    assert original in pages[0]


def test_a_correction_after_the_cursor_brings_what_was_before_it(drop, key):
    original, _ = drop.put(key), drop.put(key)
    (page,) = drop.pages(key)
    correction = drop.put(key, supersedes=original)
    assert ids(drop.collect(key, cursor=page["resume_cursor"])) == [original, correction]


def test_a_correction_reaches_no_other_key_or_namespace(drop, key):
    original, stranger = drop.put(key), Key()
    foreign = drop.put(stranger, supersedes=original)
    elsewhere = drop.put(key, supersedes=original, namespace="concealed")
    groundless = drop.put(stranger, supersedes=other_id(original))

    assert links(drop.collect(key)) == links(drop.collect(key, id=original)) == [(original, None, [])]
    assert ids(drop.collect(stranger)) == [foreign, groundless]
    assert ids(drop.collect(stranger, id=foreign)) == [foreign]
    assert ids(drop.collect(key, namespace="concealed")) == [elsewhere]


def test_either_half_outlives_the_other(drop, key):
    original = drop.put(key)
    withdrawn, correction = drop.put(key, supersedes=original), drop.put(key, supersedes=original)

    drop.delete(key, withdrawn)
    assert links(drop.collect(key)) == [(original, None, [correction]), (correction, original, [])]

    drop.delete(key, original)
    assert links(drop.collect(key)) == [(correction, original, [])]
    assert verdict(drop.ask("collect", key, id=original)) == "EXPIRED"
