//! `transports.<plugin>`: what a kind of link can carry.

use super::features;
use crate::field::{Dialect::Relayfabric, Field};

const MIN_PAYLOAD_BYTES: u32 = 64;

struct Class {
    name: &'static str,
    text_limit: Option<u32>,
    media: Media,
    /// The plugin that has this class unless its file says otherwise.
    default_for: Option<&'static str>,
}

/// Whether images and video cross.
#[derive(PartialEq)]
enum Media {
    Carried,
    /// The node is to remove them and pass other attachments, which this version cannot.
    Filtered,
    /// A LoRa adapter takes no attachments, so each is replaced by a note anyway.
    Impossible,
}

const CLASSES: [Class; 7] = [
    Class { name: "terrestrial_internet", text_limit: None, media: Media::Carried, default_for: None },
    Class { name: "local_network", text_limit: None, media: Media::Carried, default_for: None },
    Class { name: "bluetooth", text_limit: Some(65_536), media: Media::Carried, default_for: None },
    Class { name: "reticulum", text_limit: Some(32_768), media: Media::Carried, default_for: Some("lxmf") },
    Class { name: "satellite_internet", text_limit: Some(32_768), media: Media::Filtered, default_for: None },
    Class { name: "meshtastic", text_limit: Some(237), media: Media::Impossible, default_for: Some("meshtastic") },
    Class { name: "mesh_core", text_limit: Some(237), media: Media::Impossible, default_for: Some("meshcore") },
];

/// The lower of the plugin's `own` limit and its transport's. With neither, the default for its name.
pub(super) fn text_limit(plugin: &str, transport: &Field, own: Option<u32>) -> Option<u32> {
    let default = CLASSES.iter().find(|class| class.default_for == Some(plugin));
    if transport.is_blank() {
        return own.or(default.and_then(|class| class.text_limit));
    }
    let mut section = transport.section(Relayfabric);
    let class_field = section.get("class");
    let named = class_field.choice::<String>(&CLASSES.map(|class| class.name));
    let class = CLASSES.iter().find(|class| Some(class.name) == named.as_deref()).or(default);

    let switches = [section.get("allow_images"), section.get("allow_video")];
    match class.map_or(&Media::Carried, |class| &class.media) {
        Media::Impossible if default.is_some_and(|class| class.media == Media::Impossible) => {
            switches.iter().for_each(|switch| _ = switch.flag());
        }
        Media::Impossible => class_field.warn(
            "the class limits text, but images and video still reach an adapter that takes attachments",
            "check that this one takes none, or set max_payload_bytes without a class",
        ),
        Media::Filtered if switches.iter().any(Field::is_blank) => class_field.unsupported(
            "removing images and video, as this class does",
            "set allow_images and allow_video to true to keep only its text limit",
        ),
        _ => switches.iter().for_each(|switch| features::only(switch, true, "removing images or video")),
    }
    features::only(&section.get("compress"), false, "compression");
    features::only(&section.get("batch_telemetry"), false, "batching telemetry");

    let limit = payload_bytes(&section.get("max_payload_bytes")).or(class.and_then(|class| class.text_limit));
    section.finish();
    own.into_iter().chain(limit).min()
}

fn payload_bytes(field: &Field) -> Option<u32> {
    match field.whole(u32::MAX.into())?.try_into().ok()? {
        ..MIN_PAYLOAD_BYTES => {
            field.refuse("the limit leaves no room for a message", format!("use at least {MIN_PAYLOAD_BYTES}"))
        }
        bytes => Some(bytes),
    }
}
