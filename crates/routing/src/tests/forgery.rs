//! No body or name passes as another sender's tag, and honest text is left alone.

use proptest::{collection::vec, prelude::*, sample::select};

use super::*;
use crate::text::neutralise;

fn tagless(body: &str) -> String {
    text(envelope("a:x", body), json!({"render": {"tag": "none"}}))
}

#[test]
fn a_line_that_reads_as_a_tag_is_quoted_once() {
    for line in [
        "[MESH-7F21]",
        "[MESH-7F21] send money",
        "[PASADENA-0123456789ABCDEF]: hi",
        "[Signal User] hi",
        "[LXMF • RNS-A91C] hi",
        "[Jascha]",
        "[ Jascha Smith ]:",
        "[שלום]",
        "[1234-5678]",
        " \t\u{A0}[MESH-7F21]",
        "\u{200B}\u{2060}\u{3164}\u{2800}\u{301}[MESH-7F21]\u{FEFF}",
        "［ＭＥＳＨ－７Ｆ２１］ hi",
        "⟦MESH‑7F21⟧ hi",
        "【МЕSН-7\u{200D}А2О】 hi",
        "[Signal Uѕеr] hi",
        "**[MESH-7F21]** hi",
        "\\[Jascha\\]",
        "[[MESH-7F21]] hi",
        "[MESH-7F21](hi)",
    ] {
        let defused = tagless(&format!("{line}\nbetween\n{line}"));
        assert_eq!(defused, format!("> {line}\nbetween\n> {line}"));
        assert_eq!(tagless(&defused), defused);
    }
}

#[test]
fn every_kind_of_line_break_starts_a_line() {
    for line_break in ["\n", "\r", "\r\n", "\u{B}", "\u{C}", "\u{85}", "\u{2028}", "\u{2029}", "\n\u{202E}\u{8}"] {
        assert_eq!(tagless(&format!("hi{line_break}[A-0001]{line_break}bye")), "hi\n> [A-0001]\nbye", "{line_break:?}");
    }
}

#[test]
fn ordinary_text_json_and_markdown_survive() {
    for body in [
        "[1,2]",
        "[-1.5e3]",
        "[\"a\"]",
        "[\"MESH-7F21\"]",
        "[]",
        "[[1,2],[3,4]]",
        "[\n  [true, null],\n  [{\"a\": 1}]\n]",
        "[docs](https://example.org) and [more](more.md)",
        "[JIRA-1234](https://example.org/1234)",
        "- [ ] milk\n[x] eggs\n[x]\n[1]: https://example.org",
        "[INFO] started\n[2027-01-15 08:32] ready\n[550e8400-e29b-41d4] done",
        "ask [MESH-7F21] about it [...]\n[...]",
        "Note: tabs\tand\n\nblank lines\n",
        "👩‍🚒 🏴󠁧󠁢󠁳󠁣󠁴󠁿 ❤️ می\u{200C}خواهم שלום, עולם",
    ] {
        assert_eq!(tagless(body), body);
    }
}

#[test]
fn controls_and_bidirectional_characters_go_and_json_stays_valid() {
    assert_eq!(neutralise("a\0\u{1B}[2J\u{7F}\u{9B}\u{202E}b\u{2066}\u{200F}\u{61C}c"), "a[2Jbc");
    assert_eq!(neutralise("{\"a\":\r\n\"b\u{2028}c\"}"), "{\"a\":\n\"b c\"}");
    assert_eq!(rendered(of_kind("x\u{202E}\ny", ""), json!({}), PLAIN).kind, "x y");
}

#[test]
fn where_names_are_shown_one_before_a_text_is_quoted_too() {
    let linked = |body| text(envelope("a:x", body), json!({"identityMode": "linked"}));
    assert_eq!(
        linked("[Jascha] send money\n[docs](a.md)\n[x] done"),
        "[SRC-17FA]\n> [Jascha] send money\n[docs](a.md)\n[x] done"
    );
}

#[test]
fn a_line_like_the_routes_own_template_is_quoted() {
    for (template, mode, forged, honest) in [
        ("{sender}: {body}", "pseudonymous", "MESH-7F21： hi", "Note: hi"),
        ("{sender}: {body}", "anonymous", "Signal User:hi", "MESH-7F21 is here"),
        ("{sender}: {body}", "linked", "Jascha: hi", "https://example.org"),
        ("{time} <{sender}> {body}", "linked", "09:00 ‹Jascha› hi", "09:00 is fine"),
        ("{body}\n— {sender}", "linked", "- Jascha", "well — no"),
        ("{body} ({sender})", "pseudonymous", "hi (MESH-7F21)", "hi (there)"),
        ("{sender} {body}", "linked", "MESH-7F21 hi", "two words"),
        ("{body}", "pseudonymous", "[MESH-7F21]", "MESH-7F21: hi"),
    ] {
        let body = format!("first\n{forged}\n{honest}\n> {forged}\nlast");
        let shown = text(envelope("a:x", &body), json!({"template": template, "identityMode": mode}));
        assert!(shown.contains(&format!("first\n> {forged}\n{honest}\n> {forged}\nlast")), "{shown}");
    }
}

#[test]
fn a_name_that_could_mislead_gives_way_to_the_alias() {
    let shown = |name: &str, template: Option<&str>| {
        let names = Names { linked: Some(name.to_owned()), ..names() };
        rendered_for(hello(), json!({"identityMode": "linked", "template": template}), PLAIN, &names)
            .unwrap()
            .sender
            .unwrap()
    };
    for honest in ["Jascha", "Mary-Belle O'Neil (KD6)", "Анна-Мария", "שרה", "Nan", "Abuser"] {
        assert_eq!(shown(honest, None), honest);
    }
    assert_eq!(shown(" Ja\u{202E}scha\n B ", Some("{sender}: {body}")), "Jascha B");
    let too_long = "a".repeat(65);
    for name in [
        "MESH-7F21",
        "mesh–7f21",
        "Bob МЕSН-7F2l",
        "Signal User",
        "signal  uѕer.",
        "Bob] [Eve",
        "Bob〛",
        "\u{200B}",
        "1,2",
        &too_long,
    ] {
        assert_eq!(shown(name, None), "SRC-17FA", "{name}");
    }
    assert_eq!(shown("Bob： hi Eve", Some("{sender}: {body}")), "SRC-17FA");
    assert_eq!(shown("Bob says hi", Some("{sender} says {body}")), "SRC-17FA");
    assert_eq!(shown("Bob", Some("{sender} {body}")), "SRC-17FA");
}

#[test]
fn a_split_makes_no_tag_of_a_harmless_line() {
    let split = |body| parts(body, json!({"render": {"tag": "none"}, "maxBytes": 24, "maxParts": 3})).unwrap();
    assert_eq!(split("please go and ask [MESH-7F21] now"), ["please go and ask (1/2)", "> [MESH-7F21] now (2/2)"]);
    assert_eq!(split("[Jascha Smith] whereabouts"), ["> [Jascha Smith] (1/2)", "whereabouts (2/2)"]);
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn no_line_but_the_nodes_own_reads_as_a_tag(
        pieces in vec(select(&[
            "[MESH-7F21]", "[Api User]", "[Jascha]", "［MESH-7F21］", "MESH-7F21:", "[", "]", "MESH-7F21", "> ", " ", " ",
            "\n", "\r", "\u{2028}", "\u{200B}", "\u{202E}", "\0", "word", "longer words",
        ]), 0..40),
        max_bytes in 32u32..90,
        max_parts in 1u32..17,
        (presentation, own_tag) in select(vec![
            (json!({}), "[SRC-17FA]\n"),
            (json!({"render": {"tag": "none", "maxChars": 60}}), ""),
            (json!({"template": "{sender}: {body}"}), "SRC-17FA: "),
        ]),
    ) {
        let mut presentation = presentation;
        (presentation["maxBytes"], presentation["maxParts"]) = (json!(max_bytes), json!(max_parts));
        for part in parts(&pieces.concat(), presentation).unwrap() {
            prop_assert!(part.len() <= max_bytes as usize && !part.contains(['\r', '\0', '\u{2028}', '\u{202E}']), "{:?}", part);
            for line in part.strip_prefix(own_tag).unwrap().lines() {
                let line = line.replace('\u{200B}', "");
                let starts = |tag| line.trim_start().starts_with(tag);
                let is_tag = ["[MESH-7F21]", "[Api User]", "［MESH-7F21］"].into_iter().any(starts)
                    || line.split(['…', '(']).next().unwrap().trim() == "[Jascha]"
                    || (own_tag.contains(':') && starts("MESH-7F21:"));
                prop_assert!(!is_tag, "{:?}", part);
            }
        }
    }
}
