//! The objects that run one Adapter. No I/O.
//!
//! The pod refers only to objects made here. What it needs of other Secrets is copied, so that no later change to
//! them, and no name that its author chooses, can put the backbone's own Secrets or volumes in its reach.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use switchyard_model::{API_VERSION, Adapter, AdapterPod, Attach, Kind, SecretRef, limits::MAX_ADAPTER_CONFIG_BYTES};
use switchyard_plugin_protocol::env as variable;

use crate::{
    OPERATOR,
    args::Args,
    secrets::{self, Entries, Resolver},
};

pub(crate) const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
pub(crate) const MANAGED_SELECTOR: &str = "app.kubernetes.io/managed-by=switchyard-operator";
const ADAPTER_LABEL: &str = "switchyard.dev/adapter";
/// On the pod, so that a changed Secret replaces it.
const SECRET_DIGEST: &str = "switchyard.dev/secret-digest";

pub(crate) const TOKEN_KEY: &str = "token";
pub(crate) const CA_KEY: &str = "ca.crt";
const CONFIG_KEY: &str = "config";

const ATTACH_DIR: &str = "/run/switchyard/attach";
const SOCKET_DIR: &str = "/run/switchyard/socket";
const PROGRAMS: &str = "/usr/local/bin";

pub(crate) struct Inputs<'a> {
    pub(crate) args: &'a Args,
    pub(crate) adapter: &'a Adapter,
    pub(crate) uid: &'a str,
    pub(crate) token: &'a str,
    /// The authority of the routers' certificate, unless it is a public one.
    pub(crate) ca: Option<&'a [u8]>,
    /// The labelled Secret with a name.
    pub(crate) offered: &'a dyn Fn(&str) -> Option<Entries>,
}

pub(crate) struct Workload {
    pub(crate) secret: Value,
    pub(crate) claim: Option<Value>,
    /// `None` for an adapter that attaches from outside.
    pub(crate) deployment: Option<Value>,
}

pub(crate) fn object_name(args: &Args, adapter: &str) -> String {
    format!("{}-adapter-{adapter}", args.name)
}

pub(crate) fn digest(value: &Value) -> String {
    hex::encode(&Sha256::digest(value.to_string())[..16])
}

/// The error lists the references that lead nowhere.
pub(crate) fn render(inputs: &Inputs<'_>) -> Result<Workload, Vec<String>> {
    let spec = &inputs.adapter.spec;
    let pod = spec.pod.clone().unwrap_or_default();
    let runs_here = spec.plugin.is_some() || pod.image.is_some();
    // Disabling must work whatever has become of its Secrets, and it drops their copies.
    let mut entries = if runs_here && spec.enabled { pod_entries(inputs, &pod)? } else { Entries::new() };
    entries.insert(TOKEN_KEY.to_owned(), inputs.token.into());
    entries.extend(inputs.ca.map(|ca| (CA_KEY.to_owned(), ca.to_vec())));

    let claim = pod.volume.as_ref().filter(|_| runs_here).map(|volume| {
        let spec = json!({
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": volume.storage_class_name,
            "resources": {"requests": {"storage": volume.size}},
        });
        // No owner: a radio's identity or a linked account must survive a deleted Adapter.
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata(inputs, false), "spec": spec})
    });
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata(inputs, true), "data": secrets::encode(&entries)});
    let deployment = runs_here.then(|| deployment(inputs, &pod, &entries));
    Ok(Workload { secret, claim: claim.map(pruned), deployment: deployment.map(pruned) })
}

fn pod_entries(inputs: &Inputs<'_>, pod: &AdapterPod) -> Result<Entries, Vec<String>> {
    let (mut resolver, mut entries) = (Resolver::new(inputs.offered), Entries::new());
    let written = &inputs.adapter.spec.config;
    let mut config = if written.is_null() { json!({}) } else { written.clone() };
    SecretRef::visit_strings(&mut config, "spec.config", &mut |field, text| resolver.substitute(field, text));
    let config = config.to_string();
    if config.len() > MAX_ADAPTER_CONFIG_BYTES {
        let limit = MAX_ADAPTER_CONFIG_BYTES;
        resolver
            .faults
            .push(format!("spec.config: with its secrets it is over {limit} bytes; use spec.pod.secretMounts"));
    }
    entries.insert(CONFIG_KEY.to_owned(), config.into());
    for (index, (name, value)) in pod.env.iter().enumerate() {
        let mut value = value.clone();
        resolver.substitute(&format!("spec.pod.env.{name}"), &mut value);
        entries.insert(format!("env.{index}"), value.into());
    }
    for (index, mount) in pod.secret_mounts.iter().enumerate() {
        let files = resolver.whole(&format!("spec.pod.secretMounts[{index}].secret"), &mount.secret);
        entries.extend(files.into_iter().map(|(file, data)| (format!("files.{index}.{file}"), data)));
    }
    if resolver.faults.is_empty() { Ok(entries) } else { Err(resolver.faults) }
}

fn labels(inputs: &Inputs<'_>) -> Value {
    json!({"app.kubernetes.io/component": "adapter", MANAGED_BY_LABEL: OPERATOR, ADAPTER_LABEL: inputs.adapter.metadata.name})
}

fn metadata(inputs: &Inputs<'_>, is_owned: bool) -> Value {
    let name = &inputs.adapter.metadata.name;
    let owner =
        json!({"apiVersion": API_VERSION, "kind": Kind::Adapter, "name": name, "uid": inputs.uid, "controller": true});
    json!({"name": object_name(inputs.args, name), "labels": labels(inputs), "ownerReferences": is_owned.then_some([owner])})
}

fn deployment(inputs: &Inputs<'_>, pod: &AdapterPod, entries: &Entries) -> Value {
    let Inputs { args, adapter, .. } = inputs;
    let own = object_name(args, &adapter.metadata.name);
    let has_sidecar = pod.attach.map_or(pod.image.is_some(), |attach| attach == Attach::Socket);
    let is_device = |resource: &String| resource.contains('/');
    // A second pod could not get the volume or the radio, and so would never replace the first.
    let is_exclusive = pod.volume.is_some() || pod.resources.limits.keys().any(is_device);
    let surge = json!({"maxSurge": u32::from(!is_exclusive), "maxUnavailable": u32::from(is_exclusive)});

    // A Secret volume with no items would show every key, so an empty one is an empty folder.
    let files = |name: String, prefix: &str, wanted: &dyn Fn(&str) -> bool| {
        let files = entries.keys().filter(|key| wanted(key)).filter_map(|key| Some((key, key.strip_prefix(prefix)?)));
        match files.map(|(key, path)| json!({"key": key, "path": path})).collect::<Vec<_>>() {
            items if items.is_empty() => scratch(&name),
            items => json!({"name": name, "secret": {"secretName": own, "items": items}}),
        }
    };
    let mut volumes = vec![files("attach".to_owned(), "", &|key| [TOKEN_KEY, CA_KEY].contains(&key)), scratch("tmp")];
    volumes
        .extend((0..pod.secret_mounts.len()).map(|n| files(format!("files-{n}"), &format!("files.{n}."), &|_| true)));
    volumes.extend(has_sidecar.then(|| scratch("socket")));
    volumes.extend(pod.volume.as_ref().map(|_| json!({"name": "data", "persistentVolumeClaim": {"claimName": own}})));

    let spec = json!({
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        // The sidecar flushes what it holds only after the plugin has ended.
        "terminationGracePeriodSeconds": 60,
        "imagePullSecrets": args.image_pull_secret.iter().map(|name| json!({"name": name})).collect::<Vec<_>>(),
        "nodeSelector": pod.node_selector,
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": args.adapter_user,
            "runAsGroup": args.adapter_user,
            "fsGroup": args.adapter_user,
            "supplementalGroups": pod.supplemental_groups,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "initContainers": has_sidecar.then(|| [sidecar(inputs)]),
        "containers": [container(inputs, pod, has_sidecar)],
        "volumes": volumes,
    });
    let annotations = json!({SECRET_DIGEST: digest(&secrets::encode(entries))});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": metadata(inputs, true),
        "spec": {
            "replicas": if adapter.spec.enabled { pod.replicas.unwrap_or(1) } else { 0 },
            "revisionHistoryLimit": 0,
            "progressDeadlineSeconds": 120,
            "selector": {"matchLabels": labels(inputs)},
            "strategy": {"type": "RollingUpdate", "rollingUpdate": surge},
            "template": {"metadata": {"labels": labels(inputs), "annotations": annotations}, "spec": spec},
        },
    })
}

fn container(inputs: &Inputs<'_>, pod: &AdapterPod, has_sidecar: bool) -> Value {
    let own = object_name(inputs.args, &inputs.adapter.metadata.name);
    let from_secret =
        |name: &str, key: &str| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": own, "key": key}}});
    let (mut env, mut mounts) = if has_sidecar { socket(inputs) } else { attachment(inputs) };
    env.extend([from_secret(variable::PLUGIN_CONFIG, CONFIG_KEY)]);
    env.extend(pod.env.keys().enumerate().map(|(index, name)| from_secret(name, &format!("env.{index}"))));
    env.extend((!pod.env.contains_key("PYTHONUNBUFFERED")).then(|| plain("PYTHONUNBUFFERED", "1")));
    let secret_mounts = pod.secret_mounts.iter().enumerate();
    mounts.extend(secret_mounts.map(|(index, files)| mount(&format!("files-{index}"), &files.mount_path)));
    mounts.extend(pod.volume.as_ref().map(|volume| mount("data", &volume.mount_path)));
    if mounts.iter().all(|mount| mount["mountPath"] != "/tmp") {
        mounts.push(mount("tmp", "/tmp"));
    }
    let installed = inputs.adapter.spec.plugin.as_ref().map(|plugin| vec![format!("{PROGRAMS}/relayfabric-{plugin}")]);
    json!({
        "name": "adapter",
        "image": pod.image.as_ref().unwrap_or(&inputs.args.image),
        "imagePullPolicy": inputs.args.image_pull_policy.as_ref().filter(|_| pod.image.is_none()),
        "command": if pod.command.is_empty() { installed } else { Some(literal(&pod.command)) },
        "args": literal(&pod.args),
        "env": env,
        "volumeMounts": mounts,
        "resources": pod.resources,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        // Somebody else's image may expect to write anywhere.
        "securityContext": restricted(pod.image.is_none()),
    })
}

/// It alone has the token. As a native sidecar it starts before the plugin and stops after it.
fn sidecar(inputs: &Inputs<'_>) -> Value {
    let ((mut env, mut mounts), (socket_env, socket_mounts)) = (attachment(inputs), socket(inputs));
    env.extend(socket_env.into_iter().filter(|entry| entry["name"] != variable::PLUGIN_NAME));
    env.extend(inputs.adapter.spec.ping.then(|| plain("SWITCHYARD_PING", "true")));
    mounts.extend(socket_mounts);
    let program = format!("{PROGRAMS}/switchyard-sidecar");
    json!({
        "name": "sidecar",
        "image": inputs.args.image,
        "imagePullPolicy": inputs.args.image_pull_policy,
        "restartPolicy": "Always",
        "command": [program],
        "env": env,
        "volumeMounts": mounts,
        "startupProbe": {"exec": {"command": [program, "--probe"]}, "periodSeconds": 1, "timeoutSeconds": 5, "failureThreshold": 60},
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}, "limits": {"memory": "256Mi"}},
        "securityContext": restricted(true),
    })
}

/// The variables and mounts for reaching the routers.
fn attachment(inputs: &Inputs<'_>) -> (Vec<Value>, Vec<Value>) {
    let mut env = vec![
        plain(variable::PLUGIN_NAME, &inputs.adapter.metadata.name),
        plain("SWITCHYARD_URL", &inputs.args.router_url),
        plain("SWITCHYARD_TOKEN_FILE", &format!("{ATTACH_DIR}/{TOKEN_KEY}")),
    ];
    env.extend(inputs.ca.map(|_| plain("SWITCHYARD_CA_FILE", &format!("{ATTACH_DIR}/{CA_KEY}"))));
    (env, vec![mount("attach", ATTACH_DIR)])
}

/// The same for reaching the sidecar.
fn socket(inputs: &Inputs<'_>) -> (Vec<Value>, Vec<Value>) {
    let name = plain(variable::PLUGIN_NAME, &inputs.adapter.metadata.name);
    (vec![name, plain(variable::SOCKET, &format!("{SOCKET_DIR}/plugin.sock"))], vec![mount("socket", SOCKET_DIR)])
}

/// Kubernetes would expand `$(NAME)`, and with it put a secret on a command line.
fn literal(words: &[String]) -> Vec<String> {
    words.iter().map(|word| word.replace('$', "$$")).collect()
}

fn restricted(read_only: bool) -> Value {
    json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": read_only})
}

fn plain(name: &str, value: &str) -> Value {
    json!({"name": name, "value": value})
}

fn mount(volume: &str, path: &str) -> Value {
    json!({"name": volume, "mountPath": path})
}

fn scratch(name: &str) -> Value {
    json!({"name": name, "emptyDir": {"sizeLimit": "256Mi"}})
}

/// Leaves out what is unset or empty, as the API server does, so that the two can be compared.
fn pruned(value: Value) -> Value {
    let is_set = |value: &Value| !value.is_null() && *value != json!([]) && *value != json!({});
    match value {
        Value::Array(items) => items.into_iter().map(pruned).collect(),
        Value::Object(entries) => {
            entries.into_iter().map(|(key, value)| (key, pruned(value))).filter(|(_, value)| is_set(value)).collect()
        }
        scalar => scalar,
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    fn rendered(spec: Value, password: &str) -> Result<Workload, Vec<String>> {
        let flags = "operator --name yard --router-url https://r --token-secret t --image ours --adapter-user 7";
        let adapter = json!({"apiVersion": API_VERSION, "metadata": {"name": "radio"}, "spec": spec});
        let offered = |name: &str| match name {
            "login" => Some(Entries::from([("password".into(), password.into())])),
            "empty" => Some(Entries::new()),
            _ => None,
        };
        let (args, adapter) = (Args::parse_from(flags.split(' ')), serde_json::from_value(adapter).unwrap());
        render(&Inputs {
            args: &args,
            adapter: &adapter,
            uid: "u",
            token: "the-token",
            ca: Some(b"ca"),
            offered: &offered,
        })
    }

    fn pod(workload: &Workload) -> &Value {
        &workload.deployment.as_ref().unwrap()["spec"]["template"]
    }

    #[test]
    fn a_secret_is_copied_and_a_change_to_it_replaces_the_pod() {
        let spec = json!({"plugin": "mqtt", "config": {"password": "${secret:login}"}});
        let (before, after) = (rendered(spec.clone(), "hunter2").unwrap(), rendered(spec, "hunter3").unwrap());
        assert_ne!(pod(&before)["metadata"], pod(&after)["metadata"]);
        assert_eq!(pod(&before)["spec"], pod(&after)["spec"]);
        assert!(["hunter", "login", "the-token"].iter().all(|word| !pod(&before).to_string().contains(word)));
    }

    #[test]
    fn every_reference_to_an_unlabelled_secret_is_refused_by_its_field() {
        let pod = json!({"env": {"K": "${secret:keys}"}, "secretMounts": [{"secret": "keys", "mountPath": "/k"}]});
        let faults =
            rendered(json!({"plugin": "mqtt", "config": {"k": "${secret:keys/a}"}, "pod": pod}), "").err().unwrap();
        let fields: Vec<_> = faults.iter().map(|fault| fault.split(':').next().unwrap()).collect();
        assert_eq!(fields, ["spec.config.k", "spec.pod.env.K", "spec.pod.secretMounts[0].secret"]);
    }

    #[test]
    fn a_third_partys_container_never_sees_the_token() {
        let mounts = json!([{"secret": "empty", "mountPath": "/e"}, {"secret": "login", "mountPath": "/l"}]);
        let workload = rendered(json!({"pod": {"image": "theirs", "secretMounts": mounts}}), "x").unwrap();
        let spec = &pod(&workload)["spec"];
        assert_eq!(spec["initContainers"][0]["image"], "ours");
        for mount in spec["containers"][0]["volumeMounts"].as_array().unwrap() {
            let volume = spec["volumes"].as_array().unwrap().iter().find(|v| v["name"] == mount["name"]).unwrap();
            let only_its_file = json!([{"key": "files.1.password", "path": "password"}]);
            assert!(volume["secret"].is_null() || volume["secret"]["items"] == only_its_file, "{volume}");
        }
    }

    #[test]
    fn a_disabled_adapter_stops_even_without_its_secret() {
        let workload =
            rendered(json!({"enabled": false, "plugin": "mqtt", "config": {"k": "${secret:gone}"}}), "").unwrap();
        assert_eq!(workload.deployment.unwrap()["spec"]["replicas"], 0);
        assert_eq!(workload.secret["data"].as_object().unwrap().keys().collect::<Vec<_>>(), ["ca.crt", "token"]);
    }
}
