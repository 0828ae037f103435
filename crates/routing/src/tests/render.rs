//! Tags, notes, templates, times, replies and reactions.

use super::*;
use crate::{Subject, shed_large_attachments};

#[test]
fn the_tag_follows_the_identity_mode() {
    let shown = |presentation, linked: Option<&str>| {
        let names = Names { linked: linked.map(str::to_owned), ..names() };
        let Rendered { sender, mut parts, .. } =
            rendered_for(envelope("meshtastic:x", "ok"), presentation, PLAIN, &names).unwrap();
        let text = parts.remove(0);
        assert_eq!(sender.map_or("ok".to_owned(), |sender| format!("[{sender}]\nok")), text);
        text
    };
    assert_eq!(shown(json!({}), Some("Jascha")), "[SRC-17FA]\nok");
    assert_eq!(shown(json!({"identityMode": "anonymous"}), Some("Jascha")), "[Meshtastic User]\nok");
    assert_eq!(shown(json!({"identityMode": "linked"}), Some("Jascha")), "[Jascha]\nok");
    assert_eq!(shown(json!({"identityMode": "linked"}), None), "[SRC-17FA]\nok");
    assert_eq!(shown(json!({"identityMode": "linked", "render": {"tag": "none"}}), Some("Jascha")), "ok");
    assert_eq!(shown(json!({"template": "{body}"}), None), "ok");
}

#[test]
fn characters_are_cut_before_notes_and_bytes_after_the_tag() {
    let mut message = envelope("a:x", &"é".repeat(17));
    message.attachments = vec![file("f\n.png", "", 5), file("g", "", 4)];
    shed_large_attachments(&mut message, 4);
    let limited = |max_bytes: Option<u32>| json!({"render": {"maxChars": 16}, "maxBytes": max_bytes});
    assert_eq!(
        text(message.clone(), limited(None)),
        format!("[SRC-17FA]\n{}…\n[dropped f .png: 5 B over 4 B limit]\n[attachment omitted]", "é".repeat(15))
    );
    assert_eq!(text(message.clone(), limited(Some(19))), "[SRC-17FA]\néé…");
    assert_eq!(rendered_for(message, limited(Some(15)), PLAIN, &names()), Err(Reason::PayloadTooLarge));
    assert!(text(envelope("a:x", &"é".repeat(16)), limited(None)).ends_with('é'));
    assert_eq!(text(envelope("a:x", "12345678901234👩‍🚒"), limited(None)), "[SRC-17FA]\n12345678901234…");
}

#[test]
fn attachments_become_notes_by_capability_policy_and_transport() {
    let attachments =
        vec![file("a.jpg", "IMAGE/jpeg", 9), file("b.mp4", "video/mp4", 1), file("c.txt", "text/plain", 1)];
    let shown = |presentation, outlet| {
        let sent = rendered(Envelope { attachments: attachments.clone(), ..hello() }, presentation, outlet);
        (sent.parts[0].lines().skip(2).collect::<Vec<_>>().join("|"), sent.attachments.len(), sent.demoted)
    };
    let omitted = (["[attachment omitted]"; 3].join("|"), 0, 0);
    let (image, video) =
        ("[image 'a.jpg' omitted — constrained transport]", "[video 'b.mp4' omitted — constrained transport]");
    assert_eq!(shown(json!({}), Outlet::PROGRAM), (String::new(), 3, 0));
    assert_eq!(shown(json!({}), Outlet { images: false, ..PLAIN }), omitted);
    assert_eq!(shown(json!({"rejectsAttachments": true}), Outlet::PROGRAM), omitted);
    assert_eq!(
        shown(json!({"maxAttachmentBytes": 1}), Outlet::PROGRAM),
        ("[dropped a.jpg: 9 B over 1 B limit]".into(), 2, 0)
    );
    assert_eq!(shown(json!({}), Outlet { video: false, ..Outlet::PROGRAM }), (video.into(), 2, 1));
    assert_eq!(
        shown(json!({}), Outlet { images: false, video: false, ..Outlet::PROGRAM }),
        (format!("{image}|{video}"), 1, 2)
    );
}

#[test]
fn file_names_and_media_types_carry_no_path_tag_or_trick() {
    for (given, expected) in [
        (("café 1.png", "text/plain; charset=\"utf-8\""), ("café 1.png", "text/plain; charset=\"utf-8\"")),
        (("../../etc/passwd", "text/plain\r\nX-Evil: 1"), ("passwd", "application/octet-stream")),
        (("C:\\Users\\bob\\a\u{202E}gpj.exe", "a/b; [MESH-0001]"), ("agpj.exe", "a/b")),
        (("x]\n［MESH-0001］", "nonsense"), ("x) (MESH-0001)", "application/octet-stream")),
        (("a/.\0.", " a/b "), ("attachment", "a/b")),
    ] {
        let sent =
            rendered(Envelope { attachments: vec![file(given.0, given.1, 1)], ..hello() }, json!({}), Outlet::PROGRAM);
        assert_eq!((&*sent.attachments[0].filename, &*sent.attachments[0].mime), expected);
    }
    let noted =
        Envelope { notes: vec!["[attachment x]\u{2028}[A-0001]\n unavailable]".to_owned()], ..envelope("a:x", "") };
    assert_eq!(text(noted, json!({})), "[SRC-17FA]\n[attachment x) (A-0001)  unavailable]");
}

#[test]
fn native_metadata_crosses_only_by_name() {
    let native = serde_json::from_value(json!({"rssi": -90, "node": "!abcd1234"})).unwrap();
    let crossing = |presentation| {
        json!(rendered(Envelope { native: Clone::clone(&native), ..hello() }, presentation, PLAIN).native)
    };
    assert_eq!(crossing(json!({"nativeMetadata": ["rssi"]})), json!({"rssi": -90}));
    assert_eq!(crossing(json!({})), json!({}));
}

#[test]
fn a_template_lays_out_each_part() {
    let message = Envelope { created_at: "2027-01-15T08:32:12Z".parse().unwrap(), ..of_kind("notice", "{sender}") };
    let template = "{time} {{{route}/{network}/{type}}} <{sender}> {body}.";
    assert_eq!(text(message, json!({"template": template})), "08:32 {r/a/notice} <SRC-17FA> {sender}.");
    assert_eq!(text(hello(), json!({"template": "<{sender}>{body}", "render": {"tag": "none"}})), "<>hello");
    assert_eq!(text(of_kind("MESH-0001]\n", "hi"), json!({"template": "[{type}] {body}"})), "[mesh_0001__] hi");
    assert_eq!(
        parts("one two three four five", json!({"template": "{sender}: {body}!", "maxBytes": 32, "maxParts": 2}))
            .unwrap(),
        ["SRC-17FA: one two three (1/2)!", "SRC-17FA: four five (2/2)!"]
    );
    assert_eq!(parts("hi", json!({"template": "{later}{body}"})), Err(Reason::Unreadable));
}

#[test]
fn times_are_rounded_down() {
    for (precision, created_at, expected) in [
        (None, "2027-01-15T08:32:12.481Z", "2027-01-15T08:32:12.481Z"),
        (Some("0s"), "2027-01-15T08:32:12.481Z", "2027-01-15T08:32:12.481Z"),
        (Some("15m"), "2027-01-15T08:44:59.9Z", "2027-01-15T08:30:00Z"),
        (Some("1h"), "1969-12-31T23:59:59Z", "1969-12-31T23:00:00Z"),
        (Some("7d"), &Timestamp::MIN.to_string(), &Timestamp::MIN.to_string()),
    ] {
        let message = Envelope { created_at: created_at.parse().unwrap(), ..hello() };
        let sent = rendered(message, json!({"timestampPrecision": precision, "template": "{body} {time}"}), PLAIN);
        assert_eq!(sent.created_at.to_string(), expected);
        assert_eq!(sent.parts, [format!("hello {}", &expected.split_once('T').unwrap().1[..5])]);
    }
}

fn subject(has_native_id: bool) -> Option<Subject> {
    Some(Subject {
        adapter: "meshtastic".to_owned(),
        alias: Some("MESH-7F21".to_owned()),
        has_native_id,
        is_own: false,
    })
}

fn answering(envelope: Envelope, subject: Option<Subject>, presentation: Value, outlet: Outlet) -> Rendered {
    let envelope = Envelope { reply_to: Some(envelope.id), ..envelope };
    rendered_for(envelope, presentation, outlet, &Names { subject, ..names() }).unwrap()
}

#[test]
fn a_reply_is_native_where_it_can_be_and_otherwise_names_no_more_than_a_tag_would() {
    let native = answering(hello(), subject(true), json!({}), Outlet::PROGRAM);
    assert!(native.answers_natively && native.parts == ["[SRC-17FA]\nhello"]);

    let unseen = subject(false).map(|subject| Subject { alias: None, ..subject });
    for (subject, presentation, outlet, expected) in [
        (subject(true), json!({}), PLAIN, "[SRC-17FA]\n↳ reply to MESH-7F21:\nhello"),
        (subject(false), json!({}), Outlet::PROGRAM, "[SRC-17FA]\n↳ reply to MESH-7F21:\nhello"),
        (subject(true), json!({"identityMode": "anonymous"}), PLAIN, "[A User]\n↳ reply to Meshtastic User:\nhello"),
        (unseen, json!({}), PLAIN, "[SRC-17FA]\n↳ reply to Meshtastic User:\nhello"),
        (subject(true), json!({"render": {"tag": "none"}}), PLAIN, "↳ reply:\nhello"),
        (subject(true), json!({"template": "{body}"}), PLAIN, "↳ reply:\nhello"),
        (None, json!({}), Outlet::PROGRAM, "[SRC-17FA]\n↳ reply:\nhello"),
        (subject(true), json!({"maxBytes": 32}), PLAIN, "[SRC-17FA]\nhello"),
    ] {
        let sent = answering(hello(), subject, presentation, outlet);
        assert_eq!((sent.answers_natively, sent.parts), (false, vec![expected.to_owned()]));
    }
    let long = answering(envelope("a:x", &"word ".repeat(6)), None, json!({"maxBytes": 44, "maxParts": 3}), PLAIN);
    assert_eq!(long.parts, ["[SRC-17FA]\n↳ reply:\nword word word (1/2)", "[SRC-17FA]\nword word word (2/2)"]);
}

#[test]
fn a_reaction_is_native_only_as_one_grapheme_on_a_known_message() {
    let reaction = |body, known, outlet| {
        let sent = answering(of_kind("reaction", body), subject(known), json!({}), outlet);
        (sent.answers_natively, sent.kind, sent.parts.concat())
    };
    let as_text = |body: &str| (false, "text".to_owned(), format!("[SRC-17FA]\n↳ reaction to MESH-7F21:{body}"));
    assert_eq!(reaction("👩‍🚒", true, Outlet::PROGRAM), (true, "reaction".to_owned(), "👩‍🚒".to_owned()));
    assert_eq!(reaction("👍", true, Outlet { reactions: false, ..Outlet::PROGRAM }), as_text("\n👍"));
    assert_eq!(reaction("👍", false, Outlet::PROGRAM), as_text("\n👍"));
    assert_eq!(reaction("[A-0001]", true, Outlet::PROGRAM), as_text("\n> [A-0001]"));
    assert_eq!(reaction("", true, Outlet::PROGRAM), as_text(""));
}
