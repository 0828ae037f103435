//! The bounds and rules of each type and field, as patches to its schema.

use serde_json::{Value, json};
use switchyard_model::{
    CONCEALED_NAMESPACE, ChatCommand, ContentTrait, DEFAULT_NAMESPACE, DropTerms, POD_RUNTIME_DIR, Period, Priority,
    QUANTITY_SUFFIXES, QuotaKey, RESERVED_VARIABLES, SecurityMode, limits::*,
};

use crate::{
    federation,
    rules::{all, check, list, map, matches, number_or_text, range, raw, text},
};

const NAME: &str = "[A-Za-z0-9][A-Za-z0-9_.-]{0,62}";
const OBJECT_NAME: &str = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*";
const LABEL_WORD: &str = "[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?";
/// Units are told only by their first letter, which keeps the rule cheap.
const PERIOD: &str = r"^ *([0-9]+ *|([0-9][0-9. ]*[nuµmshdwy][a-z]* *)+)$";

/// What holds wherever the type is used.
pub(crate) fn of_type(name: &str) -> Value {
    match name {
        "Endpoint" => all([
            endpoint(),
            check(
                format!("!self.matches({})", raw("^[^:]*:(.*/)?[+#](/|$)")),
                "a destination cannot hold a wildcard; name one endpoint",
            ),
            federation::destination(),
        ]),
        "SourcePattern" => all([
            endpoint(),
            check(
                format!("!self.matches({})", raw("^[^:]*:(.*/)?#/")),
                "the wildcard '#' must be the last level; write it like mqtt:chat/#",
            ),
        ]),
        "RouteSpec" => federation::of_route(),
        "FederationPeerSpec" => federation::of_peer(),
        "Period" => number_or_text(64),
        "Quantity" => all([number_or_text(MAX_QUANTITY_BYTES), json!({"pattern": quantity()})]),
        "AdapterPod" => all([
            check(
                "!has(self.volume) || !has(self.replicas) || self.replicas <= 1",
                "pods cannot share the volume; set replicas to 1, or remove the volume",
            ),
            check(
                "!has(self.secretMounts) || self.secretMounts.all(a, \
                 self.secretMounts.exists_one(b, a.mountPath == b.mountPath) \
                 && !(has(self.volume) && self.volume.mountPath == a.mountPath))",
                "two things have the same mountPath; give each its own folder",
            ),
        ]),
        "AdapterSpec" => check(
            "!has(self.pod) || has(self.plugin) || has(self.pod.image)",
            "the pod has nothing to run; set spec.plugin or spec.pod.image",
        ),
        "Criteria" => check(
            "!has(self.minBytes) || !has(self.maxBytes) || self.minBytes <= self.maxBytes",
            "minBytes is over maxBytes, so nothing matches; swap them",
        ),
        "MetadataTest" => all([
            check(
                "!has(self.equals) || !(has(self.min) || has(self.max))",
                "a value is tested as text or as a number; keep equals, or min and max",
            ),
            check(
                "!has(self.min) || !has(self.max) || self.min <= self.max",
                "min is over max, so nothing matches; swap them",
            ),
        ]),
        "TimeOfDay" => check(
            "self.from != self.until",
            "it ends when it starts; give another time, or remove both for the whole day",
        ),
        "PolicyRules" => all([
            json!({"minProperties": 1}),
            check(
                "!has(self.action) || !(self.action in ['deny', 'drop']) \
                 || !(has(self.redirect) && size(self.redirect) > 0 || has(self.mirror) && size(self.mirror) > 0)",
                "a message that is denied or dropped cannot be redirected or mirrored; remove action or the targets",
            ),
        ]),
        "Rate" => check("has(self.messages) || has(self.bytes)", "the rate limits nothing; set messages or bytes"),
        "QuotaSpec" => all([
            check(
                "has(self.ingress) || has(self.egress) || has(self.maxQueued) || has(self.maxStoredBytes) \
                 || has(self.grantEmergency)",
                "the quota does nothing; set ingress, egress, maxQueued, maxStoredBytes or grantEmergency",
            ),
            check(
                "!has(self.exemptEmergency) || !self.exemptEmergency || has(self.egress)",
                "there is no egress rate to exempt an emergency from; remove exemptEmergency",
            ),
            check(
                "!has(self.maxQueued) || !has(self.per) || self.per.all(key, key in ['route', 'adapter', 'endpoint'])",
                "a queue is counted only by its route and its destination; move maxQueued to a quota of its own",
            ),
            check(
                "!has(self.maxStoredBytes) || !has(self.per) || size(self.per) == 0",
                "an attachment is stored once for all routes and senders; move maxStoredBytes to a quota of its own",
            ),
        ]),
        "PublicServiceSpec" => all([
            check(
                "!has(self.deadDrop) || self.type == 'dead-drop'",
                "deadDrop is only for the type dead-drop; remove it, or change the type",
            ),
            check(
                "has(self.mail) == (self.type == 'mail')",
                "mail and the type mail go together; give both or neither",
            ),
            check(
                "has(self.signals) == (self.type == 'signals')",
                "signals and the type signals go together; give both or neither",
            ),
        ]),
        "DeadDrop" => all([
            check(
                "!has(self.reviewerCa) || has(self.reviewerUrl)",
                "there is no reviewer to check; set reviewerUrl, or remove reviewerCa",
            ),
            check(
                "!has(self.maxBytesPerClaimKey) || !has(self.maxTotalBytes) \
                 || self.maxBytesPerClaimKey <= self.maxTotalBytes",
                "one claim key is allowed more than the whole store; lower maxBytesPerClaimKey, or raise maxTotalBytes",
            ),
            holds_enough_deposits("maxBytesPerClaimKey"),
            holds_enough_deposits("maxTotalBytes"),
        ]),
        _ => json!({}),
    }
}

/// What holds of one field, besides what holds of its type.
pub(crate) fn of_field(owner: &str, field: &str) -> Value {
    of_route(owner, field)
        .or_else(|| of_adapter(owner, field))
        .or_else(|| of_pod(owner, field))
        .or_else(|| of_policy(owner, field))
        .or_else(|| of_exposure(owner, field))
        .or_else(|| of_dead_drop(owner, field))
        .or_else(|| federation::of_field(owner, field))
        .unwrap_or_default()
}

fn of_route(owner: &str, field: &str) -> Option<Value> {
    Some(match (owner, field) {
        ("RouteSpec", "sources") => list(MAX_ROUTE_ENDPOINTS, federation::source()),
        ("RouteSpec", "destinations") => all([
            entries(MAX_ROUTE_ENDPOINTS),
            check("size(self) > 0", "the list is empty; add an endpoint, such as mqtt:chat"),
        ]),
        ("RouteSpec", "nativeMetadata") => list(MAX_CROSSING_KEYS, text(MAX_CROSSING_KEY_BYTES)),
        ("RouteSpec", "policies") => list(MAX_ROUTE_POLICIES, text(MAX_OBJECT_NAME_BYTES)),
        ("RouteSpec" | "PolicyRules", "template") => all([
            text(MAX_TEMPLATE_BYTES),
            check("self.contains('{body}')", "the template has no {body}; write it like \"{sender}: {body}\""),
        ]),
        ("RouteSpec", "commands") => entries(ChatCommand::ALL.len()),
        ("Render", "maxChars") => check(
            format!("self == 0 || self >= {MIN_MAX_CHARS}"),
            format!("the limit leaves no room for a message; use at least {MIN_MAX_CHARS}, or 0 for no limit"),
        ),
        _ => return None,
    })
}

fn of_adapter(owner: &str, field: &str) -> Option<Value> {
    Some(match (owner, field) {
        ("AdapterSpec", "plugin" | "protocol") => name(),
        ("AdapterSpec", "aliasPrefix") => all([
            text(MAX_ALIAS_PREFIX_BYTES),
            matches("^[A-Za-z0-9]+$", "this cannot start an alias; use ASCII letters and digits, such as MESH"),
        ]),
        // It stays in the schema, since a field that was pruned would vanish without a word.
        ("AdapterSpec", "command") => all([
            text(MAX_POD_VALUE_BYTES),
            check(
                "false",
                "a node runs a command only from its own configuration file; \
                 set spec.plugin, or spec.pod.image and spec.pod.command",
            ),
        ]),
        ("AdapterSpec", "config") => json!({"type": null, "x-kubernetes-preserve-unknown-fields": true}),
        ("AdapterSpec" | "Transport", "maxPayloadBytes") => payload_bytes(),
        ("AdapterSpec", "window") => range(1, MAX_WINDOW, "the window"),
        ("AdapterSpec", "sendTimeout") => all([
            period(),
            check(
                format!("type(self) == int ? self != 0 : !self.matches({})", raw("^(0+[a-z]*|[0-9]{1,3}[mun]s)$")),
                "the timeout is under a second; use 1s or more",
            ),
        ]),
        ("Airtime", "perHour" | "emergencyReserve") => period(),
        ("Airtime", "bitRate") => range(1, u32::MAX, "the rate"),
        ("RetryPolicy", "delays") => all([
            list(MAX_RETRY_DELAYS, listed_period()),
            check("size(self) > 0", "a schedule needs a delay; write it like [5s, 30s, 2m]"),
        ]),
        ("RetryPolicy", "maxAttempts") => range(1, MAX_RETRY_ATTEMPTS, "the number of attempts"),
        ("RetryPolicy", "jitter") => check(
            "self >= 0.0 && self <= 1.0",
            "jitter is a fraction of the delay; use a number from 0 to 1, such as 0.2",
        ),
        _ => return None,
    })
}

fn of_pod(owner: &str, field: &str) -> Option<Value> {
    Some(match (owner, field) {
        ("AdapterPod", "image") => all([
            text(MAX_IMAGE_BYTES),
            matches("^[!-~]+$", "this is not the name of an image; write it like registry.example/plugin:1.2"),
        ]),
        ("AdapterPod", "command" | "args") => list(MAX_POD_ARGUMENTS, text(MAX_POD_VALUE_BYTES)),
        ("AdapterPod", "replicas") => range(1, MAX_POD_REPLICAS, "the number of pods"),
        ("AdapterPod", "env") => variables(),
        ("AdapterPod", "secretMounts") => entries(MAX_POD_ENTRIES),
        ("AdapterPod", "nodeSelector") => {
            let message = "this is not a label; write it like kubernetes.io/hostname: pi-4";
            let value = all([text(MAX_NAME_BYTES), matches(&format!("^({LABEL_WORD})?$"), message)]);
            map(MAX_POD_ENTRIES, value)
        }
        ("AdapterPod", "supplementalGroups") => list(MAX_POD_ENTRIES, json!({"maximum": i32::MAX})),
        ("PodResources", "requests" | "limits") => map(MAX_POD_ENTRIES, json!({})),
        ("SecretMount", "secret") | ("AdapterVolume", "storageClassName") => object_name(),
        ("SecretMount" | "AdapterVolume", "mountPath") => mount_path(),
        ("AdapterVolume", "size") => all([
            text(MAX_QUANTITY_BYTES),
            check(
                format!("self.matches({}) && self.matches('[1-9]')", raw(&quantity())),
                "this is not a size; write it like 100Mi or 1Gi",
            ),
        ]),
        _ => return None,
    })
}

fn of_policy(owner: &str, field: &str) -> Option<Value> {
    Some(match (owner, field) {
        ("Criteria", "sources" | "destinations") => entries(MAX_CRITERIA_ENTRIES),
        ("Criteria", "priorities") => entries(Priority::ALL.len()),
        ("Criteria", "securityModes") => entries(SecurityMode::ALL.len()),
        ("Criteria", "content") => entries(ContentTrait::ALL.len()),
        ("Criteria", "metadata") => entries(MAX_METADATA_TESTS),
        ("Criteria", "sourceProtocols" | "destinationProtocols" | "adaptersUp" | "adaptersDown") => {
            list(MAX_CRITERIA_ENTRIES, name())
        }
        ("Criteria", "routes" | "routesUp" | "routesDown" | "pseudonyms") => {
            list(MAX_CRITERIA_ENTRIES, text(MAX_OBJECT_NAME_BYTES))
        }
        ("Criteria", "senders") => list(MAX_CRITERIA_ENTRIES, text(MAX_NATIVE_REF_BYTES)),
        ("Criteria", "types") | ("PolicyRules", "dropTypes") => list(MAX_CRITERIA_ENTRIES, text(MAX_KIND_BYTES)),
        ("Criteria", "text") | ("MetadataTest", "equals") => text(MAX_PATTERN_BYTES),
        ("PolicySpec", "unless") => json!({"minProperties": 1}),
        ("PolicyRules", "redirect" | "mirror") => entries(MAX_DIVERSIONS),
        ("QuotaSpec", "per") => entries(QuotaKey::ALL.len()),
        ("QuotaSpec", "maxQueued" | "maxStoredBytes") => range(1, MAX_ALLOWANCE_BYTES, "the cap"),
        ("MetadataTest", "key") => text(MAX_CROSSING_KEY_BYTES),
        ("TimeOfDay", "from" | "until") => all([
            text(16),
            matches(
                "^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$",
                "this is not a time of day; write it like \"06:30\" or \"22:00\"",
            ),
        ]),
        ("TimeOfDay", "timeZone") => text(64),
        ("PolicyRules", "maxPayloadBytes") => payload_bytes(),
        ("PolicyRules", "maxParts") => range(1, MAX_PARTS, "the number of parts"),
        ("PolicyRules", "timestampPrecision") => period(),
        ("Rate", "period") => listed_period(),
        ("QuotaSpec", "ingress" | "egress") => entries(MAX_QUOTA_RATES),
        ("Rate", "messages" | "bytes") => check("self > 0", "the rate allows nothing; use 1 or more, or remove it"),
        _ => return None,
    })
}

fn of_exposure(owner: &str, field: &str) -> Option<Value> {
    Some(match (owner, field) {
        ("PublicServiceSpec", "type") => name(),
        ("PublicServiceSpec", "ingress" | "egress") => list(MAX_CRITERIA_ENTRIES, name()),
        ("PublicServiceSpec", "maxTtl") => period(),
        _ => return None,
    })
}

fn of_dead_drop(owner: &str, field: &str) -> Option<Value> {
    Some(match (owner, field) {
        ("DeadDrop", "url" | "reviewerUrl") => url(),
        ("DeadDrop", "maxDepositBytes") => range(1, MAX_DEPOSIT_BYTES, "the size"),
        ("DeadDrop", "maxBytesPerClaimKey" | "maxTotalBytes") => {
            range(MIN_CLAIM_KEY_BYTES, MAX_ALLOWANCE_BYTES, "the allowance")
        }
        ("DeadDrop", "perSource") => entries(MAX_SOURCE_RATES),
        ("DeadDrop", "proofsPerMinute") => range(1, u32::MAX, "the number of proofs"),
        ("DeadDrop", "workBits") => range(0, MAX_WORK_BITS, "the work"),
        ("DeadDrop", "ipv4Prefix") => range(IPV4_PREFIXES.start(), IPV4_PREFIXES.end(), "the prefix"),
        ("DeadDrop", "ipv6Prefix") => range(IPV6_PREFIXES.start(), IPV6_PREFIXES.end(), "the prefix"),
        ("DeadDrop", "trustedProxies") => list(MAX_TRUSTED_PROXIES, text(64)),
        ("DeadDrop", "namespaces") => all([
            entries(MAX_DROP_NAMESPACES),
            check("self.all(a, self.exists_one(b, a.name == b.name))", "a namespace is listed twice; remove one"),
        ]),
        ("DeadDrop", "nonceTtl" | "reviewerTimeout") => period(),
        ("DeadDrop", "reviewerCa") => text(MAX_CA_BYTES),
        ("DeadDrop", "closingNotice") => text(MAX_CLOSING_NOTICE_BYTES),
        ("DropNamespace", "name") => all([
            name(),
            check(
                format!("!(self in {})", json!([DEFAULT_NAMESPACE, CONCEALED_NAMESPACE])),
                "this namespace is built in; remove it, or choose another name",
            ),
        ]),
        _ => return None,
    })
}

fn holds_enough_deposits(allowance: &str) -> Value {
    let count = DropTerms::DEPOSITS_PER_ALLOWANCE;
    check(
        format!(
            "!has(self.{allowance}) || !has(self.maxDepositBytes) || self.{allowance} / {count} >= self.maxDepositBytes"
        ),
        format!("{allowance} holds fewer than {count} of the largest deposits; raise it, or lower maxDepositBytes"),
    )
}

pub(crate) fn url() -> Value {
    all([
        text(MAX_URL_BYTES),
        matches(r"^https?://[^\s/]\S*$", "this is not a URL; write it like https://relay.example/path"),
    ])
}

/// A list whose items are constrained by their type.
fn entries(max: usize) -> Value {
    list(max, json!({}))
}

fn endpoint() -> Value {
    all([
        text(MAX_NAME_BYTES + 1 + MAX_ENDPOINT_BYTES),
        matches(
            &format!(r"^{NAME}:\P{{Cc}}+$"),
            "this is not an endpoint; write it as <adapter>:<name>, like mqtt:chat, with no control characters",
        ),
        check(
            format!("size(bytes(self)) - self.indexOf(':') - 1 <= {MAX_ENDPOINT_BYTES}"),
            format!("the name after the colon is too long; use up to {MAX_ENDPOINT_BYTES} bytes"),
        ),
    ])
}

fn name() -> Value {
    let message = format!(
        "this is not a name; use up to {MAX_NAME_BYTES} letters, digits, '-', '_' and '.', \
         starting with a letter or a digit"
    );
    all([text(MAX_NAME_BYTES), matches(&format!("^{NAME}$"), message)])
}

pub(crate) fn object_name() -> Value {
    let message =
        "this is not a name; use lower-case letters, digits, '-' and '.', starting and ending with a letter or a digit";
    all([text(MAX_OBJECT_NAME_BYTES), matches(&format!("^{OBJECT_NAME}$"), message)])
}

pub(crate) fn period() -> Value {
    check(
        format!("type(self) == int ? self <= {} : self.matches({})", Period::MAX.as_secs(), raw(PERIOD)),
        "this is not a length of time of up to ten years; write it like 500ms, 30s, 10m, 24h or 7d",
    )
}

/// Inside a list, where a rule would cost too much. It is not zero.
fn listed_period() -> Value {
    json!({"pattern": PERIOD, "minimum": 1, "maximum": Period::MAX.as_secs()})
}

fn payload_bytes() -> Value {
    check(
        format!("self >= {MIN_PAYLOAD_BYTES}"),
        format!("the limit leaves no room for a message; use at least {MIN_PAYLOAD_BYTES}"),
    )
}

fn quantity() -> String {
    format!(r"^[0-9]+(\.[0-9]+)?({})$", QUANTITY_SUFFIXES.join("|"))
}

fn variables() -> Value {
    let value = all([
        text(MAX_POD_VALUE_BYTES),
        check(
            format!("!self.matches({})", raw(r"^\$\{(env|file):.*\}$")),
            "a node reads ${env:} and ${file:} only for its own configuration file; write ${secret:NAME/KEY}",
        ),
    ]);
    let is_reserved = RESERVED_VARIABLES.map(|prefix| format!("name.startsWith('{prefix}')")).join(" || ");
    all([
        map(MAX_POD_VARIABLES, value),
        check(
            format!("!self.exists(name, {is_reserved})"),
            "the operator sets RELAYFABRIC_* and SWITCHYARD_*; put the adapter's settings in spec.config",
        ),
        check(
            "self.all(name, name.matches('^[A-Za-z_][A-Za-z0-9_]{0,62}$'))",
            format!(
                "a key is not the name of an environment variable; \
                 use up to {MAX_NAME_BYTES} letters, digits and '_', with no digit in front"
            ),
        ),
    ])
}

fn mount_path() -> Value {
    let runtime = POD_RUNTIME_DIR.trim_start_matches("/run");
    all([
        text(MAX_POD_PATH_BYTES),
        check(
            format!("self.matches({}) && !self.matches({})", raw(r"^(/[^/:\p{Cc}]+)+$"), raw(r"/\.\.?(/|$)")),
            "this is not a folder to mount at; \
             write an absolute path like /data, with no '.', '..', ':' or '/' at the end",
        ),
        check(
            format!("!self.matches({})", raw(&format!("^(/var)?/run({runtime}(/.*)?)?$"))),
            format!("the operator mounts {POD_RUNTIME_DIR}; choose another folder"),
        ),
    ])
}
