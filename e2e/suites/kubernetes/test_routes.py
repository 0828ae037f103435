"""What kubectl does to Routes, and what their status says."""

from harness import adapter, manifests, route, wait_equal, wait_for
from suites.kubernetes.backbone import ADAPTER, ROUTE, lives


def test_an_edit_takes_effect_without_a_restart(backbone, apply):
    routers = lives(backbone.pods("router"))
    apply(route("edited", ["api:edited-in"], ["api:edited-old"]))
    backbone.kube.wait_ready(ROUTE, "edited")
    assert backbone.carries("edited-in", "edited-old")

    apply(route("edited", ["api:edited-in"], ["api:edited-new"]))
    backbone.kube.wait_ready(ROUTE, "edited")

    status = backbone.ask("status")
    assert [router["generation"] for router in status["routers"]] == [status["generation"]] * len(routers)
    assert backbone.carries("edited-in", "edited-new")
    assert lives(backbone.pods("router")) == routers


def test_deleting_a_route_leaves_dead_letters_that_can_be_retried(backbone, apply):
    doomed = route("doomed", ["api:doomed-in"], ["api:doomed-out"])
    apply(doomed)
    backbone.kube.wait_ready(ROUTE, "doomed")
    queued = backbone.send("doomed-in", "still wanted")

    backbone.kube.delete(ROUTE, "doomed")

    wait_equal(lambda: backbone.fate(queued), ("dead_letter", "ROUTE_REMOVED"))
    assert "doomed" not in backbone.routes()
    assert backbone.ctl("send", "doomed-in", "too late", check=False).returncode == 1

    apply(doomed)
    backbone.kube.wait_ready(ROUTE, "doomed")
    backbone.ctl("queue", "retry", queued)

    assert backbone.receive("doomed-out") == "still wanted"


def test_a_route_waits_for_its_adapter_and_events_mark_each_change(backbone, apply):
    apply(route("early", ["api:early"], ["late:ops"]))

    conditions = backbone.kube.wait_reason(ROUTE, "early", "AdapterNotFound")
    assert conditions["Accepted"]["status"] == "True"
    assert conditions["ResolvedRefs"]["status"] == "False"
    assert "late" in conditions["Ready"]["message"]

    apply(adapter("late"))

    after = backbone.kube.wait_ready(ROUTE, "early")
    assert after["Accepted"]["lastTransitionTime"] == conditions["Accepted"]["lastTransitionTime"]
    # Nothing runs an Adapter that has neither a plugin nor an image.
    backbone.kube.wait_reason(ADAPTER, "late", "NotAttached")
    assert backbone.kube.get("deployment", "switchyard-adapter-late") is None
    wait_for(
        lambda: {(event["type"], event["reason"]) for event in backbone.events("early")},
        lambda seen: {("Warning", "AdapterNotFound"), ("Normal", "Ready")} <= seen,
    )


def test_a_bad_edit_leaves_the_last_good_version_in_force(backbone, apply):
    def bridge(**config):
        return adapter("spoilt", plugin="mqtt", config={"broker": "mqtt://mosquitto:1883", **config})

    def check_both_are_refused_and_still_work():
        for kind, reason, field in ((ROUTE, "Invalid", "spec.match.text"), (ADAPTER, "Invalid", "spec.config")):
            message = backbone.kube.wait_reason(kind, "spoilt", reason)["Ready"]["message"]
            assert field in message and "Generation 1, the last good one, stays in force" in message
        assert backbone.carries("spoilt-in", "spoilt-good")
        assert backbone.ask("plugins")["spoilt"]["connected"]
        assert lives(backbone.pods("adapter/spoilt")) == pod

    apply(route("spoilt", ["api:spoilt-in"], ["api:spoilt-good"]), bridge())
    backbone.kube.wait_ready(ROUTE, "spoilt")
    backbone.kube.wait_ready(ADAPTER, "spoilt")
    pod = lives(backbone.pods("adapter/spoilt"))

    # These are faults that the API server lets through.
    apply(route("spoilt", ["api:spoilt-in"], ["api:spoilt-bad"], match={"text": "("}), bridge(username="${env:HOME}"))

    check_both_are_refused_and_still_work()

    backbone.replace("operator")
    # Once this is Ready, the new operator has handed over a whole set.
    apply(route("bystander", ["api:bystander-in"], ["api:bystander-out"]))
    backbone.kube.wait_ready(ROUTE, "bystander")

    check_both_are_refused_and_still_work()

    apply(route("spoilt", ["api:spoilt-in"], ["api:spoilt-mended"]))
    backbone.kube.wait_ready(ROUTE, "spoilt")
    assert backbone.carries("spoilt-in", "spoilt-mended")


def test_a_field_that_does_not_work_yet_is_named(backbone, apply):
    apply(route("ahead", ["api:ahead-in"], ["api:ahead-out"], securityMode="native"))

    conditions = backbone.kube.wait_reason(ROUTE, "ahead", "Unsupported")

    assert conditions["Ready"]["status"] == "False"
    assert "spec.securityMode" in conditions["Ready"]["message"]
    assert "ahead" not in backbone.routes()


def test_switchyardctl_cannot_change_a_resource_of_kubernetes(backbone):
    before = backbone.routes()["field-to-ops"]
    assert before["owner"] == "kubernetes"

    edit = manifests(route("field-to-ops", ["mqtt:field/#"], ["api:elsewhere"]))
    for refused in (
        backbone.ctl("apply", "-f", "-", input=edit, check=False),
        backbone.ctl("delete", "route", "field-to-ops", check=False),
    ):
        assert refused.returncode == 1 and "kubernetes" in refused.stderr.lower()

    assert backbone.routes()["field-to-ops"] == before


def test_kubectl_cannot_take_a_name_that_the_api_owns(backbone, apply):
    backbone.ctl("apply", "-f", "-", input=manifests(route("taken", ["api:taken-in"], ["api:taken-api"])))

    apply(route("taken", ["api:taken-in"], ["api:taken-kubernetes"]))

    backbone.kube.wait_reason(ROUTE, "taken", "Conflict")
    assert backbone.carries("taken-in", "taken-api")

    backbone.ctl("delete", "route", "taken")

    backbone.kube.wait_ready(ROUTE, "taken")
    assert backbone.carries("taken-in", "taken-kubernetes")
