//! How much of a message's position crosses, wherever in the message it is.

use switchyard_model::{Envelope, Location, LocationRule, Reason};

use super::{
    coordinates::{Blur, position_in, without_positions},
    files,
};

const OMITTED: &str = "[location omitted]";

/// The types whose body a person wrote. A position there may be a call for help, and its author chose to give it.
const TYPED_KINDS: [&str; 6] = ["text", "notice", "attachment", "reaction", "command", "edit"];

/// Leaves in `envelope` only what `rule` lets cross. Returns the position as a line of text, if it needs one.
pub(super) fn restrict(
    envelope: &mut Envelope,
    rule: LocationRule,
    takes_locations: bool,
) -> Result<Option<String>, Reason> {
    let given = envelope.location.take().filter(Location::is_on_earth);
    let mut position = given;
    let mut is_withheld = false;
    if let Some(blur) = Blur::of(rule) {
        without_positions(&mut envelope.native);
        if envelope.kind.eq_ignore_ascii_case("location") {
            if rule == LocationRule::Strip {
                return Err(Reason::LocationStripped);
            }
            // Beside its coordinates, the body may hold an address, and an attachment a map.
            position = given.or_else(|| position_in(&envelope.body));
            envelope.body.clear();
            files::omit_all(envelope);
            is_withheld = position.is_none();
        } else {
            if !TYPED_KINDS.iter().any(|typed| envelope.kind.eq_ignore_ascii_case(typed)) {
                blur.body(&mut envelope.body);
            }
            is_withheld = given.is_some() && envelope.body.is_empty() && envelope.attachments.is_empty();
        }
        position = position.and_then(|position| blur.position(position));
    }
    let Some(position) = position else { return Ok(is_withheld.then(|| OMITTED.to_owned())) };
    envelope.location = Some(position).filter(|_| takes_locations && given.is_some());
    Ok((envelope.location.is_none() || envelope.body.is_empty()).then(|| geo_uri(position)))
}

/// RFC 5870, which phones open as a map. Seven decimals are a centimetre.
pub(super) fn geo_uri(Location { latitude, longitude, altitude }: Location) -> String {
    let numbers = [latitude, longitude].into_iter().chain(altitude).map(|number| {
        let digits = format!("{number:.7}");
        digits.trim_end_matches('0').trim_end_matches('.').to_owned()
    });
    format!("geo:{}", numbers.collect::<Vec<_>>().join(","))
}
