use jiff::Timestamp;

use crate::{backend::Event, config::Settings, mail_text, name, signal_envelope, signal_message, webhook};

fn check_signal(data: &[u8]) {
    let Ok(notification) = serde_json::from_slice(data) else { return };
    if let Event::Message(message) = signal_envelope::event(&notification, "+15550100") {
        let settings = Settings { groups: [("team".to_owned(), "g".to_owned())].into(), allowed_users: None };
        let _any_outcome = signal_message::inbound(&message, &settings, Timestamp::UNIX_EPOCH);
    }
}

pub fn check(data: &[u8]) {
    check_signal(data);
    let _any_outcome = [None, Some("/a/0")].map(|text_at| webhook::read(data, false, text_at));
    let Ok(text) = str::from_utf8(data) else { return };
    let _any_outcome = (mail_text::render(text), mail_text::words(text).count());
    assert!(!mail_text::preview(text).contains(char::is_control));
    if let Ok(allowed) = name::check(text) {
        assert_eq!(name::check(&allowed).as_ref(), Ok(&allowed));
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seeds = [
        r#"{"envelope": {"sourceUuid": "u", "timestamp": 1, "dataMessage": {"message": "hi \ufffc 😀",
            "mentions": [{"start": 3, "length": 1}], "groupInfo": {"groupId": "g"}, "expiresInSeconds": 60,
            "quote": {"id": 1, "authorUuid": "v"}, "attachments": [{"id": "a", "contentType": "a/b", "size": 1}]}}}"#,
        r#"{"a": ["text"], "data": {"body": "hi", "priority": "high", "location": {"latitude": 1, "longitude": 2},
            "attachments": [{"filename": "a", "mime": "a/b", "data": "AA=="}]}}"#,
        "# Hi\n\n> *a* **b** ~~c~~ `d` [e](https://f) ![g][h] <i> &amp;\n\n1. j\n   - k\n\n```\nl\n```\n\n[h]: mailto:m 'n'\n",
        "Zoë KK6ABC",
    ];
    seeds.map(Vec::from).into()
}
