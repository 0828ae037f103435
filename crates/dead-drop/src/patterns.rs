//! The built-in review: formats that are a secret by their very shape. Matching takes linear time.

use std::sync::LazyLock;

use regex::bytes::{RegexSet, RegexSetBuilder};
use switchyard_drop_protocol::Rule;

pub(crate) const RULES: [Rule; 2] = [Rule::Credentials, Rule::PrivateKey];

/// The rule, what to tell the depositor, and the pattern. Talk about secrets passes; only a value is refused.
const PATTERNS: &[(Rule, &str, &str)] = &[
    (Rule::PrivateKey, "a PEM private key", r"-{4,5} ?BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)? ?-{4,5}"),
    (Rule::PrivateKey, "a PuTTY private key", r"PuTTY-User-Key-File-\d+:"),
    (Rule::PrivateKey, "an OpenSSH private key", r"b3BlbnNzaC1rZXktdjEA[A-Za-z0-9+/]{20}"),
    (Rule::PrivateKey, "an ed25519 or X25519 private key", r"MC4CAQAwBQYDK2V[wu]BCIEI[A-Za-z0-9+/]{43}"),
    (Rule::PrivateKey, "an age identity", r"AGE-SECRET-KEY-1[0-9A-Z]{58}"),
    (Rule::PrivateKey, "a Nostr secret key", r"\bnsec1[02-9ac-hj-np-z]{58}"),
    (Rule::PrivateKey, "an extended private key", r"\b[xyzt]prv[1-9A-HJ-NP-Za-km-z]{100}"),
    (Rule::Credentials, "an AWS access key", r"\b(AKIA|ASIA)[0-9A-Z]{16}\b"),
    (Rule::Credentials, "a GitHub token", r"\b(gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{40})"),
    (Rule::Credentials, "a GitLab token", r"\bglpat-[\w-]{20}"),
    (Rule::Credentials, "a Slack token", r"\bxox[abeprs]-\d[A-Za-z0-9-]{18}"),
    (Rule::Credentials, "a Slack webhook", r"hooks\.slack\.com/services/T\w+/B\w+/\w{20}"),
    (Rule::Credentials, "a Google API key", r"\bAIza[\w-]{35}"),
    (Rule::Credentials, "a Stripe key", r"\b[rs]k_live_[A-Za-z0-9]{20}"),
    (Rule::Credentials, "an API key", r"\bsk-((ant|proj|svcacct|or)-[\w-]{32}|[A-Za-z0-9]{32})"),
    (Rule::Credentials, "a package or model hub's token", r"\b(npm_[A-Za-z0-9]{36}|hf_[A-Za-z]{34}|pypi-AgE[\w-]{40})"),
    (Rule::Credentials, "a JSON Web Token", r"\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{16}"),
    (
        Rule::Credentials,
        "an Authorization header",
        r#"(?i)\bauthorization["']?\s*:\s*["']?(bearer|basic)\s+[\w.~+/-]{16}"#,
    ),
    (Rule::Credentials, "a password in a URL", r#"(?i)\b[a-z][a-z0-9+]*://[^\s:/@"]*:[^\s/@"$<{*][^\s/@"]{3,}@[\w\[]"#),
    (
        Rule::Credentials,
        "a password or secret with its value",
        r#"(?i)(password|passwd|[_-]secret|secret[_-]?(access[_-]?)?key|api[_-]?key|(access|auth)[_-]?token)\\?["']?[ \t]*[:=][ \t]*\\?["']?([a-z_+/!-]{6,}\d|\w[\w+/!-]*\d[\w+/!-]{6})"#,
    ),
];

#[expect(clippy::expect_used, reason = "the patterns are constants, and a test compiles them")]
static SET: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSetBuilder::new(PATTERNS.iter().map(|(.., pattern)| pattern)).unicode(false).build().expect("valid patterns")
});

/// The first rule that `bytes` break, and what was found.
pub(crate) fn find(bytes: &[u8]) -> Option<(Rule, &'static str)> {
    let first = |bytes: &[u8]| SET.matches(bytes).into_iter().next();
    // UTF-16, as Windows saves it, is ASCII with zeros between.
    let narrowed = || bytes.contains(&0).then(|| bytes.iter().copied().filter(|&byte| byte != 0).collect::<Vec<_>>());
    let (rule, found, _) = PATTERNS.get(first(bytes).or_else(|| first(&narrowed()?))?)?;
    Some((*rule, found))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_secrets_by_their_shape() {
        let filler = |length: usize| "Ab3".repeat(40)[..length].to_owned();
        for (text, rule) in [
            (["-----BEGIN", "OPENSSH PRIVATE", "KEY-----"].join(" "), Rule::PrivateKey),
            (["-----BEGIN", "PGP PRIVATE", "KEY BLOCK-----"].join(" "), Rule::PrivateKey),
            (format!("id=AKIA{}", "Q7".repeat(8)), Rule::Credentials),
            (format!("use ghp_{}", filler(36)), Rule::Credentials),
            (format!("sk-ant-{}", filler(40)), Rule::Credentials),
            (format!("Authorization: Bearer {}", filler(30)), Rule::Credentials),
            ("postgres://app:hunter2@db/app".to_owned(), Rule::Credentials),
            (format!(r#"{{"api_key": "{}"}}"#, filler(20)), Rule::Credentials),
            ("DB_PASSWORD=hunter2".to_owned(), Rule::Credentials),
        ] {
            assert_eq!(find(text.as_bytes()).map(|(rule, _)| rule), Some(rule), "{text}");
            let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
            assert_eq!(find(&wide).map(|(rule, _)| rule), Some(rule), "{text} as UTF-16");
        }
    }

    #[test]
    fn talk_of_secrets_passes() {
        for text in [
            "-----BEGIN PUBLIC KEY-----",
            "I rotated the private key. The password: unknown to me.",
            "password=${DB_PASSWORD} and postgres://app:${PASSWORD}@db",
            "the task-0123456789abcdef0123456789abcdef is at https://example.org:8443/a@b",
            "The secret: everything1",
            "mind @ host @ 2026-09-19T10:00:00Z",
        ] {
            assert_eq!(find(text.as_bytes()), None, "{text}");
        }
    }
}
