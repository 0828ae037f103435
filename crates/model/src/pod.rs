//! How an Adapter runs in Kubernetes.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Deserializer, Serialize, de};
use utoipa::ToSchema;

use crate::names::named_enum;

/// The folder of an adapter's pod that holds its token and its socket.
pub const POD_RUNTIME_DIR: &str = "/run/switchyard";

/// The pod that the operator runs for this adapter. It has no effect outside Kubernetes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AdapterPod {
    /// The container image. By default the backbone's own, running `relayfabric-<plugin>`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Replaces the image's entrypoint. No shell reads it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// Arguments for the entrypoint.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// How the program reaches a router: `socket`, through a sidecar's Unix socket, which suits any v1 plugin; or
    /// `direct`, over the admin listener. By default `socket` with an image, and otherwise `direct`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attach: Option<Attach>,
    /// Pods to run, 1 to 3. One holds the lane and the others stand by. Only 1 with a volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u32>,
    /// Environment variables. A value may be `${secret:NAME/KEY}`. `RELAYFABRIC_*` and `SWITCHYARD_*` are reserved.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// Secrets to mount as files. Each needs the label `switchyard.dev/adapter-secret: "true"`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub secret_mounts: Vec<SecretMount>,
    /// A new volume for the adapter's state. Its claim outlives the Adapter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume: Option<AdapterVolume>,
    /// Runs the pod only on nodes that have these labels, such as the one with the radio.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,
    /// What the adapter's container needs of its node.
    #[serde(skip_serializing_if = "PodResources::is_empty")]
    pub resources: PodResources,
    /// Further group ids for the program, such as 20 for serial ports.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub supplemental_groups: Vec<u32>,
}

named_enum! {
    /// How an adapter's program reaches a router.
    Attach as "way to attach" {
        /// Through a Unix socket that a sidecar serves.
        Socket = "socket",
        /// Over the admin listener.
        Direct = "direct",
    }
}

/// A Secret as a read-only folder, with a file for each key.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretMount {
    /// The Secret's name.
    pub secret: String,
    /// The folder's absolute path.
    pub mount_path: String,
}

/// A claim that the operator makes, and never an existing one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdapterVolume {
    /// How much to claim, such as `1Gi`.
    pub size: String,
    /// The absolute path to mount it at.
    pub mount_path: String,
    /// By default, the cluster's default class.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub storage_class_name: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct PodResources {
    /// What is set aside for the container, such as `cpu: 50m`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub requests: BTreeMap<String, Quantity>,
    /// The most that it may use. A device plugin's resource goes here, such as `squat.ai/serial: 1`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub limits: BTreeMap<String, Quantity>,
}

impl PodResources {
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty() && self.limits.is_empty()
    }
}

/// An amount as Kubernetes writes it: `1`, `500m` or `64Mi`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, ToSchema)]
#[schema(value_type = String, example = "64Mi")]
pub struct Quantity(pub String);

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl de::Visitor<'_> for Visitor {
            type Value = Quantity;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an amount such as 1, 500m or 64Mi")
            }

            fn visit_u64<E: de::Error>(self, amount: u64) -> Result<Quantity, E> {
                Ok(Quantity(amount.to_string()))
            }

            fn visit_i64<E: de::Error>(self, amount: i64) -> Result<Quantity, E> {
                Ok(Quantity(amount.to_string()))
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
                Ok(Quantity(text.to_owned()))
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}
