"""The sidecar as a container: its probe, its settings and its end."""

import signal

from harness import built, run, stays
from suites.sidecar.pod import Pod, radio, wait_written
from suites.support import numbered, wait_drained, wait_health


def test_the_probe_is_silent_and_a_restart_replaces_the_socket(lab):
    tls = lab.certificates()
    node = lab.node(radio(), tls=tls)
    pod = Pod(lab, node, env={"SWITCHYARD_CA_FILE": str(tls.ca)})
    plugin = pod.plugin()
    wait_health(node, "radio")
    assert pod.socket.stat().st_mode & 0o666 == 0o666
    logged = pod.sidecar.log

    assert [pod.probe().returncode for _ in range(40)] == [0] * 40
    node.api.send("api:in", "undisturbed")
    assert plugin.next()["body"] == "undisturbed"
    assert pod.sidecar.log == logged

    pod.sidecar.kill()
    failed = pod.probe()
    assert failed.returncode == 1 and "nothing listens" in failed.stderr
    pod.sidecar.start()
    pod.wait_listening()
    assert pod.plugin().next()["body"] == "undisturbed"


def test_wrong_settings_are_named(lab):
    node = lab.node(radio())
    pod = Pod(lab, node)
    (file := lab.folder() / "file").write_text("kept")
    for settings, cause in [
        ({"SWITCHYARD_URL": ""}, "set SWITCHYARD_URL"),
        ({"SWITCHYARD_TOKEN_FILE": ""}, "SWITCHYARD_TOKEN_FILE"),
        ({"RELAYFABRIC_PLUGIN_NAME": ""}, "--name"),
        ({"RELAYFABRIC_SOCKET": str(file)}, "is not a socket"),
        ({"RELAYFABRIC_SOCKET": str(file.with_name("absent") / "s")}, "cannot listen on"),
        ({}, "another process listens"),
    ]:
        done = run([built("switchyard-sidecar")], env=pod.env | settings, check=False)
        assert done.returncode == 2 and cause in done.stderr, done.stderr
    assert file.read_text() == "kept"


def test_after_sigterm_it_waits_for_a_router_and_flushes(lab):
    node = lab.node(radio())
    pod = Pod(lab, node)
    plugin = pod.plugin()
    assert node.stop() == 0
    plugin.burst("in", numbered(500))
    wait_written(plugin)
    plugin.close()

    pod.sidecar.signal(signal.SIGTERM)
    stays(lambda: pod.sidecar.running, True, seconds=0.5)
    node.start()

    assert pod.sidecar.wait() == 0
    assert node.plugin("ear", settle=True).wait_bodies(500) == numbered(500)


def test_with_no_router_it_gives_up_and_says_what_is_lost(lab):
    node = lab.node(radio())
    pod = Pod(lab, node)
    plugin = pod.plugin()
    node.kill()
    plugin.burst("in", numbered(3))
    wait_written(plugin)

    pod.sidecar.signal(signal.SIGTERM)

    assert pod.sidecar.wait(60) == 1
    assert "3 messages that no router had acknowledged" in pod.sidecar.log


def test_a_plugin_that_is_still_there_at_sigterm_may_answer_its_sends(lab):
    node = lab.node(radio())
    pod = Pod(lab, node)
    plugin = pod.plugin()
    node.api.send("api:in", "last")
    send = plugin.next()

    pod.sidecar.signal(signal.SIGTERM)
    pod.sidecar.wait_log("stopping")
    plugin.settle(send)

    assert pod.sidecar.wait() == 0
    plugin.wait_closed()
    assert wait_drained(node) == {"delivered": 1}
