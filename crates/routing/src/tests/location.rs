//! How much of a position crosses.

use proptest::prelude::*;
use switchyard_model::Location;

use super::*;

const HERE: Location = Location { latitude: 34.1478, longitude: -118.1445, altitude: Some(263.0) };

fn under(rule: &str) -> Value {
    json!({"location": rule, "render": {"tag": "none"}, "nativeMetadata": ["gps", "lat", "radio", "note", "long_name"]})
}

fn body(kind: &str, body: &str, rule: &str) -> String {
    text(of_kind(kind, body), under(rule))
}

#[test]
fn a_position_crosses_as_a_field_where_it_can_and_otherwise_as_text() {
    let sent = |body, rule, outlet| {
        let sent = rendered(Envelope { location: Some(HERE), ..envelope("a:x", body) }, under(rule), outlet);
        (sent.parts.concat(), sent.location.map(|at| (at.latitude, at.longitude, at.altitude)))
    };
    assert_eq!(sent("hi", "exact", Outlet::PROGRAM), ("hi".into(), Some((34.1478, -118.1445, Some(263.0)))));
    assert_eq!(sent("hi", "rounded", Outlet::PROGRAM), ("hi".into(), Some((34.15, -118.14, None))));
    assert_eq!(sent("", "region", Outlet::PROGRAM), ("geo:34,-118".into(), Some((34.0, -118.0, None))));
    assert_eq!(sent("hi", "strip", Outlet::PROGRAM), ("hi".into(), None));
    assert_eq!(sent("", "strip", Outlet::PROGRAM), ("[location omitted]".into(), None));
    assert_eq!(sent("hi", "exact", PLAIN), ("hi\ngeo:34.1478,-118.1445,263".into(), None));
    assert_eq!(sent("hi", "rounded", PLAIN), ("hi\ngeo:34.15,-118.14".into(), None));
}

#[test]
fn the_body_of_a_location_message_crosses_as_written_only_if_exact() {
    for written in [
        "34.1478,-118.1445",
        "At 12 Elm St (34.1478, -118.1445), 263 m up",
        "geo:34.1478,-118.1445,263;u=5",
        "34.1478° N, 118.1445° W",
        "lon=-118.1445 lat=34.1478 alt=263",
        "Lat: 34.1478 N, Long: 118.1445 W",
        "https://maps.example/?q=34.1478,-118.1445&z=17",
        "[34.1478, -118.1445]",
        r#"{"name": "12 Elm St", "lat": "34.1478", "lng": -118.1445}"#,
        r#"{"payload": {"latitude_i": 341478000, "longitude_i": -1181445000}}"#,
        r#"{"type": "Feature", "geometry": {"type": "Point", "coordinates": [-118.1445, 34.1478]}}"#,
    ] {
        assert_eq!(body("location", written, "exact"), written);
        assert_eq!(body("Location", written, "rounded"), "geo:34.15,-118.14", "{written}");
        assert_eq!(body("location", written, "region"), "geo:34,-118", "{written}");
    }
    for unread in ["12 Elm St", "9q5ctr186", "34°08'52\"N 118°08'40\"W", "134.1478,-118.1445", "{\"lat\": 34.1478}", ""]
    {
        assert_eq!(body("location", unread, "rounded"), "[location omitted]", "{unread}");
    }
    assert_eq!(body("location", "-0.2,-0.3", "region"), "geo:0,0");
    assert_eq!(
        rendered_for(of_kind("location", "1,2"), under("strip"), PLAIN, &names()),
        Err(Reason::LocationStripped)
    );

    let mapped = Envelope {
        location: Some(HERE),
        attachments: vec![file("map", "image/png", 1)],
        ..of_kind("location", "Elm St")
    };
    assert_eq!(rendered(mapped, under("region"), Outlet::PROGRAM).parts, ["geo:34,-118\n[attachment omitted]"]);
}

#[test]
fn coordinates_in_a_machines_json_are_blurred_and_it_stays_json() {
    for (written, rounded, stripped) in [
        (
            json!({"lat": 34.1478, "Longitude": "-118.1445", "alt": 263, "volts": 3.7125}),
            json!({"lat": 34.15, "Longitude": "-118.14", "volts": 3.7125}),
            json!({"volts": 3.7125}),
        ),
        (
            json!([{"latitude_i": 341478000, "gpsLon": -118.1445, "gps_sats": 7, "long_name": "Base"}]),
            json!([{"latitude_i": 341500000, "gpsLon": -118.14, "gps_sats": 7, "long_name": "Base"}]),
            json!([{"gps_sats": 7, "long_name": "Base"}]),
        ),
        (
            json!({"position": {"lat": 34.1478, "x": -118.1445, "street": "Elm"}, "geohash": "9q5ctr186"}),
            json!({"position": {"lat": 34.15}}),
            json!({}),
        ),
        (
            json!({"geometry": {"type": "LineString", "coordinates": [[-118.1445, 34.1478, 263]]}}),
            json!({"geometry": {"type": "LineString", "coordinates": [[-118.14, 34.15]]}}),
            json!({}),
        ),
        (
            json!({"p": [34.1478, -118.1445], "loc": "34.1478,-118.1445", "log": "fix at 34.1478 -118.1445"}),
            json!({"p": [34.15, -118.14], "loc": "geo:34.15,-118.14", "log": "fix at 34.15 -118.14"}),
            json!({"log": "fix at null null"}),
        ),
        (json!([34.1478, -118.1445]), json!([34.15, -118.14]), json!([])),
    ] {
        for (kind, rule, expected) in
            [("telemetry", "exact", &written), ("waypoint", "rounded", &rounded), ("x-tracker", "strip", &stripped)]
        {
            assert_eq!(&serde_json::from_str::<Value>(&body(kind, &written.to_string(), rule)).unwrap(), expected);
        }
    }
}

#[test]
fn coordinates_in_a_machines_text_are_blurred() {
    for (written, rounded, stripped) in [
        (
            "t=21.5 lat=34.1478 lon=-118.1445 alt=263",
            "t=21.5 lat=34.15 lon=-118.14 alt=null",
            "t=21.5 lat=null lon=null alt=null",
        ),
        (
            "1800000000.125,1.2345,34.1478,-118.1445",
            "1800000000.125,1.23,34.15,-118.14",
            "1800000000.125,null,null,null",
        ),
        ("geo:34.1478,-118.1445,263", "geo:34.15,-118.14", "geo:null,null"),
        ("lat/lon: 34.1478, -118.1445", "lat/lon: 34.15, -118.14", "lat/lon: null, null"),
        ("{\"lat\":34.1478}\n{\"lat\":34.2}", "{\"lat\":34.15}\n{\"lat\":34.2}", "{\"lat\":null}\n{\"lat\":null}"),
        ("$GPGLL,3408.868,N,11808.670,W", "$GPGLL,null,null", "$GPGLL,null,null"),
        ("34°08'52.1\"N geohash=9q5ctr", "nullN geohash=null", "nullN geohash=null"),
    ] {
        assert_eq!(body("telemetry", written, "rounded"), rounded);
        assert_eq!(body("position", written, "strip"), stripped);
    }
}

#[test]
fn other_readings_and_what_a_person_types_keep_their_bytes() {
    for readings in
        ["{ \"z\": 1.50, \"latency\": 34.1478, \"a\": [0.0123, 0.9812], \"position\": 50 }", "21.5,48.25 salt=3 v1.2.3"]
    {
        assert_eq!(body("telemetry", readings, "strip"), readings);
    }
    assert_eq!(body("text", "help, I am at 34.1478,-118.1445", "strip"), "help, I am at 34.1478,-118.1445");
}

#[test]
fn positions_in_native_metadata_cross_only_if_exact() {
    let native = json!({
        "gps": {"sats": 7}, "lat": 34, "long_name": "Base", "note": "at 34.1478,-118.1445",
        "radio": {"snr": 7.25, "heard": [{"latitudeI": 341478000, "geohash": "9q5", "rssi": -90}]},
    });
    let message = Envelope { native: serde_json::from_value(native.clone()).unwrap(), ..hello() };
    let crossing = |rule| json!(rendered(message.clone(), under(rule), PLAIN).native);
    assert_eq!(crossing("exact"), native);
    let rest = json!({"long_name": "Base", "note": "at null,null", "radio": {"snr": 7.25, "heard": [{"rssi": -90}]}});
    assert_eq!([crossing("rounded"), crossing("strip")], [rest.clone(), rest]);
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn a_blurred_position_is_near_and_no_finer_than_its_grid(latitude in -90.0..=90.0f64, longitude in -180.0..=180.0f64) {
        for (rule, decimals, reach) in [("rounded", 2, 0.005_001), ("region", 0, 0.500_001)] {
            let sent = body("location", &format!("{latitude:.7},{longitude:.7}"), rule);
            let (north, east) = sent.strip_prefix("geo:").unwrap().split_once(',').unwrap();
            for (shown, exact) in [(north, latitude), (east, longitude)] {
                prop_assert!(shown.split('.').nth(1).map_or(0, str::len) <= decimals);
                prop_assert!((shown.parse::<f64>().unwrap() - exact).abs() <= reach);
            }
        }
    }
}
