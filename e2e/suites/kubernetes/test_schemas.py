"""The CRDs on a real API server: what they refuse, what they let through, and how kubectl shows them."""

import json
import re

import pytest

from harness import built, run, wait_for

SHORT_NAMES = {
    "Adapter": "syadapter",
    "FederationPeer": "sypeer",
    "Policy": "sypolicy",
    "PublicService": "syservice",
    "Quota": "syquota",
    "Route": "syroute",
}
NODE_ID = "rf:" + "ab" * 32
STATION = {"serviceId": "did:web:a.example", "url": "https://a.example"}
STATION_KEY = "8a88e3dd7409f195fd52db2d3cba5d72ca6709bf1d94121bf3748801b40f6f5c"
VOLUME = {"size": "1Gi", "mountPath": "/data"}


def manifest(kind, spec):
    return {"apiVersion": "switchyard.dev/v1alpha1", "kind": kind} | ({} if spec is None else {"spec": spec})


def named(name, written):
    return {"metadata": {"name": name}} | written


def route(**spec):
    return manifest("Route", {"sources": ["api:in"], "destinations": ["api:out"]} | spec)


def adapter(**spec):
    return manifest("Adapter", spec)


def pod(**fields):
    return adapter(plugin="mqtt", pod=fields)


def mounts(*paths):
    return [{"secret": "tls", "mountPath": path} for path in paths]


def policy(match=None, **rules):
    return manifest("Policy", {"match": match or {}, "rules": rules})


def during(start, end):
    return policy({"timeOfDay": {"from": start, "until": end}}, action="queue")


def with_metadata(**test):
    return policy({"metadata": [{"key": "rssi", **test}]}, action="deny")


def quota(**spec):
    return manifest("Quota", spec)


def peer(**spec):
    return manifest("FederationPeer", spec)


def service(**spec):
    return manifest("PublicService", spec)


def drop(**settings):
    return service(type="dead-drop", deadDrop=settings)


# A node takes these too.
GOOD = {
    "wildcards": route(sources=["api:a/+/c", "api:#", "api:a/#"]),
    "signs-inside-a-level": route(sources=["api:#ops/a"], destinations=["api:+15550100", "api:#ops", "api:group:+"]),
    "longest-endpoint": route(destinations=["api:" + "é" * 512]),
    "most-endpoints": route(
        sources=[f"api:{n:01024}" for n in range(50)], destinations=[f"api:{n}" for n in range(256)]
    ),
    "whole-route": route(
        identityMode="anonymous",
        render={"tag": "none", "maxChars": 16},
        priority="bulk",
        allowEcho=True,
        allowRevisit=True,
        nativeMetadata=["rssi"],
        securityMode="gateway",
    ),
    "longest-route-name": named("r" * 253, route(render={"maxChars": 0})),
    "longest-adapter-name": named("a" * 63, adapter()),
    "no-spec": manifest("Adapter", None),
    "whole-adapter": adapter(
        enabled=False,
        plugin="mqtt",
        config={"any": [{"thing": None}], "password": "${secret:broker/password}"},
        peerUid=4294967295,
        maxPayloadBytes=32,
        window=4096,
        sendTimeout="1h 30m",
        retry={"delays": [5, "30", "250ms", "2 minutes", "1.5h"], "maxAttempts": 1, "jitter": 0.5},
        ping=True,
    ),
    "radio": adapter(
        protocol="meshtastic",
        aliasPrefix="LoRa1234",
        transport={"class": "mesh_core", "maxPayloadBytes": 32, "allowImages": True, "allowVideo": False},
        vouches={"authenticated": True, "signed": True, "encrypted": False},
    ),
    "restricted": route(
        identityMode="linked",
        match={"metadata": [{"key": "rssi", "min": -90, "max": 0.5}], "timeOfDay": {"from": "6:30", "until": "24:00"}},
        policies=["short"],
        defaultAction="deny",
        trust={"ingress": "untrusted"},
        template="{{{sender}}} {body}",
        commands=["help", "status", "who", "routes", "link"],
    ),
    "short": policy({"destinationProtocols": ["meshtastic"]}, maxPayloadBytes=220, maxParts=16, location="strip"),
    "most-criteria": policy(
        {"sources": [f"api:{n:0200}" for n in range(256)], "destinations": [f"api:{n}/#" for n in range(256)]},
        mirror=[f"api:{n}" for n in range(16)],
    ),
    "quota": quota(per=["sender"], ingress=[{"messages": 10}, {"bytes": 50000, "period": "1h"}]),
    "cap": quota(per=["route", "endpoint"], maxQueued=1, egress=[{"messages": 1}], exemptEmergency=True),
    "chat": service(type="chat", ingress=["api"], egress=["api"], identityMode="linked"),
    "whole-numbers": adapter(sendTimeout=30, retry={"jitter": 1}),
    "whole-pod": adapter(
        pod={
            "image": "registry.example/radio:1",
            "command": ["/radio"],
            "args": ["--prefix", ""],
            "attach": "socket",
            "replicas": 1,
            "env": {"KEY": "${secret:radio/key}"},
            "secretMounts": mounts("/run/secrets", "/run/switchyard2", "/etc/..a"),
            "volume": VOLUME | {"storageClassName": "local"},
            "nodeSelector": {"kubernetes.io/hostname": "pi-4", "radio": ""},
            "resources": {"requests": {"cpu": "50m"}, "limits": {"memory": "1.5Gi", "squat.ai/serial": 1}},
            "supplementalGroups": [20],
        }
    ),
    "invited": manifest("FederationPeer", None),
    "phoenix": peer(
        nodeId=NODE_ID.upper(),
        addresses=["[2001:db8::1]:47000", "quic://Relay.example:443", "noise://10.0.0.2:65535"],
        trust="trusted",
        ingressRoutes=["transit"],
        egressRoutes=["transit", "sealed"],
        identityExposure="full",
        sealedOnly=True,
        maxTtl="31d",
        maxHops=32,
        rateLimit={"messages": 1},
        acceptRate={"bytes": 1, "period": "1h"},
        sealedKey="aB" * 32,
        mirrorDeadDrop=True,
    ),
    "transit": manifest("Route", {"destinations": ["fed:phoenix/a/b", "fed:@chat"], "serviceTrust": "trusted"}),
    "sealed": route(
        destinations=["fed:phoenix/chat"],
        securityMode="sealed",
        sealedTo=NODE_ID,
        sealedRoute="chat",
        origins=[f"rf:{n:064}" for n in range(1024)],
        allowGatewayDecryption=False,
        receipts=True,
    ),
    "offer": service(type="weather", ingress=["fed"], egress=["fed"], route="transit", cost={"latency": "high"}),
    "standby": pod(replicas=3),
    "into-the-drop": route(destinations=["drop:D75A980182B10AB7D54BFED3C964073A0EE172F3DAA62325AF021A68F707511A"]),
    "whole-drop": drop(
        url="https://drop.example/a",
        maxDepositBytes=8 << 20,
        maxBytesPerClaimKey=64 << 20,
        maxTotalBytes=1 << 50,
        perSource=[{"messages": 1}, {"bytes": 1 << 40, "period": "24h"}],
        proofsPerMinute=4294967295,
        workBits=0,
        ipv4Prefix=32,
        ipv6Prefix=16,
        trustedProxies=["10.0.0.0/8", "::1"],
        forwardedHeader="forwarded",
        namespaces=[{"name": f"n{n}", "concealed": True} for n in range(16)],
        nonceTtl=3600,
        rememberedKeys=0,
        reviewerUrl="https://review.example/",
        reviewerCa="-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n",
        reviewerTimeout="100ms",
        closingNotice="We close\non Friday.",
        refuseDeposits=True,
    ),
    "mail": service(type="mail", mail={"domains": ["example.org"], "maxMailboxBytes": 1024, "maxVaultBytes": 1 << 40}),
    "mail-peer": peer(mailDomains=["example.net"]),
    "signals": service(type="signals", signals=STATION | {"authorityTtl": "1h", "totalPerSecond": 100_000}),
    "signals-peer": peer(signals=STATION | {"serviceId": "ak:did_core:web:b.example%3A8443", "publicKey": STATION_KEY}),
}

# Well formed, so the API server takes them. A node refuses each by name.
UNSUPPORTED = {
    "native": route(securityMode="native"),
}

# Each is a manifest, the field at fault, and a part of the message. A node refuses these too.
BAD = {
    "empty-destinations": (route(destinations=[]), "spec.destinations", "the list is empty"),
    "no-destinations": (route(destinations=None), "spec.destinations", "Required value"),
    "route-without-spec": (manifest("Route", None), "spec", "Required value"),
    "too-many": (route(sources=[f"api:{n}" for n in range(257)]), "spec.sources", "at most 256 items"),
    "no-colon": (route(sources=["api:in", "chat"]), "spec.sources[1]", "<adapter>:<name>"),
    "no-name": (route(destinations=["api:"]), "spec.destinations[0]", "<adapter>:<name>"),
    "bad-adapter": (route(destinations=["../x:a"]), "spec.destinations[0]", "<adapter>:<name>"),
    "newline": (route(destinations=["api:a\n"]), "spec.destinations[0]", "no control characters"),
    "long-endpoint": (route(destinations=["api:" + "é" * 513]), "spec.destinations[0]", "up to 1024 bytes"),
    "early-hash": (route(sources=["api:a/#/b"]), "spec.sources[0]", "must be the last level"),
    "plus-destination": (route(destinations=["api:a/+/b"]), "spec.destinations[0]", "cannot hold a wildcard"),
    "hash-destination": (route(destinations=["api:#"]), "spec.destinations[0]", "cannot hold a wildcard"),
    "max-chars": (route(render={"maxChars": 15}), "spec.render.maxChars", "use at least 16"),
    "priority": (route(priority="urgent"), "spec.priority", '"emergency", "high"'),
    "misspelt": (route(identityMod="anonymous"), "spec.identityMod", "unknown field"),
    "reserved": (named("fed", adapter()), "metadata.name", "reserved for built-in endpoints"),
    "long-name": (named("a" * 64, adapter()), "metadata.name", "up to 63 characters"),
    "plugin": (adapter(plugin="../sh"), "spec.plugin", "this is not a name"),
    "payload": (adapter(maxPayloadBytes=31), "spec.maxPayloadBytes", "use at least 32"),
    "window": (adapter(window=0), "spec.window", "use 1 to 4096"),
    "months": (adapter(sendTimeout="10M"), "spec.sendTimeout", "write it like 500ms"),
    "ages": (adapter(sendTimeout=10**9), "spec.sendTimeout", "up to ten years"),
    "short-timeout": (adapter(sendTimeout="999ms"), "spec.sendTimeout", "use 1s or more"),
    "zero-timeout": (adapter(sendTimeout=0), "spec.sendTimeout", "use 1s or more"),
    "no-delays": (adapter(retry={"delays": []}), "spec.retry.delays", "needs a delay"),
    "delay": (adapter(retry={"delays": ["5s", "soon"]}), "spec.retry.delays[1]", "should match"),
    "attempts": (adapter(retry={"maxAttempts": 0}), "spec.retry.maxAttempts", "use 1 to 1000000"),
    "jitter": (adapter(retry={"jitter": 1.5}), "spec.retry.jitter", "from 0 to 1"),
    "nothing-to-run": (adapter(pod={"replicas": 2}), "spec", "set spec.plugin or spec.pod.image"),
    "image": (pod(image="a b"), "spec.pod.image", "not the name of an image"),
    "replicas": (pod(replicas=4), "spec.pod.replicas", "use 1 to 3"),
    "shared-volume": (pod(replicas=2, volume=VOLUME), "spec.pod", "cannot share the volume"),
    "our-variable": (pod(env={"SWITCHYARD_URL": "x"}), "spec.pod.env", "the operator sets"),
    "variable": (pod(env={"1A": "x"}), "spec.pod.env", "not the name of an environment variable"),
    "size": (pod(volume=VOLUME | {"size": "1GB"}), "spec.pod.volume.size", "write it like 100Mi"),
    "no-size": (pod(volume=VOLUME | {"size": "0Gi"}), "spec.pod.volume.size", "write it like 100Mi"),
    "class": (pod(volume=VOLUME | {"storageClassName": "Fast"}), "spec.pod.volume.storageClassName", "lower-case"),
    "relative": (pod(secretMounts=mounts("tls")), "spec.pod.secretMounts[0].mountPath", "an absolute path"),
    "dots": (pod(secretMounts=mounts("/a/../run")), "spec.pod.secretMounts[0].mountPath", "an absolute path"),
    "our-folder": (pod(secretMounts=mounts("/run/switchyard/a")), "spec.pod.secretMounts[0].mountPath", "operator"),
    "above-our-folder": (pod(volume=VOLUME | {"mountPath": "/run"}), "spec.pod.volume.mountPath", "operator"),
    "same-folder": (pod(secretMounts=mounts("/a", "/a")), "spec.pod", "the same mountPath"),
    "volumes-folder": (pod(secretMounts=mounts("/data"), volume=VOLUME), "spec.pod", "the same mountPath"),
    "label": (pod(nodeSelector={"radio": "a b"}), "spec.pod.nodeSelector", "this is not a label"),
    "amount": (pod(resources={"limits": {"cpu": "lots"}}), "spec.pod.resources.limits", "should match"),
    "prefix": (adapter(aliasPrefix="A-B"), "spec.aliasPrefix", "cannot start an alias"),
    "template": (route(template="{sender}"), "spec.template", "has no {body}"),
    "sizes": (policy({"minBytes": 2, "maxBytes": 1}, action="deny"), "spec.match", "nothing matches"),
    "metadata": (with_metadata(equals="1", min=1), "spec.match.metadata[0]", "keep"),
    "numbers": (with_metadata(min=1.5, max=1), "spec.match.metadata[0]", "min is over max"),
    "time": (during("25:00", "06:00"), "spec.match.timeOfDay.from", "time of day"),
    "no-time": (during("06:00", "06:00"), "spec.match.timeOfDay", "ends when it starts"),
    "no-rules": (policy(), "spec.rules", "at least 1 properties"),
    "unless": (manifest("Policy", {"unless": {}, "rules": {"action": "deny"}}), "spec.unless", "at least 1 properties"),
    "denied-mirror": (policy(action="deny", mirror=["api:a"]), "spec.rules", "cannot be redirected or mirrored"),
    "wild-redirect": (policy(redirect=["api:#"]), "spec.rules.redirect[0]", "cannot hold a wildcard"),
    "parts": (policy(maxParts=17), "spec.rules.maxParts", "use 1 to 16"),
    "empty-rate": (policy(rateLimit={"period": "1h"}), "spec.rules.rateLimit", "set messages or bytes"),
    "zero-rate": (policy(rateLimit={"messages": 0}), "spec.rules.rateLimit.messages", "use 1 or more"),
    "idle-quota": (quota(per=["sender"]), "spec", "the quota does nothing"),
    "exempt": (quota(maxQueued=1, exemptEmergency=True), "spec", "no egress rate"),
    "zero-cap": (quota(maxQueued=0), "spec.maxQueued", "use 1 to"),
    "cap-per-sender": (quota(maxQueued=1, per=["sender"]), "spec", "only by its route and its destination"),
    "store-per-route": (quota(maxStoredBytes=1, per=["route"]), "spec", "stored once"),
    "chat-drop": (service(type="chat", deadDrop={}), "spec", "only for the type dead-drop"),
    "url": (drop(reviewerUrl="a"), "spec.deadDrop.reviewerUrl", "not a URL"),
    "bit-rate": (adapter(airtime={"bitRate": 0}), "spec.airtime.bitRate", "the rate is out of range"),
    "mail-alone": (service(type="mail"), "spec", "go together"),
    "signals-alone": (service(type="signals"), "spec", "go together"),
    "station": (service(type="signals", signals=STATION | {"serviceId": "a"}), "spec.signals.serviceId", "did:web"),
    "trust-domain": (
        service(type="signals", signals=STATION | {"trustDomain": "a"}),
        "spec.signals.trustDomain",
        "not a trust domain",
    ),
    "signals-rate": (
        service(type="signals", signals=STATION | {"totalPerSecond": 0}),
        "spec.signals.totalPerSecond",
        "use 1 to 100000",
    ),
    "station-key": (peer(signals=STATION | {"publicKey": "abc"}), "spec.signals.publicKey", "64 hex digits"),
    "mailbox": (
        service(type="mail", mail={"domains": ["a"], "maxMailboxBytes": 1}),
        "spec.mail.maxMailboxBytes",
        "use 1024",
    ),
    "deposit": (drop(maxDepositBytes=0), "spec.deadDrop.maxDepositBytes", "use 1 to 8388608"),
    "allowance": (drop(maxTotalBytes=65535), "spec.deadDrop.maxTotalBytes", "use 65536 to"),
    "small-key": (drop(maxDepositBytes=8193, maxBytesPerClaimKey=65536), "spec.deadDrop", "fewer than 8"),
    "small-store": (drop(maxDepositBytes=8193, maxTotalBytes=65536), "spec.deadDrop", "fewer than 8"),
    "large-key": (drop(maxBytesPerClaimKey=65537, maxTotalBytes=65536), "spec.deadDrop", "the whole store"),
    "rates": (drop(perSource=[{"messages": 1}] * 5), "spec.deadDrop.perSource", "at most 4 items"),
    "proofs": (drop(proofsPerMinute=0), "spec.deadDrop.proofsPerMinute", "use 1 to"),
    "work": (drop(workBits=29), "spec.deadDrop.workBits", "use 0 to 28"),
    "ipv4": (drop(ipv4Prefix=7), "spec.deadDrop.ipv4Prefix", "use 8 to 32"),
    "ipv6": (drop(ipv6Prefix=129), "spec.deadDrop.ipv6Prefix", "use 16 to 128"),
    "built-in": (drop(namespaces=[{"name": "default"}]), "spec.deadDrop.namespaces[0].name", "built in"),
    "same-namespace": (drop(namespaces=[{"name": "a"}] * 2), "spec.deadDrop.namespaces", "listed twice"),
    "node-id": (peer(nodeId="rf:75bc"), "spec.nodeId", "rf: and 64 hex digits"),
    "address": (peer(nodeId=NODE_ID, addresses=["relay.example"]), "spec.addresses[0]", "a host and a port"),
    "dial-anyone": (peer(addresses=["relay.example:4433"]), "spec", "only if its identity is known"),
    "hops": (peer(maxHops=1), "spec.maxHops", "use 2 to 32"),
    "sealed-key": (peer(sealedKey="00"), "spec.sealedKey", "64 hex digits"),
    "fed-source": (route(sources=["fed:a/b"]), "spec.sources[0]", "cannot be a source"),
    "peer-alone": (route(destinations=["fed:a"]), "spec.destinations[0]", "fed:<peer>/<route>"),
    "peer-and-service": (route(destinations=["fed:a/@chat"]), "spec.destinations[0]", "fed:<peer>/<route>"),
    "not-sealed": (route(sealedTo=NODE_ID), "spec", "nothing is sealed"),
    "sealed-to-nobody": (route(securityMode="sealed", sealedRoute="a"), "spec", "which node it seals to"),
    "origin": (route(origins=["phoenix"]), "spec.origins[0]", "rf: and 64 hex digits"),
    "service-trust": (route(serviceTrust="seen"), "spec.serviceTrust", "use verified or trusted"),
    "idle-ca": (drop(reviewerCa="a"), "spec.deadDrop", "no reviewer to check"),
}

# A node allows these in its own file.
ONLY_IN_A_FILE = {
    "command": (adapter(command="true"), "spec.command", "set spec.plugin, or spec.pod.image"),
    "env-reference": (pod(env={"A": "${env:HOME}"}), "spec.pod.env", "write ${secret:NAME/KEY}"),
}

REFUSED = BAD | ONLY_IN_A_FILE


@pytest.fixture(scope="module")
def refusals(kube):
    """What the API server says to each manifest in REFUSED. One call judges them all."""
    manifests = [named(case, written) for case, (written, _, _) in REFUSED.items()]
    done = kube.apply(*manifests, dry_run=True, check=False)
    assert done.stdout == "", "these were accepted"
    errors = re.split(r"^(?=Error from server)", done.stderr, flags=re.MULTILINE)[1:]
    return dict(zip(REFUSED, errors, strict=True))


def check_config(tmp_path, *manifests):
    path = tmp_path / "manifests.json"
    path.write_text(json.dumps(manifests))
    return run([built("switchyardd"), "--check-config", "--config", path], check=False)


@pytest.mark.parametrize("case", REFUSED)
def test_the_api_server_names_the_field_and_the_fault(refusals, case):
    _, field, message = REFUSED[case]
    assert field in refusals[case]
    assert message in refusals[case]
    assert "evaluating rule" not in refusals[case]


def test_every_rule_refuses_something(kube, refusals):
    def messages(schema):
        if isinstance(schema, dict):
            yield from (rule["message"] for rule in schema.get("x-kubernetes-validations", []))
            schema = list(schema.values())
        if isinstance(schema, list):
            yield from (message for inner in schema for message in messages(inner))

    ours = [crd["spec"] for crd in kube.items("crds") if crd["spec"]["group"] == "switchyard.dev"]
    rules = set(messages(ours))
    assert rules
    assert {rule for rule in rules if not any(rule in refusal for refusal in refusals.values())} == set()


def test_what_is_well_formed_is_stored_as_written(kube):
    manifests = [named(case, written) for case, written in (GOOD | UNSUPPORTED).items()]
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests})
    output = kube.kubectl("apply", "--server-side", "--dry-run=server", "-o", "json", "-f", "-", input=listed).stdout
    assert [item.get("spec") for item in json.loads(output)["items"]] == [each.get("spec") for each in manifests]


def test_a_node_takes_what_the_api_server_takes(tmp_path):
    local = {case: written for case, (written, _, _) in ONLY_IN_A_FILE.items()}
    done = check_config(tmp_path, *(named(case, written) for case, written in (GOOD | local).items()))
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("case", BAD)
def test_a_node_refuses_what_the_api_server_refuses(tmp_path, case):
    written, field, _ = BAD[case]
    done = check_config(tmp_path, named(case, written))
    assert done.returncode == 1
    assert field in done.stderr


@pytest.mark.parametrize("case", UNSUPPORTED)
def test_a_node_says_what_it_does_not_support(tmp_path, case):
    done = check_config(tmp_path, named(case, UNSUPPORTED[case]))
    errors = [line for line in done.stderr.splitlines() if "manifests.json:" in line]
    assert done.returncode == 1
    assert errors
    assert all("this version does not support" in line for line in errors), done.stderr


def test_the_category_lists_every_kind_with_its_short_name(kube):
    rows = kube.kubectl("api-resources", "--categories=switchyard", "--no-headers").stdout.splitlines()
    assert {row.split()[-1]: row.split()[1] for row in rows} == SHORT_NAMES


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("syroute.spec.identityMode", "How a destination sees the sender"),
        ("syadapter.spec.pod.resources.limits", "A device plugin's resource goes here"),
        ("sypolicy.spec.rules.mirror", "as well as the destination"),
        ("sypeer.status.lastSeen", "while it is connected"),
    ],
)
def test_kubectl_explains_a_field(kube, path, expected):
    # The API server publishes a schema a moment after it starts to serve the kind.
    def explanation():
        return " ".join(kube.kubectl("explain", path, check=False).stdout.split())

    wait_for(explanation, lambda text: expected in text, what=f"an explanation of {path}")


def test_kubectl_get_shows_the_status_which_only_its_subresource_sets(kube):
    condition = {
        "type": "Ready",
        "status": "False",
        "reason": "AdapterNotFound",
        "message": "there is no adapter",
        "observedGeneration": 1,
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }
    status = {"status": {"observedGeneration": 1, "conditions": [condition]}}
    kube.apply(named("shown", route()) | status)
    try:
        assert "status" not in kube.get("syroute", "shown")
        kube.kubectl("patch", "syroute", "shown", "--subresource=status", "--type=merge", "-p", json.dumps(status))
        heading, row = kube.kubectl("get", "syroute", "shown").stdout.splitlines()
        assert heading.split() == ["NAME", "READY", "REASON", "SOURCES", "DESTINATIONS", "SECURITY", "AGE"]
        assert row.split()[:5] == ["shown", "False", "AdapterNotFound", '["api:in"]', '["api:out"]']
        assert "there is no adapter" in kube.kubectl("get", "syroute", "shown", "-o", "wide").stdout
    finally:
        kube.delete("syroute", "shown")
