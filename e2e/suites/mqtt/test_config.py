"""A bad `config` ends the adapter at once, with a line that names the key and no secret."""

import json

import pytest

from harness import built, run

SECRET = "hunter2"
PLAIN = {"broker": "mqtt://127.0.0.1:1"}
SECURE = {"broker": "mqtts://127.0.0.1:1"}


def refusal(folder, config):
    env = {"RELAYFABRIC_SOCKET": str(folder / "none.sock"), "RELAYFABRIC_PLUGIN_CONFIG": json.dumps(config)}
    done = run([built("relayfabric-mqtt")], env=env, cwd=folder, check=False)
    assert done.returncode == 2, done.stderr
    assert len(done.stderr.splitlines()) == 1 and SECRET not in done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({}, "missing field `broker`"),
        ({"broker": "127.0.0.1:1883"}, "`broker` is not a URL; write it like mqtt://"),
        ({"broker": "ws://127.0.0.1"}, "`broker` has an unknown scheme"),
        ({"broker": f"mqtt://me:{SECRET}@127.0.0.1"}, "belong in `username` and `password`"),
        ({"broker": "mqtt://127.0.0.1/topic"}, "nothing after the port"),
        ({"broker": "mqtt://"}, "`broker` has no host"),
        (PLAIN | {"topic": ["a"]}, "unknown field `topic`, expected one of `broker`, `topics`"),
        (PLAIN | {"topics": SECRET}, "`topics` must be a sequence"),
        (PLAIN | {"topics": ["a", f"{SECRET}/#/b"]}, "`topics[1]` misplaces a wildcard"),
        (PLAIN | {"topics": [""]}, "`topics[0]` must have 1 to 1024 bytes"),
        (PLAIN | {"topics": ["$share/group/a"]}, "`topics[0]` is a shared subscription"),
        (PLAIN | {"topics": ["a/+/c", "x", "a/b/+"]}, "`topics[0]` and `topics[2]` overlap"),
        (PLAIN | {"topics": [str(number) for number in range(251)]}, "at most 250 filters"),
        (PLAIN | {"client_id": ""}, "`client_id` must have 1 to"),
        (PLAIN | {"protocol": 3}, "`protocol` must be 5 or 3.1.1"),
        (PLAIN | {"password": SECRET}, "`password` needs `username`"),
        (PLAIN | {"username": "me", "password": [SECRET]}, "`password` must be a string"),
        (PLAIN | {"keep_alive_secs": 4}, "`keep_alive_secs` must be 5 to 3600"),
        (PLAIN | {"session_expiry_secs": -1}, "`session_expiry_secs` must be 60 to"),
        (PLAIN | {"receive_maximum": 0}, "`receive_maximum` must be 1 to 65535"),
        (PLAIN | {"protocol": "3.1.1", "receive_maximum": 9}, "`receive_maximum` needs `protocol` 5"),
        (PLAIN | {"ca_file": "ca.pem"}, "`ca_file` needs a `broker` that starts with mqtts://"),
        (SECURE | {"ca_file": "missing.pem"}, "cannot use `ca_file` missing.pem"),
        (SECURE | {"client_cert_file": "a.pem"}, "`client_cert_file` needs `client_key_file`"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, config, message):
    assert message in refusal(tmp_path, config)


def test_a_key_that_is_damaged_or_for_another_certificate_is_named(lab):
    certificates, folder = lab.certificates(), lab.folder()
    (folder / "damaged.key").write_text(f"-----BEGIN {SECRET}\n")
    files = SECURE | {"ca_file": str(certificates.ca), "client_cert_file": str(certificates.cert)}
    _, other_key = certificates.issue("other")

    assert "it holds no PEM private key" in refusal(folder, files | {"client_key_file": "damaged.key"})
    assert "is not a usable key for" in refusal(folder, files | {"client_key_file": str(other_key)})
