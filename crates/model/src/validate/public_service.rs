//! A PublicService, and the terms of a dead drop.

use std::{collections::HashSet, fmt::Display, net::IpAddr};

use url::{Host, Url};

use super::{Report, Severity, check_name};
use crate::{
    CONCEALED_NAMESPACE, DEAD_DROP_TYPE, DEFAULT_NAMESPACE, DROP_ADAPTER, DeadDrop, DropNamespace, DropTerms, Kind,
    MAIL_TYPE, PublicServiceSpec, SIGNALS_TYPE,
    limits::{
        IPV4_PREFIXES, IPV6_PREFIXES, MAX_ALLOWANCE_BYTES, MAX_CA_BYTES, MAX_CLOSING_NOTICE_BYTES, MAX_DEPOSIT_BYTES,
        MAX_DROP_NAMESPACES, MAX_OBJECT_NAME_BYTES, MAX_SOURCE_RATES, MAX_TRUSTED_PROXIES, MAX_URL_BYTES,
        MAX_WORK_BITS, MIN_CLAIM_KEY_BYTES, NONCE_TTLS, REVIEWER_TIMEOUTS, SOURCE_RATE_PERIODS,
    },
    nearest, parse_network,
};

fn setting(name: impl Display) -> String {
    format!("spec.deadDrop.{name}")
}

impl Report<'_> {
    pub(super) fn public_service(&mut self, name: &str, spec: &PublicServiceSpec) {
        if spec.max_ttl.is_some_and(|ttl| ttl.get().as_secs() == 0) {
            self.error("spec.maxTtl", "the time is under a second", "use 1s or more");
        }
        let settings = [
            ("spec.deadDrop", DEAD_DROP_TYPE, spec.dead_drop.is_some()),
            ("spec.mail", MAIL_TYPE, spec.mail.is_some()),
            ("spec.signals", SIGNALS_TYPE, spec.signals.is_some()),
        ];
        for (field, owner, _) in settings.into_iter().filter(|(_, owner, is_set)| *is_set && spec.r#type != *owner) {
            self.error(
                field,
                format!("these settings are only for the type {owner}"),
                "remove them, or change the type",
            );
        }
        match spec.r#type.as_str() {
            DEAD_DROP_TYPE => self.drop_service(name, spec),
            MAIL_TYPE => self.mail_service(spec),
            SIGNALS_TYPE => self.signals_service(spec),
            _ => self.routed_service(spec),
        }
    }

    /// For a service that routes no messages.
    pub(super) fn own_service(&mut self, spec: &PublicServiceSpec) {
        self.free_name();
        let strays = [
            ("spec.ingress", !spec.ingress.is_empty()),
            ("spec.egress", !spec.egress.is_empty()),
            ("spec.identityMode", spec.identity_mode.is_some()),
            ("spec.route", spec.route.is_some()),
            ("spec.cost", spec.cost.is_some()),
        ];
        for (field, _) in strays.into_iter().filter(|(_, is_set)| *is_set) {
            self.error(field, format!("this has no meaning for {}", spec.r#type), "remove it");
        }
    }

    fn drop_service(&mut self, name: &str, spec: &PublicServiceSpec) {
        if let Err(remedy) = check_name(name) {
            self.error("metadata.name", format!("{name:?} cannot name a {}", Kind::PublicService), remedy);
        }
        for (field, adapters) in [("spec.ingress", &spec.ingress), ("spec.egress", &spec.egress)] {
            if !adapters.is_empty() {
                self.error(
                    field,
                    "a dead drop lists no adapters",
                    "list them in a service of another type, such as chat",
                );
            }
        }
        for (field, is_set) in [("spec.route", spec.route.is_some()), ("spec.cost", spec.cost.is_some())] {
            if is_set {
                self.error(
                    field,
                    "peers send nothing into a dead drop",
                    "remove it; a peer's mirrorDeadDrop shares one",
                );
            }
        }
        if let Some(given) = &spec.dead_drop {
            self.dead_drop(given, &DropTerms::of(spec));
        }
    }

    fn routed_service(&mut self, spec: &PublicServiceSpec) {
        self.free_name();
        if check_name(&spec.r#type).is_err() {
            let remedy = format!("use {DEAD_DROP_TYPE}, or a word such as chat for routed messages");
            return self.error("spec.type", "this is not a type of service", remedy);
        }
        if spec.ingress.is_empty() && spec.egress.is_empty() && spec.route.is_none() {
            let remedy = match nearest(&spec.r#type, [DEAD_DROP_TYPE, MAIL_TYPE, SIGNALS_TYPE]) {
                Some(near) => format!("did you mean {near:?}?"),
                None => "list adapters under ingress and egress".to_owned(),
            };
            self.error("spec.type", "a service of this type routes messages, and this one lists no adapter", remedy);
        }
        for (at, adapters) in [("spec.ingress", &spec.ingress), ("spec.egress", &spec.egress)] {
            self.adapter_names(at, adapters);
            let place = |name: &str| Some(format!("{at}[{}]", adapters.iter().position(|listed| listed == name)?));
            if let Some(field) = place(DROP_ADAPTER) {
                self.error(&field, format!("only a service of the type {DEAD_DROP_TYPE} opens drop:"), "remove it");
            }
        }
        self.route_name("spec.route", spec.route.as_deref());
        if spec.cost.is_some() && spec.route.is_none() {
            self.warn(
                "spec.cost",
                "the service offers peers no route, so this has no effect",
                "set route, or remove this",
            );
        }
    }

    fn dead_drop(&mut self, given: &DeadDrop, terms: &DropTerms) {
        if let Some(Err(fault)) = given.url.as_deref().map(check_public_url) {
            self.error(&setting("url"), format!("the URL {fault}"), "write it like https://drop.example.org");
        }
        self.allowances(given, terms);
        for (field, rate) in self.listed(&setting("perSource"), &given.per_source, MAX_SOURCE_RATES) {
            self.rate(&field, rate, SOURCE_RATE_PERIODS);
        }
        self.number(&setting("proofsPerMinute"), given.proofs_per_minute, 1..=u32::MAX);
        self.number(&setting("workBits"), given.work_bits, 0..=MAX_WORK_BITS);
        self.number(&setting("ipv4Prefix"), given.ipv4_prefix, IPV4_PREFIXES);
        self.number(&setting("ipv6Prefix"), given.ipv6_prefix, IPV6_PREFIXES);
        self.proxies(given);
        self.namespaces(&given.namespaces);
        self.period(&setting("nonceTtl"), given.nonce_ttl, NONCE_TTLS);
        self.reviewer(given);
        if let Some(notice) = &given.closing_notice {
            self.closing_notice(notice);
        }
    }

    fn allowances(&mut self, given: &DeadDrop, terms: &DropTerms) {
        let allowances = || MIN_CLAIM_KEY_BYTES..=MAX_ALLOWANCE_BYTES;
        let each_is_good = self.number(&setting("maxDepositBytes"), given.max_deposit_bytes, 1..=MAX_DEPOSIT_BYTES)
            & self.number(&setting("maxBytesPerClaimKey"), given.max_bytes_per_claim_key, allowances())
            & self.number(&setting("maxTotalBytes"), given.max_total_bytes, allowances());
        if !each_is_good {
            return;
        }
        // Left unset, a claim key's allowance is too small only because the total is.
        let field = setting(given.max_bytes_per_claim_key.map_or("maxTotalBytes", |_| "maxBytesPerClaimKey"));
        let count = DropTerms::DEPOSITS_PER_ALLOWANCE;
        let least = terms.max_deposit_bytes * count;
        if terms.max_bytes_per_claim_key < least {
            let message = format!("the allowance holds fewer than {count} of the largest deposits");
            self.error(&field, message, format!("use at least {least}, or allow only smaller deposits"));
        } else if terms.max_bytes_per_claim_key > terms.max_total_bytes {
            let remedy = format!("use at most {}, or raise the total", terms.max_total_bytes);
            self.error(&field, "one claim key is allowed more than the whole store", remedy);
        }
    }

    fn proxies(&mut self, given: &DeadDrop) {
        for (field, text) in self.listed(&setting("trustedProxies"), &given.trusted_proxies, MAX_TRUSTED_PROXIES) {
            match parse_network(text) {
                None => self.error(&field, "this is not an address or a network", "write it like 10.0.0.0/8"),
                Some(network) if network.prefix_len() == 0 => {
                    let message = "every caller is believed, so each can choose its own source";
                    self.add(Severity::Warning, &field, message, "list only the proxies' own networks");
                }
                Some(_) => {}
            }
        }
        if given.forwarded_header.is_some() && given.trusted_proxies.is_empty() {
            let message = "no proxy is trusted, so the header is never read";
            self.add(Severity::Warning, &setting("forwardedHeader"), message, "list the proxies, or remove it");
        }
    }

    fn namespaces(&mut self, namespaces: &[DropNamespace]) {
        let mut seen = HashSet::new();
        for (at, DropNamespace { name, .. }) in self.listed(&setting("namespaces"), namespaces, MAX_DROP_NAMESPACES) {
            let field = format!("{at}.name");
            if let Err(remedy) = check_name(name) {
                self.error(&field, "this cannot name a namespace", remedy);
            } else if [DEFAULT_NAMESPACE, CONCEALED_NAMESPACE].contains(&name.as_str()) {
                self.error(&field, format!("the namespace {name:?} is built in"), "remove it, or choose another name");
            } else if !seen.insert(name) {
                self.error(&field, format!("the namespace {name:?} is listed twice"), "remove one");
            }
        }
    }

    fn reviewer(&mut self, given: &DeadDrop) {
        self.period(&setting("reviewerTimeout"), given.reviewer_timeout, REVIEWER_TIMEOUTS);
        let url = given.reviewer_url.as_deref().map(|url| check_confidential_url(url, "deposits"));
        if let Some(Err(fault)) = &url {
            let remedy = "write it like https://reviewer.example.org/review";
            self.error(&setting("reviewerUrl"), format!("the URL {fault}"), remedy);
        }
        if url.is_none() && given.reviewer_timeout.is_some() {
            let (field, remedy) = (setting("reviewerTimeout"), "give the reviewer's URL, or remove this");
            self.add(Severity::Warning, &field, "there is no reviewer to wait for", remedy);
        }
        let Some(pem) = &given.reviewer_ca else { return };
        let field = setting("reviewerCa");
        if url.is_none_or(|url| url.is_ok_and(|url| url.scheme() != "https")) {
            self.error(&field, "there is no https reviewer to check", "give the reviewer an https URL, or remove this");
        } else {
            self.certificates(&field, pem);
        }
    }

    pub(super) fn certificates(&mut self, field: &str, pem: &str) {
        if pem.len() > MAX_CA_BYTES {
            let message = format!("the certificates are over the limit of {MAX_CA_BYTES} bytes");
            self.error(field, message, "keep only that server's authority");
        } else if pem.contains("PRIVATE KEY-----") {
            self.error(field, "this holds a private key", "keep only the certificates");
        } else if !is_pem_certificates(pem) {
            let remedy = "give the text from -----BEGIN CERTIFICATE----- on, line by line, and not a file's name";
            self.error(field, "this is not a certificate in PEM", remedy);
        }
    }

    fn closing_notice(&mut self, notice: &str) {
        let field = setting("closingNotice");
        if notice.trim().is_empty() {
            self.error(&field, "the notice is empty", "say what will change and when, or remove it");
        } else if notice.len() > MAX_CLOSING_NOTICE_BYTES {
            self.error(&field, "the notice is too long", format!("use up to {MAX_CLOSING_NOTICE_BYTES} bytes"));
        } else if notice.chars().any(|c| c.is_control() && c != '\n') {
            self.error(&field, "the notice holds a control character", "use only text and newlines");
        }
    }
}

/// Errors continue "the URL", and never quote it, since it may hold a password.
fn parse_url(text: &str) -> Result<Url, String> {
    if text.len() > MAX_URL_BYTES {
        return Err(format!("is over the limit of {MAX_URL_BYTES} bytes"));
    }
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("is malformed, or does not start with https:// or http://")?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
        return Err("may not hold a user, a password, a query or a fragment".to_owned());
    }
    if url.domain().is_some_and(|domain| !is_host_name(domain)) || url.port() == Some(0) {
        return Err("has a malformed host or port".to_owned());
    }
    Ok(url)
}

fn is_host_name(name: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.trim_matches('-') == label
            && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    name.len() <= MAX_OBJECT_NAME_BYTES && name.strip_suffix('.').unwrap_or(name).split('.').all(is_label)
}

/// The public page prints this URL inside shell commands.
fn check_public_url(text: &str) -> Result<(), String> {
    let url = parse_url(text)?;
    let only = |text: &str, marks: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c));
    if only(text.trim(), "-._~/%:[]") && only(url.path(), "-._~/%") {
        return Ok(());
    }
    Err("may hold only ASCII letters, digits and - . _ ~ / %, since it is printed in shell commands".to_owned())
}

/// For an address that the node dials, and tells `secret`.
pub(super) fn check_confidential_url(text: &str, secret: &str) -> Result<Url, String> {
    let url = parse_url(text)?;
    let is_loopback = url.host().is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => IpAddr::from(address).to_canonical().is_loopback(),
    });
    if url.scheme() == "https" || is_loopback {
        return Ok(url);
    }
    Err(format!("would show {secret} to the network, since plain http is only for loopback"))
}

/// Whether there is a certificate, and each is whole. Text between them is allowed, as in a system's bundle.
fn is_pem_certificates(text: &str) -> bool {
    let mut lines = text.lines().map(str::trim_end);
    let mut found = false;
    while lines.any(|line| line == "-----BEGIN CERTIFICATE-----") {
        let rest = lines.clone();
        let Some(length) = lines.position(|line| line == "-----END CERTIFICATE-----") else { return false };
        let body: String = rest.take(length).map(str::trim).collect();
        let is_base64 = body.trim_end_matches('=').chars().all(|c| c.is_ascii_alphanumeric() || "+/".contains(c));
        // DER that is longer than 127 bytes starts with these two letters.
        if !(is_base64 && body.len().is_multiple_of(4) && body.starts_with("MI")) {
            return false;
        }
        found = true;
    }
    found
}
