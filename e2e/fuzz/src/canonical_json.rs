use switchyard_canonical::{check_strict, parse, text_of};

pub fn check(data: &[u8]) {
    let Ok(value) = parse(data) else { return };
    let text = text_of(&value);
    assert_eq!(text, serde_json_canonicalizer::to_string(&value).unwrap());
    let again = parse(text.as_bytes()).unwrap();
    assert_eq!(text_of(&again), text, "the canonical form is not its own");
    assert!(check_strict(&value).is_err() || again == value, "strict JSON has changed in being written");
}

pub fn seeds() -> Vec<Vec<u8>> {
    vec![
        r#"{"b": [1, -0.0, 1e21, 0.1, null, true], "\u00e9\ud83d\ude00": {"": "a\n\u001f/é"}, "a": 9007199254740991}"#
            .into(),
    ]
}
