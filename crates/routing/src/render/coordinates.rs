//! Finding coordinates in JSON and in a machine's text, to read them or to blur them.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Value, json};
use switchyard_model::{Location, LocationRule, NativeMetadata};

use super::location::geo_uri;
use crate::text::built_in;

/// Stands for a value that is removed from text. It keeps lines of JSON valid.
const REMOVED: &str = "null";
/// Numbers with no label are taken for coordinates from this many decimals, which is about 100 m.
const TELLING_DECIMALS: usize = 3;

static NUMBER: LazyLock<Regex> = LazyLock::new(|| built_in(r"[-+]?[0-9]+(?:\.[0-9]+)?"));

/// A key, what follows it, and up to three numbers, of which some may have been removed.
static LABELLED: LazyLock<Regex> = LazyLock::new(|| {
    let number = format!("(?:{}|{REMOVED})", NUMBER.as_str());
    built_in(&format!(r#"([A-Za-z][A-Za-z0-9_]*)([\\"']*[ \t]*[:=> ][ \t\\"']*)({number}(?:,{number}){{0,2}})"#))
});

static UNLABELLED: LazyLock<Regex> = LazyLock::new(|| {
    let number = format!(r"[-+]?[0-9]+\.[0-9]{{{TELLING_DECIMALS},}}");
    built_in(&format!(r"{number}(?:°? ?[NSEW]?[,;/\s]+(?:[NSEW] ?)?{number})+"))
});

static PAIR: LazyLock<Regex> = LazyLock::new(|| {
    built_in(
        r"(?x) (?: ^ | [^-+.,0-9A-Za-z] )
          ([-+]?[0-9]{1,2}\.[0-9]+) °? \ ? ([NS])? [,;/\s]+ ([-+]?[0-9]{1,3}\.[0-9]+) °? \ ? (?: ([EW]) (?-u:\b) )?
        | (?: ^ | (?i:geo:) ) ([-+]?[0-9.]+) ,\ ? ([-+]?[0-9.]+) (?: $ | [,;?] )",
    )
});

/// Notations that are removed, and not rounded. Group 1 is kept.
static OTHER_NOTATION: LazyLock<Regex> = LazyLock::new(|| {
    built_in(
        r#"(?x)
          ( (?i:geohash|mgrs|maidenhead|locator|plus_?code) [\\"']* [\ \t]* [:=] [\ \t\\"']* ) [A-Za-z0-9+]+
        | [0-9]{1,3} \ ?°\ ? [0-9.]+ \ ?['′] (?: \ ? [0-9.]+ (?:″|\\?"|'') )?   # degrees and minutes
        | [0-9]{4,5} \.[0-9]{2,} ,? [NSEW]                                      # NMEA and APRS"#,
    )
});

/// What a key says of its value.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Meaning {
    /// With the units in a degree.
    Latitude(f64),
    Longitude(f64),
    Altitude,
    /// A whole position, in any form.
    Place,
}

/// `gpsLatitude`, `GPS_LAT` and `lat2` all have the word `lat` or `latitude`.
fn words(key: &str) -> String {
    let (mut words, mut follows_lower) = (String::with_capacity(key.len() + 4), false);
    for c in key.chars() {
        if !c.is_ascii_alphabetic() || (follows_lower && c.is_ascii_uppercase()) {
            words.push(' ');
        }
        words.extend(c.is_ascii_alphabetic().then(|| c.to_ascii_lowercase()));
        follows_lower = c.is_ascii_lowercase();
    }
    words
}

fn meaning(key: &str) -> Option<Meaning> {
    const PLACES: [&str; 29] = [
        "position",
        "positions",
        "pos",
        "location",
        "locations",
        "loc",
        "gps",
        "gnss",
        "geo",
        "geohash",
        "geojson",
        "geolocation",
        "geometry",
        "coordinate",
        "coordinates",
        "coord",
        "coords",
        "latlon",
        "latlng",
        "latlong",
        "lonlat",
        "waypoint",
        "mgrs",
        "maidenhead",
        "locator",
        "pluscode",
        "nmea",
        "easting",
        "northing",
    ];
    let words = words(key);
    let words = || words.split_whitespace();
    let has = |names: &[&str]| {
        words().any(|word| names.contains(&word) || word.strip_prefix("gps").is_some_and(|rest| names.contains(&rest)))
    };
    // Meshtastic's `latitude_i` and Google's `latitudeE7`.
    let units = if words().next_back() == Some("i") || key.ends_with("E7") || key.ends_with("e7") { 1e7 } else { 1.0 };
    // `long_name` is no longitude.
    let is_long = words().next_back() == Some("long");
    match (has(&["lat", "latitude"]), has(&["lon", "lng", "longitude"]) || is_long) {
        (true, true) => Some(Meaning::Place),
        (true, false) => Some(Meaning::Latitude(units)),
        (false, true) => Some(Meaning::Longitude(units)),
        (false, false) if has(&["alt", "altitude", "ele", "elevation"]) => Some(Meaning::Altitude),
        (false, false) => {
            (has(&PLACES) || words().eq(["utm"]) || words().eq(["plus", "code"])).then_some(Meaning::Place)
        }
    }
}

fn number_in(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())
}

fn located(latitude: f64, longitude: f64) -> Option<Location> {
    Some(Location { latitude, longitude, altitude: None }).filter(Location::is_on_earth)
}

fn as_document(body: &str) -> Option<Value> {
    body.trim_start().starts_with(['{', '[']).then(|| serde_json::from_str(body).ok()).flatten()
}

/// Whether numbers with no label could be degrees. Small ones are far more often readings than the Gulf of Guinea.
fn could_be_degrees(numbers: impl Iterator<Item = f64> + Clone) -> bool {
    let mut neighbours = numbers.clone().zip(numbers.skip(1));
    neighbours.any(|(one, other)| {
        let (less, more) = (one.abs().min(other.abs()), one.abs().max(other.abs()));
        less <= 90.0 && (1.0..=180.0).contains(&more)
    })
}

/// The position that a body gives.
pub(super) fn position_in(body: &str) -> Option<Location> {
    as_document(body).map_or_else(|| position_in_text(body), |document| position_in_json(&document))
}

fn labelled_position<'a>(values: impl Iterator<Item = (&'a str, f64)>) -> Option<Location> {
    let (mut latitude, mut longitude) = (None, None);
    for (key, number) in values {
        match meaning(key) {
            Some(Meaning::Latitude(units)) => latitude = latitude.or(Some(number / units)),
            Some(Meaning::Longitude(units)) => longitude = longitude.or(Some(number / units)),
            _ => {}
        }
    }
    located(latitude?, longitude?)
}

fn position_in_json(value: &Value) -> Option<Location> {
    let pair = |value: &Value| Some((value.get(0)?.as_f64()?, value.get(1)?.as_f64()?));
    match value {
        Value::Object(entries) if entries.get("type").is_some_and(|kind| kind == "Point") => {
            // GeoJSON puts the longitude first.
            pair(entries.get("coordinates")?).and_then(|(longitude, latitude)| located(latitude, longitude))
        }
        Value::Object(entries) => {
            let numbers = entries.iter().filter_map(|(key, value)| Some((key.as_str(), number_in(value)?)));
            let inner = entries.iter().filter(|(key, value)| value.is_object() || meaning(key) == Some(Meaning::Place));
            labelled_position(numbers).or_else(|| inner.filter_map(|(_, value)| position_in_json(value)).next())
        }
        Value::Array(_) => pair(value).and_then(|(latitude, longitude)| located(latitude, longitude)),
        Value::String(text) => position_in_text(text),
        _ => None,
    }
}

fn position_in_text(text: &str) -> Option<Location> {
    let signed = |digits: &str, hemisphere: Option<&str>| {
        let degrees: f64 = digits.parse().ok()?;
        Some(if matches!(hemisphere, Some("S" | "W")) { -degrees.abs() } else { degrees })
    };
    let labelled = LABELLED.captures_iter(text).filter_map(|found| {
        let hemisphere = text[found.get_match().end()..].trim_start_matches(['°', ' ']).split([' ', ',', ';']).next();
        Some((found.get(1)?.as_str(), signed(found[3].split(',').next()?, hemisphere)?))
    });
    labelled_position(labelled).or_else(|| {
        let found = PAIR.captures(text.trim())?;
        let group = |index| found.get(index).map(|group| group.as_str());
        located(signed(group(1).or(group(5))?, group(2))?, signed(group(3).or(group(6))?, group(4))?)
    })
}

/// Removes all that is under a key that speaks of a position, at any depth, and coordinates under other keys.
pub(super) fn without_positions(native: &mut NativeMetadata) {
    fn prune(value: &mut Value) {
        match value {
            Value::Object(entries) => {
                entries.retain(|key, _| meaning(key).is_none());
                entries.values_mut().for_each(prune);
            }
            Value::Array(items) => items.iter_mut().for_each(prune),
            _ => {}
        }
    }
    native.retain(|key, value| {
        prune(value);
        meaning(key).is_none() && Blur { steps: None }.json(value, false)
    });
}

/// A rule other than `exact`.
#[derive(Clone, Copy)]
pub(super) struct Blur {
    /// Of the grid, in each degree. `None` lets nothing cross.
    steps: Option<f64>,
}

impl Blur {
    pub(super) fn of(rule: LocationRule) -> Option<Self> {
        let steps = match rule {
            LocationRule::Exact => return None,
            LocationRule::Rounded => Some(100.0),
            LocationRule::Region => Some(1.0),
            LocationRule::Strip => None,
        };
        Some(Self { steps })
    }

    /// A fixed grid, and not noise, which many reports would average out.
    fn degrees(self, degrees: f64) -> Option<f64> {
        let steps = self.steps.filter(|_| degrees.abs() <= 180.0)?;
        // Adding zero drops the sign of a zero, which would tell the side of the equator.
        Some((degrees * steps).round() / steps + 0.0)
    }

    pub(super) fn position(self, exact: Location) -> Option<Location> {
        located(self.degrees(exact.latitude)?, self.degrees(exact.longitude)?)
    }

    /// A body with no coordinates keeps its very bytes.
    pub(super) fn body(self, body: &mut String) {
        let Some(document) = as_document(body) else {
            *body = self.text(body);
            return;
        };
        let mut blurred = document.clone();
        if !self.json(&mut blurred, false) {
            *body = if document.is_array() { "[]" } else { "{}" }.to_owned();
        } else if blurred != document {
            *body = blurred.to_string();
        }
    }

    /// Returns whether `value` stays. Within a place, only what can be rounded does.
    fn json(self, value: &mut Value, is_place: bool) -> bool {
        match value {
            Value::Object(entries) => {
                entries.retain(|key, value| self.entry(key, value, is_place));
                !(is_place && entries.is_empty())
            }
            Value::Array(items) if is_position(items, is_place) => {
                items.truncate(2);
                items.iter_mut().all(|item| self.coordinate(item, 1.0))
            }
            Value::Array(items) => {
                items.retain_mut(|item| self.json(item, is_place));
                !(is_place && items.is_empty())
            }
            Value::String(text) if is_place => {
                let position = position_in_text(text).and_then(|position| self.position(position));
                position.map(|position| *text = geo_uri(position)).is_some()
            }
            Value::String(text) => {
                *text = self.text(text);
                true
            }
            Value::Number(_) => !is_place,
            Value::Bool(_) | Value::Null => true,
        }
    }

    fn entry(self, key: &str, value: &mut Value, is_in_place: bool) -> bool {
        match meaning(key) {
            Some(Meaning::Latitude(units) | Meaning::Longitude(units)) => self.coordinate(value, units),
            Some(Meaning::Altitude) => false,
            // Such as `gps_sats`, or the position of a valve.
            Some(Meaning::Place) if value.is_boolean() || value.as_u64().is_some_and(|count| count <= 100) => true,
            Some(Meaning::Place) => self.steps.is_some() && self.json(value, true),
            None if key == "type" && value.is_string() => self.json(value, false),
            None => self.json(value, is_in_place),
        }
    }

    /// It keeps its JSON type and its units.
    fn coordinate(self, value: &mut Value, units: f64) -> bool {
        let Some(degrees) = number_in(value).and_then(|number| self.degrees(number / units)) else { return false };
        let number = if units > 1.0 { json!((degrees * units).round() as i64) } else { json!(degrees) };
        *value = if value.is_string() { number.to_string().into() } else { number };
        true
    }

    fn spelled(self, number: &str, units: f64) -> String {
        let degrees = number.parse().ok().and_then(|number: f64| self.degrees(number / units));
        let spell = |degrees: f64| if units > 1.0 { (degrees * units).round() } else { degrees }.to_string();
        degrees.map_or_else(|| REMOVED.to_owned(), spell)
    }

    fn text(self, text: &str) -> String {
        let text = OTHER_NOTATION.replace_all(text, format!("${{1}}{REMOVED}"));
        let text = UNLABELLED.replace_all(&text, |run: &Captures<'_>| {
            let numbers: Vec<f64> =
                NUMBER.find_iter(&run[0]).filter_map(|number| number.as_str().parse().ok()).collect();
            if !could_be_degrees(numbers.into_iter()) {
                return run[0].to_owned();
            }
            let blurred = |number: &Captures<'_>| match number[0].parse::<f64>() {
                Ok(other) if other.abs() > 180.0 => number[0].to_owned(),
                _ => self.spelled(&number[0], 1.0),
            };
            NUMBER.replace_all(&run[0], blurred).into_owned()
        });
        let text = LABELLED.replace_all(&text, |found: &Captures<'_>| {
            let numbers = found[3].split(',');
            let value: Vec<String> = match meaning(&found[1]) {
                Some(Meaning::Latitude(units) | Meaning::Longitude(units)) => {
                    numbers.map(|number| self.spelled(number, units)).collect()
                }
                Some(Meaning::Altitude) => vec![REMOVED.to_owned()],
                Some(Meaning::Place) if found[3].contains(',') => {
                    numbers.take(2).map(|number| self.spelled(number, 1.0)).collect()
                }
                _ => return found[0].to_owned(),
            };
            [&found[1], &found[2], &value.join(",")].concat()
        });
        text.into_owned()
    }
}

/// Two numbers, or three with an altitude.
fn is_position(items: &[Value], is_place: bool) -> bool {
    let pair = items.iter().take(2).filter_map(number_in);
    let is_telling = |number: f64| number.to_string().split('.').nth(1).is_some_and(|d| d.len() >= TELLING_DECIMALS);
    (2..=3).contains(&items.len())
        && items.iter().all(|item| number_in(item).is_some())
        && (is_place || (could_be_degrees(pair.clone()) && pair.clone().all(is_telling)))
}
