use serde_json::json;
use switchyard_config::limits::{MAX_DEPTH, MAX_FILE_BYTES};

use crate::support::*;

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn a_file_loads_the_same_however_it_was_saved() {
    let relayfabric = "node:\n  name: Café\nplugins:\n  a:\n    command: |\n      one\n      two\n";
    for text in [format!("{ROUTE}---\n{ADAPTER}"), relayfabric.to_owned()] {
        let marked = format!("\u{feff}{text}");
        for variant in [
            marked.clone().into_bytes(),
            text.replace('\n', "\r\n").into_bytes(),
            text.replace('\n', "\r").into_bytes(),
            text.replace("---\n", "---\n\u{feff}").into_bytes(),
            format!("%YAML 1.2\n---\n{text}...\n").into_bytes(),
            format!("# about\n---\n---\n# nothing\n---\n{text}---\n---\n").into_bytes(),
            text.replace(":\n", ":  # why\n\n").into_bytes(),
            utf16(&marked, u16::to_le_bytes),
            utf16(&marked, u16::to_be_bytes),
            utf16(&text, u16::to_le_bytes),
        ] {
            assert_eq!(clean(&variant), clean(&text), "{}", variant.escape_ascii());
        }
    }
}

#[test]
fn json_may_hold_any_character_raw_or_escaped() {
    let text: String = ('\0'..='\u{2fff}').chain('\u{fe00}'..='\u{10100}').collect();
    let escaped: String = text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
    for string in [json!(text).to_string(), format!("\"{escaped}\"")] {
        let file = format!("{{\n\t\"plugins\":{{\"radio\":{{\"plugin\":\"a\",\"config\":{{\"value\":{string}}}}}}}}}");
        assert!(setting(&clean(file)) == text.as_str());
    }
}

#[test]
fn lines_are_counted_alike_with_a_mark_and_crlf() {
    let text = format!("{ROUTE}  colour: red\n");
    assert_eq!(error(format!("\u{feff}{}", text.replace('\n', "\r\n"))), error(text));
}

#[test]
fn anchors_and_merge_keys_are_expanded() {
    let short = "
x-usual: &usual {sources: &both [api:a, api:b], priority: bulk, allow_echo: true}
x-other: &other {priority: high, identity_mode: anonymous}
routes:
  - {name: a, allow_echo: false, <<: [*usual, *other], destinations: *both}
";
    let long = "
routes:
  - {name: a, sources: [api:a, api:b], destinations: [api:a, api:b], priority: bulk, identity_mode: anonymous}
";
    assert_eq!(clean(short), clean(long));
}

#[test]
fn an_adapters_value_is_a_number_only_if_nothing_is_lost() {
    for (written, expected) in [
        ("1883", json!(1883)),
        ("-1.50", json!(-1.5)),
        ("True", json!(true)),
        ("~", json!(null)),
        ("'1883'", json!("1883")),
        ("!!str 1883", json!("1883")),
        ("+15550100", json!("+15550100")),
        ("0123", json!("0123")),
        ("0x1f", json!("0x1f")),
        ("12e34", json!("12e34")),
        ("12345678901234567890123456789012", json!("12345678901234567890123456789012")),
        ("2027-01-15", json!("2027-01-15")),
        ("{1: a}", json!({"1": "a"})),
    ] {
        assert_eq!(setting(&clean(with_setting(written))), &expected, "{written}");
    }
    assert_eq!(clean(ROUTE.replace("chat", "007")).resources[0].name(), "007");
}

#[test]
fn what_yaml_would_quietly_misread_is_pointed_out() {
    let at = "4: plugins.radio.config.value: ";
    assert_starts(&warning(with_setting("no")), &format!("{at}an unquoted yes, no, on or off"));
    assert_starts(&warning(with_setting("#ops")), &format!("{at}the value is empty, because an unquoted '#'"));
    assert_starts(&error(with_setting("!a1b2c3d4")), &format!("{at}YAML reads an unquoted '!' as a tag"));
    assert_starts(&error(with_setting("&pass")), &format!("{at}YAML reads an unquoted '&' as an anchor"));
}

#[test]
fn a_comment_in_a_code_page_is_passed_over() {
    assert_eq!(clean(b"# Ann\x92s caf\xe9\r\nnode:  # \x96 \x83\\\r\n  name: a\r\n"), clean("node: {name: a}"));
}

#[test]
fn a_syntax_error_names_its_line_and_cause() {
    for (text, line, cause) in [
        (&b"node:\n\tname: a\n"[..], 2, "does not allow a tab"),
        ("node:\n\u{a0}\u{a0}name: a\n".as_bytes(), 2, "only looks like a space"),
        ("node:\n  name:\u{a0}a\n  data_dir: b\n".as_bytes(), 2, "only looks like a space"),
        ("node:\n  name: a\n  data_dir:\u{a0}b\n  public: false\n".as_bytes(), 3, "only looks like a space"),
        ("plugins:\n  a:\n    config:\n      port:\u{a0}1\n".as_bytes(), 4, "only looks like a space"),
        (b"```yaml\nroutes: []\n```\n", 1, "Markdown fence"),
        (b"{\n  // why\n  \"routes\": []\n}", 2, "'//' does not start a comment"),
        (b"node:\n  name: a: b\n", 2, "a key cannot start here"),
        (b"node:\n  name: *other\n", 2, "no anchor has this name"),
        (b"node:\n  name: \"a\\q\"\n", 2, "a backslash"),
        (b"node:\n  name: 'a\n", 2, "a quoted value does not end"),
        (b"node:\n  name: caf\xe9\n", 2, "neither UTF-8 nor UTF-16"),
        (b"# caf\xe9\nnode:\n\tname: a\n", 3, "does not allow a tab"),
        (b"{\"node\": {\"name\": \"\x7f caf\xe9\"}}", 1, "neither UTF-8 nor UTF-16"),
        (b"node:\n  name: 'a # caf\xe9'\n", 2, "neither UTF-8 nor UTF-16"),
        (b"node:\n  name: |\n    # caf\xe9\n", 3, "neither UTF-8 nor UTF-16"),
        (b"node: {}\n\0\0\0routes: []\n", 2, "NUL byte"),
        (b"node: &n\n  name: *n\n", 2, "inside its own anchor"),
        (b"node:\n  <<: 1\n", 2, "only mappings can be merged"),
        (b"node:\n  name: {{ name }}\n", 2, "a key must be plain text"),
    ] {
        let fault = error(text);
        assert!(fault.starts_with(&format!("{line}: ")) && fault.contains(cause), "{cause}: {fault}");
    }
}

#[test]
fn curled_quotes_and_a_missing_comma_draw_a_warning() {
    for curled in ["[“a/b”]", "‘a’", "„a“", "{“key”: 1}"] {
        assert!(warning(with_setting(curled)).contains("quotes are typographic"), "{curled}");
    }
    for meant in ["'“a”'", "it’s", "“a” and b"] {
        clean(with_setting(meant));
    }
    let from = |sources| format!("routes:\n  - {{name: r, sources: [{sources}], destinations: ['api:out']}}\n");
    assert!(warning(from("api:z api:w")).contains("is read as one endpoint"));
    clean(from("api:two words"));
}

#[test]
fn size_depth_and_alias_expansion_are_bounded() {
    let nested = |depth| format!("x-deep: {}{}\nroutes: []", "[".repeat(depth), "]".repeat(depth));
    let multiplied = |seed: &str, levels, width| {
        let level = |n| format!("x-{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); width].join(","));
        format!("x-0: &a0 {seed}\n{}routes: []", (1..=levels).map(level).collect::<String>())
    };
    clean(nested(MAX_DEPTH - 1));
    for (text, cause) in [
        (nested(MAX_DEPTH), "nested more than 64 deep"),
        ("- ".repeat(100_000), "nested more than 64 deep"),
        (nested(500_000), "nested more than 64 deep"),
        (multiplied("a", MAX_DEPTH + 1, 1), "nested more than 64 deep"),
        (multiplied("a", 30, 10), "over 250000 values"),
        (multiplied(&"a".repeat(100_000), 3, 10), "over 16 MiB of text"),
        (format!("{0}:\n  {0}: 1", "k".repeat(600)), "over 1024 bytes long"),
        ("#".repeat(MAX_FILE_BYTES + 1), "over the limit of 4 MiB"),
    ] {
        let fault = error(text);
        assert!(fault.contains(cause), "{cause}: {fault}");
    }
}
