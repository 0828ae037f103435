//! The settings of a PublicService of type `dead-drop`, as written and with their defaults filled in.

use std::{net::IpAddr, time::Duration};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Period, PublicServiceSpec, Rate, names::named_enum};

pub const DEAD_DROP_TYPE: &str = "dead-drop";
pub const DEFAULT_NAMESPACE: &str = "default";
pub const CONCEALED_NAMESPACE: &str = "concealed";

/// The terms of a dead drop. A full one refuses deposits, and never evicts any.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct DeadDrop {
    /// Where the public reaches it, such as `https://drop.example.org`. Nonces name its host, which lets a client see
    /// that a nonce is not another store's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The largest payload. By default, 1 MiB, or an eighth of `maxBytesPerClaimKey` if that is less.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_deposit_bytes: Option<u32>,
    /// What may wait under one claim key in one namespace. One source gets a quarter. By default, 64 MiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_bytes_per_claim_key: Option<u64>,
    /// What may wait in all. One source gets a quarter. By default, 1 GiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_total_bytes: Option<u64>,
    /// Rates of deposit from one source network. By default, 1,200 a minute and 256 MiB an hour.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub per_source: Vec<Rate>,
    /// Proofs that one source network may present in a minute. By default, 6,000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proofs_per_minute: Option<u32>,
    /// The least work that is asked of a source over its rate, in leading zero bits. With 0, it can only wait. By
    /// default, 18.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work_bits: Option<u32>,
    /// The leading bits of an IPv4 address that make a source network. By default, 24.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ipv4_prefix: Option<u32>,
    /// The same for IPv6. By default, 48.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ipv6_prefix: Option<u32>,
    /// The addresses or networks, such as `10.0.0.0/8`, whose forwarded header is believed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub trusted_proxies: Vec<String>,
    /// The header that those proxies append to. By default, `x-forwarded-for`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forwarded_header: Option<ForwardedHeader>,
    /// Namespaces besides the built-in `default` and `concealed`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<DropNamespace>,
    /// How long a nonce works. By default, `5m`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nonce_ttl: Option<Period>,
    /// Emptied claim keys that are remembered exactly, and answer EXPIRED. Older ones answer UNKNOWN. By default, a
    /// million.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remembered_keys: Option<u32>,
    /// A webhook that reviews each open deposit. While it does not answer, open deposits are refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reviewer_url: Option<String>,
    /// The authority to trust for the reviewer, as PEM. By default, the system's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reviewer_ca: Option<String>,
    /// How long the reviewer may take. By default, `10s`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reviewer_timeout: Option<Period>,
    /// Says that the store will close or shorten its retention, on its page and in its capabilities.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closing_notice: Option<String>,
    /// Takes no more deposits. What is stored can still be collected.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub refuse_deposits: bool,
}

/// A part of a dead drop with its own deposits under each claim key.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct DropNamespace {
    /// What depositors and collectors call it.
    pub name: String,
    /// Answers every unauthorised query ABSENT.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub concealed: bool,
}

named_enum! {
    /// Where a proxy says whom it speaks for. A caller can forge the one that the proxy does not write.
    #[derive(Default)]
    ForwardedHeader as "forwarded header" {
        #[default]
        XForwardedFor = "x-forwarded-for",
        Forwarded = "forwarded",
    }
}

/// A network such as `10.0.0.0/8`, or a single address.
pub fn parse_network(text: &str) -> Option<IpNet> {
    let text = text.trim();
    text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
}

/// [`DeadDrop`], with every default filled in.
#[derive(Debug, Clone, PartialEq)]
pub struct DropTerms {
    /// Without a slash at the end.
    pub url: Option<String>,
    /// The host of `url`, and its port unless that is the scheme's own.
    pub authority: Option<String>,
    pub retention: Duration,
    pub max_deposit_bytes: u64,
    pub max_bytes_per_claim_key: u64,
    pub max_total_bytes: u64,
    pub per_source: Vec<Rate>,
    pub proofs_per_minute: u32,
    pub work_bits: u32,
    pub ipv4_prefix: u8,
    pub ipv6_prefix: u8,
    pub trusted_proxies: Vec<IpNet>,
    pub forwarded_header: ForwardedHeader,
    /// The built-in ones first.
    pub namespaces: Vec<DropNamespace>,
    pub nonce_ttl: Duration,
    pub remembered_keys: u64,
    pub reviewer_url: Option<String>,
    pub reviewer_ca: Option<String>,
    pub reviewer_timeout: Duration,
    pub closing_notice: Option<String>,
    pub refuse_deposits: bool,
}

impl DropTerms {
    /// An allowance holds at least this many of the largest payloads, so that one source's share has room for one.
    pub const DEPOSITS_PER_ALLOWANCE: u64 = 8;

    pub fn of(spec: &PublicServiceSpec) -> Self {
        let given = spec.dead_drop.clone().unwrap_or_default();
        let least_allowance = u64::from(given.max_deposit_bytes.unwrap_or(0)) * Self::DEPOSITS_PER_ALLOWANCE;
        let max_total_bytes = given.max_total_bytes.unwrap_or(given.max_bytes_per_claim_key.unwrap_or(0).max(1 << 30));
        let max_bytes_per_claim_key =
            given.max_bytes_per_claim_key.unwrap_or(least_allowance.max(64 << 20).min(max_total_bytes));
        let largest = (max_bytes_per_claim_key / Self::DEPOSITS_PER_ALLOWANCE).min(1 << 20);
        let usual_rates = vec![
            Rate { messages: Some(1200), bytes: None, period: Some(Period::from_secs(60)) },
            Rate { messages: None, bytes: Some(256 << 20), period: Some(Period::from_secs(3600)) },
        ];
        let built_in = [(DEFAULT_NAMESPACE, false), (CONCEALED_NAMESPACE, true)]
            .map(|(name, concealed)| DropNamespace { name: name.to_owned(), concealed });
        let url = given.url.as_deref().and_then(|url| url::Url::parse(url.trim()).ok());
        let or_secs = |period: Option<Period>, secs| period.unwrap_or(Period::from_secs(secs)).get();
        Self {
            authority: url.as_ref().map(|url| url[url::Position::BeforeHost..url::Position::AfterPort].to_owned()),
            url: url.map(|url| url.as_str().trim_end_matches('/').to_owned()),
            retention: or_secs(spec.max_ttl, 30 * 86_400),
            max_deposit_bytes: given.max_deposit_bytes.map_or(largest, u64::from),
            max_bytes_per_claim_key,
            max_total_bytes,
            per_source: if given.per_source.is_empty() { usual_rates } else { given.per_source },
            proofs_per_minute: given.proofs_per_minute.unwrap_or(6000),
            work_bits: given.work_bits.unwrap_or(18),
            ipv4_prefix: given.ipv4_prefix.unwrap_or(24).min(32) as u8,
            ipv6_prefix: given.ipv6_prefix.unwrap_or(48).min(128) as u8,
            trusted_proxies: given.trusted_proxies.iter().filter_map(|text| parse_network(text)).collect(),
            forwarded_header: given.forwarded_header.unwrap_or_default(),
            namespaces: built_in.into_iter().chain(given.namespaces).collect(),
            nonce_ttl: or_secs(given.nonce_ttl, 300),
            remembered_keys: given.remembered_keys.unwrap_or(1_000_000).into(),
            reviewer_url: given.reviewer_url,
            reviewer_ca: given.reviewer_ca,
            reviewer_timeout: or_secs(given.reviewer_timeout, 10),
            closing_notice: given.closing_notice,
            refuse_deposits: given.refuse_deposits,
        }
    }

    pub fn namespace(&self, name: &str) -> Option<&DropNamespace> {
        self.namespaces.iter().find(|namespace| namespace.name == name)
    }
}

impl Default for DropTerms {
    fn default() -> Self {
        Self::of(&PublicServiceSpec::default())
    }
}
