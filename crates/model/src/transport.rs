//! What a kind of link can carry.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{AdapterSpec, names::named_enum};

named_enum! {
    /// A kind of link.
    TransportClass as "transport class" {
        TerrestrialInternet = "terrestrial_internet",
        LocalNetwork = "local_network",
        Bluetooth = "bluetooth",
        Reticulum = "reticulum",
        SatelliteInternet = "satellite_internet",
        Meshtastic = "meshtastic",
        MeshCore = "mesh_core",
    }
}

/// An adapter's link. Each setting overrides what its class says.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Transport {
    /// By default, that of the adapter's protocol, or else `terrestrial_internet`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<TransportClass>,
    /// The most text that the link carries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_payload_bytes: Option<u32>,
    /// Whether images cross, or become notes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_images: Option<bool>,
    /// Whether video crosses, or becomes notes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_video: Option<bool>,
}

/// [`Transport`], with every default filled in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TransportLimits {
    pub class: TransportClass,
    /// The adapter's own `maxPayloadBytes` included.
    pub max_bytes: Option<u32>,
    pub images: bool,
    pub video: bool,
}

impl TransportClass {
    fn of_protocol(protocol: &str) -> Self {
        match protocol {
            "lxmf" => Self::Reticulum,
            "meshtastic" => Self::Meshtastic,
            "meshcore" => Self::MeshCore,
            _ => Self::TerrestrialInternet,
        }
    }

    pub fn is_internet(self) -> bool {
        matches!(self, Self::TerrestrialInternet | Self::SatelliteInternet)
    }

    pub fn is_radio(self) -> bool {
        matches!(self, Self::Bluetooth | Self::Reticulum | Self::Meshtastic | Self::MeshCore)
    }

    /// The most text, and whether images and video cross.
    fn carries(self) -> (Option<u32>, bool) {
        match self {
            Self::TerrestrialInternet | Self::LocalNetwork => (None, true),
            Self::Bluetooth => (Some(65_536), true),
            Self::Reticulum => (Some(32_768), true),
            Self::SatelliteInternet => (Some(32_768), false),
            Self::Meshtastic | Self::MeshCore => (Some(237), false),
        }
    }
}

impl AdapterSpec {
    /// `name` is the Adapter's.
    pub fn transport_limits(&self, name: &str) -> TransportLimits {
        let given = self.transport.clone().unwrap_or_default();
        let class = given.class.unwrap_or_else(|| TransportClass::of_protocol(self.protocol(name)));
        let (text, media) = class.carries();
        TransportLimits {
            class,
            max_bytes: given.max_payload_bytes.or(text).into_iter().chain(self.max_payload_bytes).min(),
            images: given.allow_images.unwrap_or(media),
            video: given.allow_video.unwrap_or(media),
        }
    }
}
