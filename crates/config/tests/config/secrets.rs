use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::json;
use tempfile::NamedTempFile;

use crate::support::*;

const AT: &str = "4: plugins.radio.config.value: ";

fn secret_file(content: impl AsRef<[u8]>) -> (NamedTempFile, String) {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    let text = with_setting(&format!("${{file:{}}}", file.path().display()));
    (file, text)
}

#[test]
fn references_are_replaced_at_any_depth_and_only_for_the_adapter() {
    let config = clean(with_setting("[{deep: '${env:CARGO_PKG_NAME}'}, '${secret:later}']"));
    assert_eq!(setting(&config), &json!([{"deep": "switchyard-config"}, "${secret:later}"]));
    assert_eq!(adapter(&config, "radio").config["value"][0]["deep"], "${env:CARGO_PKG_NAME}");
    assert!(!format!("{config:?}").contains("switchyard-config"));
}

#[test]
fn a_file_is_trimmed_and_its_content_is_never_read_as_a_reference() {
    let (_file, text) = secret_file("\u{feff} ${env:PATH}\r\n");
    assert_eq!(setting(&clean(text)), "${env:PATH}");
}

#[test]
fn a_file_that_others_can_read_draws_a_warning() {
    let (file, text) = secret_file("hunter2");
    fs::set_permissions(&file, PermissionsExt::from_mode(0o640)).unwrap();
    assert!(warning(text).ends_with("is open to other users; give it mode 0600"));
}

#[test]
fn a_secret_that_cannot_be_had_is_an_error() {
    for (reference, expected) in [
        ("${env:SWITCHYARD_NOT_SET}", "the environment variable \"SWITCHYARD_NOT_SET\" is not set"),
        ("${env:}", "this is not the name of an environment variable"),
        ("${file:password}", "the path \"password\" is relative"),
        ("${file:/nowhere}", "cannot read \"/nowhere\""),
        ("${file:/dev/zero}", "cannot read \"/dev/zero\": it is not a regular file"),
        ("${secret:../key}", "this is not the name of a secret"),
    ] {
        assert_starts(&error(with_setting(reference)), &format!("{AT}{expected}"));
    }
    for (content, expected) in [(&b" \n"[..], "is empty"), (b"\xff", "is not UTF-8"), (&[b'a'; 1 << 17], "is over")] {
        let (file, text) = secret_file(content);
        assert_starts(&error(text), &format!("{AT}{:?} {expected}", file.path()));
    }
}

#[test]
fn a_reference_beside_enabled_is_found_there() {
    let text = "plugins:\n  radio:\n    enabled: true\n    token: ${env:SWITCHYARD_NOT_SET}\n    plugin: a\n";
    assert_starts(&error(text), "4: plugins.radio.token: the environment variable");
    assert!(clean(text.replace("true", "false")).resolved.is_empty());
}

#[test]
fn a_reference_inside_other_text_stays_as_written() {
    let loaded = load(with_setting("Bearer ${env:PATH}")).unwrap();
    assert_eq!(setting(&loaded.config), "Bearer ${env:PATH}");
    assert_starts(&brief(&only(loaded.warnings)), &format!("{AT}this looks like a secret reference"));
}

#[test]
fn no_message_quotes_a_password_that_was_badly_written() {
    let values = [
        "!hunter2",
        "!hunter2!x y",
        "*hunter2",
        "&hunter2",
        "@hunter2",
        "%hunter2",
        "|hunter2",
        "#hunter2",
        "'hunter2",
        "\"hunter2\\q\"",
        "[hunter2",
        "{hunter2",
        "hunter2: x",
        "${hunter2}",
        "${env:A:-hunter2}",
        "${secret:hunter2!}",
        "a\n      value: hunter2",
        "a\n      password:hunter2\n      b: c",
    ];
    let misplaced = [
        format!("{ADAPTER}  password: hunter2"),
        format!("{ADAPTER}  retry: hunter2"),
        format!("{ADAPTER}  {{password:hunter2}}"),
        format!("{ADAPTER}  {{password hunter2}}"),
        format!("{ADAPTER}  plugin: mqtt --password hunter2"),
        "plugins: hunter2".to_owned(),
        "node: {password=hunter2}".to_owned(),
        "hunter2".to_owned(),
    ];
    for text in values.map(with_setting).into_iter().chain(misplaced) {
        let diagnostics = load(&text).map_or_else(|refusal| refusal.0, |loaded| loaded.warnings);
        assert!(!diagnostics.is_empty() && !format!("{diagnostics:?}").contains("hunter2"), "{text}\n{diagnostics:?}");
    }
}
