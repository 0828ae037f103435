//! What the store says of itself: its capabilities, its page and its counts. All follow from the terms in force.

use std::{collections::BTreeMap, time::Duration};

use switchyard_drop_protocol::{
    Capabilities, DropLimits, DropStats, FailureDirection, MAX_FIELD_BYTES, MAX_IDS, MAX_WAIT_SECS, NamespacePolicy,
    PROTOCOL, RefusalRule, Review, Rule, SourceRate, Tier,
};
use switchyard_model::{DropNamespace, DropTerms, Rate};
use switchyard_store::TOTALS;

use crate::{
    DeadDrop, Result,
    books::{Books, IDEMPOTENCY, Removal, SOURCE_SHARE_PERCENT},
    contents::OVERHEAD_BYTES,
    in_time,
    mirror::mirrors,
    now, patterns,
};

const PAGE: &str = include_str!("page.txt");

/// Each operation, which way it fails, and what that means.
const FAILURE_DIRECTIONS: [(&str, &str, &str); 8] = [
    ("capabilities", "never", "It is made from the configuration alone."),
    ("challenge", "never", "Nothing is read or stored. A nonce says nothing about any deposit."),
    (
        "deposit",
        "closed",
        "201 only once it is committed. After UNKNOWN it may be stored: repeat it with its Idempotency-Key.",
    ),
    ("review", "closed", "An open deposit that cannot be reviewed is not stored, and the answer is UNKNOWN."),
    ("collect", "closed", "UNKNOWN, and never ABSENT or an empty list. The nonce may be spent. Nothing is lost."),
    ("read", "closed", "UNKNOWN. The mark may have been made, and a once deposit erased: repeat it with a new nonce."),
    ("delete", "closed", "UNKNOWN. It may have been deleted: repeat it with a new nonce."),
    ("stats", "closed", "UNKNOWN, and never old or partial counts."),
];

const RULES: [(Rule, &str); 11] = [
    (Rule::TargetsPerson, "anything that targets a specific private person"),
    (Rule::Credentials, "passwords and tokens, since we cannot tell whose they are"),
    (Rule::PrivateKey, "private keys, for the same reason"),
    (Rule::DamagesSystems, "what is evidently meant to damage a third party's systems"),
    (Rule::TooLarge, "a payload over the limit"),
    (Rule::SourceRate, "more than one source network's rate"),
    (Rule::SourceShare, "more than one source network's share of the room"),
    (Rule::ClaimKeyFull, "more than a claim key may hold"),
    (Rule::StoreFull, "more than the store may hold"),
    (Rule::Busy, "too many requests at once"),
    (Rule::Invalid, "a request that is not well formed"),
];

fn review(terms: &DropTerms) -> Review {
    let reviewer = terms.reviewer_url.is_some();
    let who = match reviewer {
        true => "Then the operator's reviewer reads each open deposit, and must accept it.",
        false => "No person or mind reads a deposit before it is stored.",
    };
    let summary =
        format!("Patterns look for credentials and private keys in open payloads and in every envelope. {who}");
    Review { built_in: patterns::RULES.to_vec(), reviewer, inspects_sealed_payloads: false, summary }
}

fn refusal_rules(terms: &DropTerms) -> Vec<RefusalRule> {
    let published = |(rule, refuses): (Rule, &str)| {
        let of_content = Rule::OF_CONTENT.contains(&rule);
        let means = [
            ("patterns", patterns::RULES.contains(&rule)),
            ("reviewer", of_content && terms.reviewer_url.is_some()),
            ("takedown", of_content),
            ("limits", !of_content),
        ];
        let enforced_by = means.into_iter().filter(|(_, applies)| *applies).map(|(by, _)| by.to_owned()).collect();
        RefusalRule { rule, refuses: refuses.to_owned(), enforced_by }
    };
    RULES.map(published).into()
}

fn policy(namespace: &DropNamespace) -> NamespacePolicy {
    let (negative_policy, meaning) = match namespace.concealed {
        false => ("explicit", "Each of the four negatives means what it says."),
        true => (
            "absent-or-denied",
            "Every unauthorised query is answered ABSENT, whatever is or was here. Only with a valid proof for your own \
             claim key is ABSENT a claim that nothing has been. A depositor who is refused for room learns that the \
             claim key holds something.",
        ),
    };
    NamespacePolicy {
        name: namespace.name.clone(),
        concealed: namespace.concealed,
        negative_policy: negative_policy.to_owned(),
        meaning: meaning.to_owned(),
    }
}

fn limits(terms: &DropTerms) -> DropLimits {
    let rate =
        |rate: &Rate| SourceRate { deposits: rate.messages, bytes: rate.bytes, period_secs: rate.period().as_secs() };
    DropLimits {
        max_payload_bytes: terms.max_deposit_bytes,
        max_field_bytes: MAX_FIELD_BYTES as u64,
        overhead_bytes: OVERHEAD_BYTES,
        max_bytes_per_claim_key: terms.max_bytes_per_claim_key,
        max_total_bytes: terms.max_total_bytes,
        source_share_percent: SOURCE_SHARE_PERCENT,
        per_source: terms.per_source.iter().map(rate).collect(),
        proofs_per_minute: terms.proofs_per_minute,
        source_ipv4_prefix: terms.ipv4_prefix,
        source_ipv6_prefix: terms.ipv6_prefix,
        work_bits: terms.work_bits,
        nonce_ttl_secs: terms.nonce_ttl.as_secs(),
        idempotency_secs: IDEMPOTENCY.as_secs(),
        max_wait_secs: MAX_WAIT_SECS,
        max_ids: MAX_IDS as u64,
        remembered_claim_keys: terms.remembered_keys,
    }
}

/// In the largest unit that it is a whole number of.
fn in_words(span: Duration) -> String {
    let (seconds, units) = (span.as_secs(), [(86_400, "day"), (3600, "hour"), (60, "minute")]);
    let (length, unit) = units.into_iter().find(|(length, _)| seconds % length == 0).unwrap_or((1, "second"));
    format!("{} {unit}{}", seconds / length, if seconds == length { "" } else { "s" })
}

/// Prose that starts in column `indent`, broken to the page's width.
fn wrapped(text: &str, indent: usize) -> String {
    const WIDTH: usize = 88;
    let (mut lines, mut column) = (String::new(), indent);
    for word in text.split_whitespace() {
        if column + 1 + word.len() > WIDTH {
            lines.extend(["\n", &" ".repeat(indent)]);
            column = indent;
        } else if column > indent {
            lines.push(' ');
            column += 1;
        }
        lines.push_str(word);
        column += word.len();
    }
    lines
}

/// Replaces each `{name}` that is in `values`. What is put in is not searched again.
fn fill(template: &str, values: &[(&str, String)]) -> String {
    let mut pieces = template.split('{');
    let mut page = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let placeholder =
            values.iter().find_map(|(name, value)| Some([value, piece.strip_prefix(name)?.strip_prefix('}')?]));
        page.extend(placeholder.unwrap_or(["{", piece]));
    }
    page
}

fn mirroring(mirrors: usize) -> String {
    if mirrors == 0 {
        return String::new();
    }
    let stores = if mirrors == 1 { "another store".to_owned() } else { format!("{mirrors} other stores") };
    let text = format!(
        "We copy each deposit to {stores}, whose operators can read what we can, and may refuse it or take it down. We \
         hold copies of theirs. Ids, states and deletions are shared; nonces, cursors and an Idempotency-Key are not. \
         While we have not caught up we hand out what we have, which may not be all, or may have been read or deleted \
         there. A claim key that was emptied before any copy came here is ABSENT."
    );
    format!("  mirrors       {}\n", wrapped(&text, 16))
}

fn page(terms: &DropTerms, store: String, url: String, mirrors: usize) -> String {
    let closed = terms.refuse_deposits.then_some("This store takes no more deposits. What it holds can be collected.");
    let notices = terms.closing_notice.iter().flat_map(|notice| notice.lines()).chain(closed);
    let notice: String = notices.map(|line| format!("  {line}\n")).collect();
    let rules = refusal_rules(terms).into_iter().map(|RefusalRule { rule, refuses, enforced_by }| {
        format!("  {rule:16}{}\n", wrapped(&format!("{refuses} (by {})", enforced_by.join(", ")), 18))
    });
    let namespaces = terms
        .namespaces
        .iter()
        .map(|namespace| format!("  {:13} {}\n", namespace.name, wrapped(&policy(namespace).meaning, 16)));
    let rates = terms.per_source.iter().map(|rate| {
        let amounts =
            [rate.messages.map(|count| format!("{count} times")), rate.bytes.map(|bytes| format!("{bytes} bytes"))];
        format!("{} in {}", amounts.into_iter().flatten().collect::<Vec<_>>().join(" and "), in_words(rate.period()))
    });
    let work = match terms.work_bits {
        0 => "Over its rate, a source can only wait.",
        _ => {
            "Over its rate, a source may wait or work. Its 429 then has work, with challenge and bits. Find letters or \
             digits such that the SHA-256 of the challenge, a colon and those starts with that many zero bits, and send \
             that whole text in the header Proof-Of-Work. It pays for one deposit. Nobody else is asked to work."
        }
    };
    let values = [
        ("store", store),
        ("url", url),
        ("notice", if notice.is_empty() { notice } else { format!("\nNOTICE\n\n{notice}") }),
        ("retention", in_words(terms.retention)),
        ("review", wrapped(&review(terms).summary, 16)),
        ("mirrors", mirroring(mirrors)),
        ("rules", rules.collect()),
        ("max_payload", terms.max_deposit_bytes.to_string()),
        ("nonce_ttl", in_words(terms.nonce_ttl)),
        ("namespaces", namespaces.collect()),
        ("rates", rates.collect::<Vec<_>>().join(", and ")),
        ("claim_key_bytes", terms.max_bytes_per_claim_key.to_string()),
        ("total_bytes", terms.max_total_bytes.to_string()),
        ("work", format!("  {}", wrapped(work, 2))),
    ];
    fill(PAGE, &values)
}

impl DeadDrop {
    pub fn capabilities(&self) -> Result<Capabilities> {
        let terms = self.terms()?;
        let direction = |(operation, fails, meaning): (&str, &str, &str)| {
            (operation.to_owned(), FailureDirection { fails: fails.to_owned(), meaning: meaning.to_owned() })
        };
        Ok(Capabilities {
            protocol: PROTOCOL.to_owned(),
            store: self.name(&terms),
            retention_secs: terms.retention.as_secs(),
            limits: limits(&terms),
            tiers: Tier::ALL.to_vec(),
            review: review(&terms),
            refusal_rules: refusal_rules(&terms),
            namespaces: terms.namespaces.iter().map(policy).collect(),
            unlisted_namespaces: "absent-or-denied".to_owned(),
            failure_directions: FAILURE_DIRECTIONS.map(direction).into(),
            mirrors: mirrors(&self.engine.served()).count() as u64,
            accepting_deposits: !terms.refuse_deposits,
            closing_notice: terms.closing_notice.clone(),
            as_of: now(),
        })
    }

    /// `origin` is where the request says that it was sent. It serves if the terms give no URL, and if a shell would
    /// take it as plain text, since it is printed in the recipe.
    pub fn page(&self, origin: &str) -> Result<String> {
        let terms = self.terms()?;
        let is_plain =
            origin.len() <= 300 && origin.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._:/[]".contains(&b));
        let url = terms.url.as_deref().unwrap_or(if is_plain { origin } else { "https://this-store.invalid" });
        let mirrors = mirrors(&self.engine.served()).count();
        Ok(format!("{}\nAs of {}.\n", page(&terms, self.name(&terms), url.to_owned(), mirrors), now()))
    }

    pub async fn stats(&self) -> Result<DropStats> {
        let (terms, as_of) = (self.terms()?, now());
        let read = async {
            let _turn = self.query_turn().await;
            Ok(Books::open(self.engine.store().drop_accounts(vec![TOTALS]).await?, as_of)?.totals)
        };
        let totals = in_time(read).await?;
        // A reason that has never applied is shown as 0, which is also worth publishing.
        let with_zeros = |names: &[&str], counts: BTreeMap<String, u64>| {
            names.iter().map(|name| ((*name).to_owned(), 0)).chain(counts).collect()
        };
        Ok(DropStats {
            deposits: totals.deposits,
            held: totals.held,
            percent_full: (u128::from(totals.allowance.used) * 100 / u128::from(terms.max_total_bytes.max(1))) as u64,
            forgotten_claim_keys: totals.forgotten,
            removed: with_zeros(&Removal::NAMES, totals.removed),
            refusals: with_zeros(&Rule::ALL.iter().map(|rule| rule.as_str()).collect::<Vec<_>>(), totals.refusals),
            takedowns: with_zeros(&Rule::OF_CONTENT.map(Rule::as_str), totals.takedowns),
            as_of,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_page_has_no_gap_and_an_operators_words_stay_as_written() {
        let terms = DropTerms { closing_notice: Some("Closing {url} soon".to_owned()), ..DropTerms::default() };
        let page = page(&terms, "drop.example".to_owned(), "https://drop.example".to_owned(), 2);
        let gaps = regex::Regex::new(r"\{[a-z_]+\}").unwrap();
        assert_eq!(gaps.find_iter(&page).map(|gap| gap.as_str()).collect::<Vec<_>>(), ["{url}"]);
        assert!(page.contains("Retention     30 days from") && page.contains("STORE='https://drop.example'"));
    }
}
