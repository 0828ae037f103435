//! Cutting and splitting.

use proptest::{collection::vec, prelude::*, sample::select};
use unicode_segmentation::UnicodeSegmentation;

use super::*;

const TAG: &str = "[SRC-17FA]\n";

fn split(body: &str, max_bytes: usize, max_parts: usize) -> Result<Vec<String>, Reason> {
    let parts = parts(body, json!({"maxBytes": max_bytes, "maxParts": max_parts}))?;
    Ok(parts.iter().map(|part| part.strip_prefix(TAG).unwrap().to_owned()).collect())
}

#[test]
fn a_long_text_is_split_between_words_and_the_last_part_is_cut() {
    let body = "the bridge is out on route nine, take the ford";
    assert_eq!(split(body, 57, 3).unwrap(), [body]);
    assert_eq!(split(body, 36, 3).unwrap(), ["the bridge is out (1/3)", "on route nine, take (2/3)", "the ford (3/3)"]);
    assert_eq!(split(body, 36, 2).unwrap(), ["the bridge is out (1/2)", "on route nine, t… (2/2)"]);
    assert_eq!(split(body, 36, 1).unwrap(), ["the bridge is out on r…"]);
}

#[test]
fn words_are_broken_before_any_text_is_lost() {
    assert_eq!(split("aaaaaaa bbbbbbb ccccccc", 29, 2).unwrap(), ["aaaaaaa bbbb (1/2)", "bbb ccccccc (2/2)"]);
}

#[test]
fn the_smaller_of_the_outlets_and_the_policys_limit_holds() {
    for (outlet, policy) in [(20, 30), (30, 20)] {
        let outlet = Outlet { max_bytes: Some(outlet), ..PLAIN };
        assert_eq!(rendered(envelope("a:x", &"x".repeat(99)), json!({"maxBytes": policy}), outlet).parts[0].len(), 20);
    }
}

#[test]
fn two_digit_numbers_count_too_and_sixteen_parts_are_the_most() {
    assert_eq!(split(&"x".repeat(135), 32, 16).unwrap().len(), 9);
    let parts = split(&"x".repeat(9999), 32, 1000).unwrap();
    assert_eq!((parts.len(), &*parts[15]), (16, "xxxxxxxxxx… (16/16)"));
}

#[test]
fn a_text_ends_before_a_grapheme_that_no_part_can_hold() {
    let giant = format!("z{}", "\u{301}".repeat(40));
    assert_eq!(split(&format!("{giant} after"), 40, 4), Err(Reason::PayloadTooLarge));
    assert_eq!(split(&format!("before{giant} after"), 40, 4).unwrap(), ["before…"]);
    assert_eq!(split(&format!("{}{giant}", "x".repeat(30)), 40, 4).unwrap()[1], "xxxxxxx… (2/2)");
    assert_eq!(split("", 10, 4), Err(Reason::PayloadTooLarge));
}

fn graphemes() -> impl Strategy<Value = String> {
    let samples =
        &["a", "word", " ", " ", "\n", "é", "e\u{301}\u{323}", " \u{301}", "語", "👩‍👩‍👧", "👍🏽", "🇩🇪", "🇫🇷", "한", "क्षि"];
    vec(select(samples), 0..120).prop_map(|pieces| pieces.concat())
}

fn visible(text: &str) -> Vec<&str> {
    text.graphemes(true).filter(|grapheme| !grapheme.trim().is_empty()).collect()
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn a_cut_text_wastes_less_than_a_grapheme(body in graphemes(), room in 24usize..200) {
        let [text] = split(&body, TAG.len() + room, 1).unwrap().try_into().unwrap();
        if body.len() <= room {
            prop_assert_eq!(text, body);
        } else {
            let kept = text.strip_suffix('…').unwrap();
            let (_, next) = body.grapheme_indices(true).find(|&(start, _)| start == kept.len()).unwrap();
            prop_assert!(body.starts_with(kept) && text.len() <= room && text.len() + next.len() > room);
        }
    }

    #[test]
    fn parts_hold_whole_graphemes_in_order_and_all_if_they_can(body in graphemes(), room in 32usize..120, cap in 2usize..17) {
        let parts = split(&body, TAG.len() + room, cap).unwrap();
        prop_assert!(parts.len() <= cap && parts.iter().all(|part| part.len() <= room));
        let mut pieces: Vec<&str> = parts.iter().map(String::as_str).collect();
        if parts.len() > 1 {
            for (index, piece) in pieces.iter_mut().enumerate() {
                *piece = piece.strip_suffix(&format!(" ({}/{})", index + 1, parts.len())).unwrap();
            }
        }
        let is_cut = pieces.last().unwrap().ends_with('…');
        let got: Vec<_> = pieces.iter().flat_map(|piece| visible(piece.trim_end_matches('…'))).collect();
        if is_cut {
            // A part loses at most its number, and 17 of the 18 bytes of the largest grapheme.
            prop_assert!(parts.len() == cap && body.len() > cap * (room - 8 - 17));
            prop_assert!(visible(&body).starts_with(&got) && got.len() < visible(&body).len());
        } else {
            prop_assert_eq!(got, visible(&body));
        }
    }

    #[test]
    fn nothing_exceeds_any_limit(
        body in "(.|\\PC|[\\[\\]\\n 0-9.,:a-f-]){0,200}",
        filename in ".{0,20}",
        kind in select(&["text", "reaction", "telemetry", "location"]),
        template in select(&[None, Some("{time} {sender} ({type}): {body}\n--")]),
        (max_bytes, max_parts, max_chars) in (0usize..160, 0usize..20, 0u32..100),
        (is_answer, is_native) in any::<(bool, bool)>(),
    ) {
        let message = Envelope { attachments: vec![file(&filename, "image/png", 1)], ..of_kind(kind, &body) };
        let presentation = json!({
            "template": template, "maxParts": max_parts, "render": {"maxChars": max_chars}, "location": "rounded",
            "identityMode": "linked",
        });
        let subject = is_answer.then(|| crate::Subject { has_native_id: is_native, ..Default::default() });
        let outlet = Outlet { max_bytes: Some(max_bytes), images: is_native, ..Outlet::PROGRAM };
        match rendered_for(message, presentation, outlet, &Names { subject, ..names() }) {
            Ok(Rendered { parts, .. }) => {
                prop_assert!((1..=max_parts.clamp(1, 16)).contains(&parts.len()));
                prop_assert!(parts.iter().all(|part| part.len() <= max_bytes), "{:?}", parts);
            }
            Err(reason) => prop_assert!(reason == Reason::PayloadTooLarge && max_bytes < 64),
        }
    }
}
