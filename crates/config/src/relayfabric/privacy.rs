//! `privacy`, which the specification spells in one way in §58 and in another in §112.11, and `security`.

use std::{fmt::Display, str::FromStr};

use switchyard_model::{IdentityMode, LocationRule, SecurityMode, Settings, limits::ALIAS_LENGTHS};

use super::features::only;
use crate::field::{Dialect::Relayfabric, Field};

/// Returns the identity mode for routes that name none.
pub(super) fn read(field: &Field, settings: &mut Settings) -> Option<IdentityMode> {
    let mut privacy = field.section(Relayfabric);
    let identity_mode = privacy.get("default_identity_mode").one_of(IdentityMode::ALL);
    let identity_mode =
        agreeing(identity_mode, "default_identity_mode", &privacy.get("identity_mode"), IdentityMode::ALL);
    let exposed = privacy.get("expose_location").flag();
    let location = exposed.map(|exposed| if exposed { LocationRule::Exact } else { LocationRule::Strip });
    settings.location = agreeing(location, "expose_location", &privacy.get("location"), LocationRule::ALL);
    settings.alias_length = alias_length(&privacy.get("alias_length"));
    let linking = privacy.get("identity_linking");
    settings.identity_linking = linking.flag().unwrap_or(settings.identity_linking);
    if !settings.identity_linking && identity_mode == Some(IdentityMode::Linked) {
        linking.error("the default identity mode is linked", "set this to true, or choose another mode");
    }

    let aliases = privacy.get("aliases");
    if aliases.word().is_some_and(|scope| scope != "route_scoped") {
        aliases.unsupported("aliases that are the same on every route", "remove it, or set it to route_scoped");
    }
    only(&privacy.get("expose_native_identifiers"), false, "showing native identifiers");
    only(&privacy.get("route_scoped_aliases"), true, "aliases that are the same on every route");
    let floors = &mut settings.federation;
    floors.minimum_security = security_mode(&privacy.get("minimum_security")).unwrap_or(floors.minimum_security);
    for (key, allowed) in [
        ("allow_gateway_decryption", &mut floors.allow_gateway_decryption),
        ("allow_protocol_downgrade", &mut floors.allow_protocol_downgrade),
    ] {
        *allowed = privacy.get(key).flag().unwrap_or(*allowed);
    }
    privacy.finish();
    identity_mode
}

/// Reads `security`, which has the mode for routes that name none.
pub(super) fn default_mode(field: &Field) -> Option<SecurityMode> {
    let mut security = field.section(Relayfabric);
    let mode = security_mode(&security.get("default_mode"));
    security.finish();
    mode.filter(|mode| *mode != SecurityMode::default())
}

/// `translate` and `opaque` are the specification's older names.
pub(super) fn security_mode(field: &Field) -> Option<SecurityMode> {
    match field.word()?.to_ascii_lowercase().as_str() {
        "gateway" | "translate" => Some(SecurityMode::Gateway),
        "signed" => Some(SecurityMode::Signed),
        "sealed" | "opaque" => Some(SecurityMode::Sealed),
        "native" => {
            field.unsupported("the security mode native", "use gateway, signed or sealed");
            None
        }
        _ => field.choice(&["gateway", "signed", "sealed"]),
    }
}

/// A setting that may be `given` by `key`, by `other`, or by both if they agree.
fn agreeing<T: Copy + PartialEq + FromStr + Display>(
    given: Option<T>,
    key: &str,
    other: &Field,
    all: &[T],
) -> Option<T> {
    let respelled = other.one_of(all);
    if given.zip(respelled).is_some_and(|(one, other)| one != other) {
        other.error(format!("{key} says otherwise"), "keep one of the two");
    }
    given.or(respelled)
}

fn alias_length(field: &Field) -> Option<u8> {
    let length = u8::try_from(field.whole(u64::MAX)?).ok().filter(|length| ALIAS_LENGTHS.contains(length));
    length.or_else(|| {
        let remedy = format!("use {} to {} hex digits", ALIAS_LENGTHS.start(), ALIAS_LENGTHS.end());
        field.refuse("the length is out of range", remedy)
    })
}
