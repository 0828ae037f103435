//! Operations, and HTTP message signatures (RFC 9421) with Ed25519.

use std::{collections::HashSet, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use ed25519_dalek::{Signer, SigningKey};
use jiff::Timestamp;
use sfv::{Dictionary, FieldType, ListEntry, Parser};
use sha2::{Digest, Sha256};

use crate::{Code, DidUrl, PublicKey, Refusal, SKEW, signing::verifies};

const LABEL: &str = "sig1";

pub mod header {
    pub const OPERATION: &str = "arkret-operation";
    pub const CONTENT_DIGEST: &str = "content-digest";
    pub const SOURCE: &str = "source-service-id";
    pub const DESTINATION: &str = "destination-service-id";
    pub const SOURCE_DOMAIN: &str = "source-trust-domain";
    pub const DESTINATION_DOMAIN: &str = "destination-trust-domain";
    pub const ENDPOINT_DIGEST: &str = "destination-service-endpoint-digest";
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Operation {
    pub id: &'static str,
    pub path: &'static str,
}

impl Operation {
    pub const DESCRIBE: Self = Self { id: "ak.server.read.describe.v1", path: "/_arkret/describe" };
    pub const SEND: Self = Self { id: "ak.self.signal.command.send.v1", path: "/_arkret/self/signal" };
    pub const SUBSCRIBE: Self =
        Self { id: "ak.self.signal.stream.subscribe.v1", path: "/_arkret/self/signal/subscribe" };
    pub const RELAY: Self = Self { id: "ak.peer.signal.command.relay.v1", path: "/_arkret/peer/signal" };

    pub fn check_selected(self, headers: &Headers) -> Result<(), Refusal> {
        let remedy = format!("send Arkret-Operation: {}, once", self.id);
        match headers.get(header::OPERATION) {
            Some(id) if id == self.id => Ok(()),
            Some(_) => Err(Code::UnsupportedOperationVersion.because(remedy)),
            None => Err(Code::OperationSelectorRequired.because(remedy)),
        }
    }
}

/// Names are in lower case.
#[derive(Clone, Default)]
pub struct Headers(pub Vec<(String, String)>);

impl Headers {
    /// All lines of that name, joined as RFC 9421 has it.
    pub fn get(&self, name: &str) -> Option<String> {
        let lines: Vec<_> = self.0.iter().filter(|(it, _)| it == name).map(|(_, value)| value.trim()).collect();
        (!lines.is_empty()).then(|| lines.join(", "))
    }

    pub fn add(&mut self, name: &str, value: impl ToString) {
        self.0.push((name.to_owned(), value.to_string()));
    }

    fn entry(&self, name: &str, key: &str) -> Option<ListEntry> {
        Parser::new(&self.get(name)?).parse::<Dictionary>().ok()?.remove(key)
    }

    fn bytes(&self, name: &str, key: &str) -> Option<Vec<u8>> {
        let ListEntry::Item(item) = self.entry(name, key)? else { return None };
        item.bare_item.as_byte_sequence().map(Vec::from)
    }

    pub fn add_digest(&mut self, body: &[u8]) {
        self.add(header::CONTENT_DIGEST, format!("sha-256=:{}:", STANDARD.encode(Sha256::digest(body))));
    }

    pub fn has_digest_of(&self, body: &[u8]) -> bool {
        self.bytes(header::CONTENT_DIGEST, "sha-256").is_some_and(|given| given == Sha256::digest(body)[..])
    }
}

/// A request, as far as it is signed.
pub struct Call<'a> {
    pub method: &'a str,
    /// The destination's, with no slash at its end. A station takes its own, whatever `Host` says.
    pub base_url: &'a str,
    /// The path below that, with any query.
    pub target: &'a str,
    pub headers: Headers,
}

impl Call<'_> {
    pub const PEER_COVERS: &'static [&'static str] = &[
        "@method",
        "@target-uri",
        "@authority",
        header::OPERATION,
        header::CONTENT_DIGEST,
        header::SOURCE,
        header::DESTINATION,
        header::SOURCE_DOMAIN,
        header::DESTINATION_DOMAIN,
    ];
    /// With no authority, so that a device may reach its station by any address.
    pub const DEVICE_COVERS: &'static [&'static str] =
        &["@method", "@path", "@query", header::CONTENT_DIGEST, header::DESTINATION];
    pub const PEER_LIFETIME: Duration = Duration::from_secs(5);
    /// A telephone's clock is worse than a server's.
    pub const DEVICE_LIFETIME: Duration = Duration::from_secs(30);

    fn component(&self, name: &str) -> Option<String> {
        let (path, query) = self.target.split_once('?').unwrap_or((self.target, ""));
        let (scheme, rest) = self.base_url.split_once("://").unwrap_or_default();
        Some(match name {
            "@method" => self.method.to_owned(),
            "@target-uri" => [self.base_url, self.target].concat(),
            "@scheme" => scheme.to_owned(),
            "@authority" => rest.split('/').next()?.to_owned(),
            "@path" => path.to_owned(),
            "@query" => format!("?{query}"),
            _ => self.headers.get(name)?,
        })
    }

    fn signature_base(&self, covered: &[impl AsRef<str>], parameters: &str) -> Option<String> {
        let line = |name: &str| Some(format!("\"{name}\": {}\n", self.component(name)?));
        let lines: String = covered.iter().map(|name| line(name.as_ref())).collect::<Option<_>>()?;
        Some(format!("{lines}\"@signature-params\": {parameters}"))
    }

    /// Returns the headers with the signature's. It covers them all, and the derived components among `required`.
    pub fn sign(
        mut self,
        required: &[&str],
        signer: (&DidUrl, &SigningKey),
        now: Timestamp,
        life: Duration,
    ) -> Headers {
        let derived = required.iter().copied().filter(|name| name.starts_with('@'));
        let covered: Vec<_> = derived.chain(self.headers.0.iter().map(|(name, _)| name.as_str())).collect();
        let (list, (key_id, key), created) = (covered.join("\" \""), signer, now.as_second());
        let expires = created + life.as_secs() as i64;
        let parameters = format!(r#"("{list}");created={created};expires={expires};keyid="{key_id}";alg="ed25519""#);
        let signature = key.sign(self.signature_base(&covered, &parameters).unwrap_or_default().as_bytes());
        self.headers.add("signature-input", format!("{LABEL}={parameters}"));
        self.headers.add("signature", format!("{LABEL}=:{}:", STANDARD.encode(signature.to_bytes())));
        self.headers
    }

    /// `None` unless it is well formed, and covers all that is `required`.
    pub fn signature(&self, required: &[&str]) -> Option<Signature> {
        let entry = self.headers.entry("signature-input", LABEL)?;
        let ListEntry::InnerList(input) = &entry else { return None };
        let names = input.items.iter().map(|it| it.bare_item.as_string().filter(|_| it.params.is_empty()));
        let covered: Vec<&str> = names.map(|name| Some(name?.as_str())).collect::<Option<_>>()?;
        let distinct: HashSet<_> = covered.iter().collect();
        let text = |name: &str| Some(input.params.get(name)?.as_string()?.as_str());
        let second = |name: &str| Timestamp::from_second(input.params.get(name)?.as_integer()?.into()).ok();
        if distinct.len() < covered.len()
            || !required.iter().all(|it| distinct.contains(it))
            || text("alg")? != "ed25519"
        {
            return None;
        }
        Some(Signature {
            key_id: text("keyid")?.parse().ok()?,
            created: second("created")?,
            expires: second("expires")?,
            base: self.signature_base(&covered, &vec![entry.clone()].serialize()?)?,
            bytes: self.headers.bytes("signature", LABEL)?,
        })
    }
}

/// One that has been read, and not yet verified.
pub struct Signature {
    pub key_id: DidUrl,
    created: Timestamp,
    expires: Timestamp,
    base: String,
    bytes: Vec<u8>,
}

impl Signature {
    /// Only the key's holder is told that the time was wrong.
    pub fn verify(&self, key: &PublicKey, now: Timestamp, longest: Duration) -> Result<(), Refusal> {
        let life = Duration::try_from(self.expires.duration_since(self.created));
        if !verifies(key, &self.base, &self.bytes) {
            Err(Refusal::unauthenticated())
        } else if life.as_ref().is_ok_and(|life| *life > longest) {
            Err(Code::CapabilityDenied.because(format!("a signature may last {} seconds", longest.as_secs())))
        } else if life.is_err()
            || self.created.duration_since(now).abs() > SKEW
            || self.expires.as_second() < now.as_second()
        {
            Err(Code::SignatureWindowInvalid.because("the signature is not of this moment; check the clocks"))
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(headers: Headers) -> Call<'static> {
        Call { method: "GET", base_url: "https://a.example/base", target: "/path?a=1", headers }
    }

    fn outcome(life: u64, age: i64, change: impl Fn(&mut Call<'static>)) -> Result<(), Code> {
        let (key, now) = (SigningKey::from_bytes(&[1; 32]), Timestamp::from_second(1_800_000_000).unwrap());
        let mut headers = Headers::default();
        headers.add_digest(b"");
        headers.add(header::DESTINATION, "a");
        let signer = (&"did:web:a.example#key".parse().unwrap(), &key);
        let mut signed = call(call(headers).sign(Call::DEVICE_COVERS, signer, now, Duration::from_secs(life)));
        change(&mut signed);
        let signature = signed.signature(Call::DEVICE_COVERS).ok_or(Code::SignatureInvalid)?;
        let later = now + jiff::SignedDuration::from_secs(age);
        signature.verify(&PublicKey::of(&key), later, Call::PEER_LIFETIME).map_err(|refusal| refusal.code)
    }

    #[test]
    fn a_signature_holds_within_its_window_and_for_its_own_request() {
        assert_eq!([-30, 0, 5].map(|age| outcome(5, age, |_| {})), [Ok(()); 3]);
        assert_eq!([-31, 6].map(|age| outcome(5, age, |_| {})), [Err(Code::SignatureWindowInvalid); 2]);
        assert_eq!(outcome(6, 0, |_| {}), Err(Code::CapabilityDenied));
        let changes: [fn(&mut Call<'static>); 4] = [
            |call| call.method = "POST",
            |call| call.target = "/path?a=2",
            |call| call.headers.add(header::DESTINATION, "b"),
            |call| drop(call.headers.0.remove(0)),
        ];
        assert_eq!(changes.map(|change| outcome(6, 99, change)), [Err(Code::SignatureInvalid); 4]);
    }
}
