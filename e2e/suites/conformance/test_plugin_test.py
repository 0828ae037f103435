"""`switchyardctl plugin test` passes adapters that keep to the protocol, and names the flaw of those that do not."""

import json
import re
import signal
import sys
from pathlib import Path

import pytest

from harness import REPOSITORY, built, run, wait_for
from harness.process import is_alive
from suites.support import mqtt_traffic

HERE = Path(__file__).parent
FLAWED = ["--person", "n1", sys.executable, HERE / "flawed_plugin.py"]
PLAIN = {"attach", "hello", "frames", "send", "unknown-keys", "burst", "ping"}
PLAIN |= {"shutdown", "terminate", "disconnect", "refusal"}

# The flaw, the check that must find it, and what it must say.
FLAWS = [
    ("crashes", "attach", "exited with status 7 without connecting"),
    ("fixed-name", "hello", "read RELAYFABRIC_PLUGIN_NAME, or pass --name"),
    ("version-2", "hello", "`protocol_version` is 2"),
    ("no-hello", "hello", "first frame is not `hello`"),
    ("waits-for-node", "hello", "the adapter speaks first"),
    ("little-endian", "hello", "frame"),
    ("checkpoints-alone", "hello", "needs `ack` and `lease`"),
    ("replies-alone", "hello", "`replies`, which needs `envelope`"),
    ("no-window", "hello", "`window` or `max_payload` is 0"),
    ("unknown-frame", "frames", "does not have"),
    ("text-corr", "frames", "malformed `delivery_result`"),
    ("no-result", "send", "for the result of a message"),
    ("own-corr", "send", "under another `corr`"),
    ("strict-keys", "unknown-keys", "exited with status 1"),
    ("float-corr", "burst", "63-bit"),
    ("off-by-one", "max-payload", "not a body of 200 bytes"),
    ("no-attachments", "attachments", "not a message with an attachment"),
    ("ignores-direct", "direct", "for the result of a direct message"),
    ("no-endpoint", "inbound", "`endpoint`"),
    ("long-sender", "inbound", "`sender` has 2000 bytes"),
    ("ignores-ping", "ping", "`pong`"),
    ("ignores-shutdown", "shutdown", "still ran"),
    ("bad-status", "shutdown", "status 3"),
    ("ignores-sigterm", "terminate", "still ran"),
    ("lingers", "disconnect", "neither exited nor connected again"),
    ("ignores-refusal", "refusal", "though `hello_ack` had an `error`"),
    ("assumes-health", "plain-v1", "had not confirmed `health`"),
    ("strict-frames", "unknown-frames", "exited with status 1"),
    ("no-seq", "ack", "has no `seq`"),
    ("same-seq", "ack", "have the `seq` 1"),
    ("forgets-inbound", "ack", "unacknowledged when the node hung up"),
    ("ignores-credit", "credit", "the credit is 2"),
    ("contradicts", "results", "says the opposite"),
    ("own-reason", "results", '"too late" is not a reason'),
    ("forgets-results", "repeat", "went out twice"),
    ("silent-health", "health", "reported no health"),
    ("backend-down", "health", r'stayed down ("no radio\u{1b}")'),
    ("ignores-expiry", "envelope", "after its `expires_at`"),
    ("native-reply", "envelope", "`reply_to_native`"),
    ("by-message-id", "parts", "tell sends apart by `corr`"),
    ("no-replies", "replies", "but not a reply"),
    ("no-reactions", "replies", "but not a reaction"),
    ("long-cursor", "checkpoints", "over 16384 bytes"),
    ("no-standby", "standby", "while another copy held the lane"),
    ("mute-standby", "standby", "answers a `lease`"),
    ("outstays-lease", "lease-expiry", "two copies could run at once"),
    ("ignores-drain", "drain", "had not hung up"),
    ("drops-on-drain", "drain", "with a send unanswered"),
]


def plugin_test(*args, env=None):
    return run([built("switchyardctl"), "plugin", "test", *args], check=False, env=env, timeout=300)


class Report:
    def __init__(self, *args):
        done = run([built("switchyardctl"), "--output", "json", "plugin", "test", *args], check=False, timeout=300)
        assert done.stdout, done.stderr
        self.checks = {check["name"]: check for check in json.loads(done.stdout)["checks"]}
        self.passed, self.failed, self.skipped = (
            {name: check["detail"] for name, check in self.checks.items() if check["verdict"] == verdict}
            for verdict in ("pass", "fail", "skip")
        )
        assert done.returncode == (1 if self.failed else 0), done.stderr


def test_a_plugin_on_the_python_sdk_passes_v1():
    report = Report("--timeout", 30, sys.executable, HERE / "python_sdk_plugin.py")

    assert report.failed == {}
    assert report.passed.keys() == PLAIN | {"max-payload", "attachments", "inbound"}


def test_the_rust_sdks_example_passes_every_extension():
    report = Report("--timeout", 30, "--config", '{"prefix": "> "}', built("examples/echo"))

    assert report.failed == {}
    assert report.skipped.keys() == {"max-payload", "attachments", "direct", "replies", "checkpoints"}


def test_the_mqtt_adapter_passes_and_its_messages_reach_the_broker(lab, broker):
    subscriber = lab.subscriber(broker, "probe/out")
    config = {"broker": broker.url, "topics": ["probe/in"], "client_id": "probe"}

    with mqtt_traffic(broker, "probe/in"):
        report = Report(
            "--timeout", 30, "--config", json.dumps(config), "--endpoint", "probe/out", built("relayfabric-mqtt")
        )

    assert report.failed == {}
    assert report.skipped.keys() == {"max-payload", "direct", "replies"}
    assert report.passed["send"] == "it delivered a message"
    assert "switchyard plugin test" in subscriber.wait_count(1)[0]


def test_without_a_flaw_the_flawed_plugin_passes_every_check_and_each_check_has_a_flaw_and_a_manual():
    report = Report("--timeout", 30, *FLAWED)

    assert report.failed | report.skipped == {}
    assert {check for _, check, _ in FLAWS} == report.checks.keys()
    assert re.findall(r"(?m)^\| `([a-z0-9-]+)` \|", (REPOSITORY / "docs/plugin-test.md").read_text()) == [
        *report.checks
    ]


@pytest.mark.parametrize(("flaw", "check", "says"), FLAWS, ids=[flaw for flaw, *_ in FLAWS])
def test_a_flaw_fails_its_check_and_no_other(flaw, check, says):
    report = Report("--timeout", 4, *FLAWED, flaw)

    assert list(report.failed) == [check]
    assert says in report.failed[check]


@pytest.mark.parametrize("habit", ["checkpoints-first", "hears-late"])
def test_a_forgotten_message_is_found_though_it_is_slow_to_come(habit):
    report = Report("--timeout", 4, *FLAWED, habit, "forgets-inbound")

    assert list(report.failed) == ["ack"]
    assert "unacknowledged when the node hung up" in report.failed["ack"]


@pytest.mark.parametrize("habit", ["resumes-at-cursor", "opens-late"])
def test_a_habit_that_is_no_flaw_passes(habit):
    report = Report("--timeout", 4, *FLAWED, habit)

    assert report.failed | report.skipped == {}


def test_nobody_is_sent_a_direct_message_unless_named():
    assert "pass --person" in Report("--timeout", 30, *FLAWED[2:], "v1").skipped["direct"]


def test_a_program_that_never_connects_fails_once_and_passes_nothing():
    report = Report("--timeout", 1, *FLAWED, "never-connects")

    assert (list(report.failed), report.passed) == (["attach"], {})


def test_endless_frames_do_not_hold_up_a_deadline():
    assert "send" in Report("--timeout", 2, *FLAWED, "v1", "floods").failed


def test_a_v1_plugin_need_not_know_ping_or_reach_its_backend():
    report = Report("--timeout", 30, *FLAWED, "v1", "dies-on-ping", "never-delivers")

    assert report.failed == {}
    assert "leave `ping` off" in report.skipped["ping"]
    assert "not delivered" in report.passed["send"]


def test_the_program_gets_its_name_and_config_but_no_token_and_cannot_write_into_the_report():
    script = 'echo "$RELAYFABRIC_PLUGIN_NAME $RELAYFABRIC_PLUGIN_CONFIG [$SWITCHYARD_TOKEN]"'

    done = plugin_test(
        "--name", "radio", "--config", '{"a": 1}', "sh", "-c", script, env={"SWITCHYARD_TOKEN": "t" * 20}
    )

    assert 'radio {"a":1} []' in done.stderr
    assert re.match(r"CHECK +VERDICT +DETAIL\nattach +fail +it exited with status 0 without connecting\n", done.stdout)


@pytest.mark.parametrize(
    ("args", "says"),
    [
        (["no-such-program --flag"], 'cannot start "no-such-program --flag"'),
        (["--name", "a/b", "true"], "cannot name an adapter"),
        (["--endpoint", "", "true"], "bad endpoint"),
    ],
)
def test_misuse_gives_an_error_and_no_report(args, says):
    done = plugin_test(*args)

    assert (done.returncode, done.stdout) == (1, "")
    assert says in done.stderr


def test_an_interrupted_test_leaves_no_process_behind(lab):
    test = lab.spawn("ctl", [built("switchyardctl"), "plugin", "test", "sh", "-c", "sleep 600 & wait"])
    (grandchild,) = wait_for(lambda: test.pids_of("sleep"))

    test.signal(signal.SIGINT)

    assert test.wait() != 0
    wait_for(lambda: not is_alive(grandchild))
