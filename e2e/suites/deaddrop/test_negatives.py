"""Which kind of no: ABSENT, EXPIRED and DENIED, and UNKNOWN where the store has forgotten."""

import pytest

from harness import Key, wait_equal, wait_for
from suites.deaddrop.parts import but_for_time, forged, ids, other_id, refusal, verdict, wait_verdict


def test_what_was_never_here_is_absent(drop, key):
    assert verdict(drop.ask("collect", key)) == "ABSENT"
    assert verdict(drop.ask("collect", key, unseen=True)) == "ABSENT"
    assert verdict(drop.post("collect", forged(drop, key))) == "ABSENT"

    invented = other_id(drop.put(key))
    assert verdict(drop.ask("collect", key, id=invented)) == "ABSENT"
    assert drop.read(key, invented) == drop.delete(key, invented) == ["ABSENT"]
    assert verdict(drop.ask("collect", key, namespace="team")) == "ABSENT"


@pytest.mark.parametrize("ending", ["expired", "deleted", "read once", "taken down"])
def test_what_has_gone_is_expired(shared_site, drop, key, ending):
    gone = drop.put(key, ttl_secs=1 if ending == "expired" else 600, once=ending == "read once")
    if ending == "expired":
        wait_verdict(drop, key, "EXPIRED")
    elif ending == "deleted":
        assert drop.delete(key, gone) == ["DELETED"]
    elif ending == "read once":
        assert drop.read(key, gone) == ["READ"]
    else:
        shared_site.api.post("/v1/dead-drop/takedowns", {"ids": [gone], "rule": "OTHER"})

    for selection in ({}, {"id": gone}, {"unseen": True}):
        assert verdict(drop.ask("collect", key, **selection)) == "EXPIRED"
    assert drop.read(key, gone) == drop.delete(key, gone) == ["EXPIRED"]
    assert verdict(drop.post("collect", forged(drop, key))) == "EXPIRED"

    later = drop.put(key)
    assert ids(drop.collect(key)) == [later]
    assert verdict(drop.ask("collect", key, id=gone)) == "EXPIRED"


@pytest.mark.parametrize("action", ["collect", "read", "delete"])
def test_a_failed_proof_on_a_key_that_holds_something_is_denied(drop, key, action):
    held = drop.put(key, b"not for you")
    fields = {} if action == "collect" else {"ids": [held]}
    wrong_signature = forged(drop, key, action)
    wrong_key = Key().prove(drop.nonce(key.claim, action))

    for proof in (wrong_signature, wrong_key):
        answer = drop.post(action, proof | fields)
        assert verdict(answer) == "DENIED"
        assert answer.json.keys().isdisjoint({"deposits", "outcomes"})

    (deposit,) = drop.collect(key, unseen=True)
    assert deposit["id"] == held


def test_the_id_of_another_key_is_denied(drop, key):
    held = drop.put(key)
    penniless, neighbour = Key(), Key()
    drop.put(neighbour)

    for other in (penniless, neighbour):
        assert verdict(drop.ask("collect", other, id=held)) == "DENIED"
        assert drop.read(other, held) == drop.delete(other, held) == ["DENIED"]

    assert ids(drop.collect(key, unseen=True)) == [held]


def test_each_id_of_one_request_has_its_own_outcome(drop, key):
    for settle, done in ((drop.read, "READ"), (drop.delete, "DELETED")):
        mine, gone, theirs = drop.put(key), drop.put(key), drop.put(Key())
        drop.delete(key, gone)
        assert settle(key, theirs, mine, other_id(mine), gone) == ["DENIED", done, "ABSENT", "EXPIRED"]


def test_nothing_unseen_is_an_empty_list(drop, key):
    drop.read(key, drop.put(key))
    assert drop.collect(key, unseen=True) == []


@pytest.mark.parametrize("namespace", ["concealed", "hush"])
@pytest.mark.parametrize("action", ["collect", "read", "delete"])
def test_a_concealed_namespace_answers_every_stranger_alike(drop, namespace, action):
    unused, holding, emptied = Key(), Key(), Key()
    held, gone = drop.put(holding, namespace=namespace), drop.put(emptied, namespace=namespace)
    drop.delete(emptied, gone)

    answers = []
    for key, known in ((unused, other_id(held)), (holding, held), (emptied, gone)):
        selections = [{"namespace": namespace}, {"namespace": namespace, "id": known}, {}, {"id": known}]
        selections = selections if action == "collect" else [{"ids": [known]}]
        proofs = [forged(drop, key, action), Key().prove(drop.nonce(key.claim, action))]
        answers.append([drop.post(action, proof | selection) for proof in proofs for selection in selections])

    assert {verdict(answer) for row in answers for answer in row} == {"ABSENT"}
    never, here, once_here = ([but_for_time(answer) for answer in row] for row in answers)
    assert never == here == once_here
    assert ids(drop.collect(holding, namespace=namespace, unseen=True)) == [held]
    assert verdict(drop.ask("collect", emptied, namespace=namespace)) == "EXPIRED"


def test_a_concealed_id_is_absent_to_every_other_key(drop, key):
    held, gone = drop.put(key, namespace="concealed"), drop.put(key, namespace="concealed")
    drop.delete(key, gone)
    stranger, asked = Key(), [held, gone, other_id(held)]

    for namespace in ("concealed", "default"):
        answers = [drop.ask("collect", stranger, namespace=namespace, id=each) for each in asked]
        assert verdict(answers[0]) == "ABSENT"
        assert but_for_time(answers[0]) == but_for_time(answers[1]) == but_for_time(answers[2])
    assert drop.read(stranger, *asked) == drop.delete(stranger, *asked) == ["ABSENT"] * 3
    assert drop.read(key, *asked) == ["READ", "EXPIRED", "ABSENT"]


def test_a_namespace_keeps_its_own_deposits(drop, key):
    left = {namespace: drop.put(key, namespace=namespace) for namespace in ("default", "team", "concealed")}
    for namespace, only in left.items():
        assert [(each["id"], each["namespace"]) for each in drop.collect(key, namespace=namespace)] == [
            (only, namespace)
        ]
    assert ids(drop.collect(key)) == [left["default"]]
    assert verdict(drop.post("collect", forged(drop, key) | {"namespace": "team"})) == "DENIED"


def test_removing_a_namespace_neither_loses_nor_reveals_its_deposits(site, key):
    held = site.configure(namespaces=[{"name": "hush", "concealed": True}]).put(key, namespace="hush")
    drop = site.configure()

    assert drop.offer(key, namespace="hush").status == 422
    assert ids(drop.collect(key, namespace="hush")) == [held]
    assert drop.read(Key(), held) == ["ABSENT"]
    assert verdict(drop.post("read", forged(drop, key, "read") | {"ids": [held]})) == "ABSENT"
    answers = [drop.post("collect", forged(drop, each) | {"namespace": "hush"}) for each in (key, Key())]
    assert but_for_time(answers[0]) == but_for_time(answers[1])


def test_a_key_that_is_forgotten_is_unknown_and_never_absent(site):
    drop = site.configure(rememberedKeys=2)
    emptied = [
        (key, drop.put(key, ttl_secs=1 + number % 2 * 600)) for number, key in enumerate(Key() for _ in range(12))
    ]
    for key, gone in emptied[1::2]:
        assert drop.delete(key, gone) == ["DELETED"]
    wait_equal(lambda: drop.stats()["held"], 0)

    def verdicts():
        seen = [verdict(drop.ask("collect", key)) for key, _ in emptied]
        assert set(seen) <= {"EXPIRED", "UNKNOWN"}
        return seen

    wait_for(verdicts, lambda seen: seen.count("EXPIRED") <= 2, what="all but two keys to be forgotten")
    site.restart()
    forgotten = emptied[verdicts().index("UNKNOWN")][0]
    assert refusal(drop.ask("collect", forgotten)) == (503, "FORGOTTEN")
    assert {verdict(drop.ask("collect", key, id=gone)) for key, gone in emptied} == {"EXPIRED"}
    assert verdict(drop.ask("collect", Key())) == "ABSENT"
    again = drop.put(forgotten)
    assert ids(drop.collect(forgotten)) == [again]
