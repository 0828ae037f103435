//! Creates the backbone's own Secrets once. They have no owner, so they outlive an upgrade and an uninstall.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::{
    api::core::v1::Secret,
    jiff::{Timestamp, tz::TimeZone},
};
use kube::{Api, api::ObjectMeta};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose, date_time_ymd,
};

use crate::{Context, backoff, in_time, refusal};

/// Marks a Secret that no Adapter may use, however it is labelled.
pub(crate) const BACKBONE_LABEL: &str = "switchyard.dev/backbone";
const CERTIFICATE_YEARS: i32 = 10;

type Entries = BTreeMap<String, String>;

enum Content<'a> {
    /// 256 random bits under each of these keys.
    Random(&'static [&'static str]),
    Certificate {
        names: &'a [String],
    },
}

/// Returns once all exist, however long the API server takes.
pub(crate) async fn create_secrets(context: &Context) {
    let args = &context.args;
    let keys = args
        .create_keys
        .iter()
        .map(|name| (name, Content::Random(&["alias.key", "index.key", "storage.key", "node.key"])));
    let token = args.create_token.iter().map(|name| (name, Content::Random(&["token"])));
    let passwords = args.create_password.iter().map(|name| (name, Content::Random(&["password"])));
    let tls = args.create_certificate.iter().map(|name| (name, Content::Certificate { names: &args.certificate_name }));
    for (name, content) in keys.chain(token).chain(passwords).chain(tls) {
        for failures in 0.. {
            let Err(error) = create(context, name, &content).await else { break };
            tracing::warn!(secret = name, "cannot create a Secret: {error:#}");
            tokio::time::sleep(backoff(failures)).await;
        }
    }
}

async fn create(context: &Context, name: &str, content: &Content<'_>) -> Result<()> {
    let secrets = Api::<Secret>::namespaced(context.client.clone(), &context.namespace);
    if in_time(secrets.get_opt(name)).await?.is_some() {
        return Ok(());
    }
    let (kind, entries) = match content {
        Content::Random(keys) => ("Opaque", keys.iter().map(|key| ((*key).to_owned(), random_hex())).collect()),
        Content::Certificate { names } => ("kubernetes.io/tls", certificate(names)?),
    };
    let labels = [("app.kubernetes.io/name", "switchyard"), (BACKBONE_LABEL, &context.args.name)];
    let labels = Some(labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into());
    let secret = Secret {
        metadata: ObjectMeta { name: Some(name.to_owned()), labels, ..ObjectMeta::default() },
        type_: Some(kind.to_owned()),
        string_data: Some(entries),
        ..Secret::default()
    };
    match in_time(secrets.create(&Default::default(), &secret)).await {
        Ok(_) if context.args.create_keys.as_deref() == Some(name) => {
            let advice = "back them up; or, if the database is not new, put its own keys back before a router restarts";
            tracing::warn!(secret = name, "created new keys: {advice}");
        }
        Ok(_) => tracing::info!(secret = name, "created a Secret"),
        // Another replica was first.
        Err(error) if refusal(&error).is_some_and(|status| status.is_already_exists()) => {}
        Err(error) => return Err(error),
    }
    Ok(())
}

pub(crate) fn random_hex() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}

/// The authority's key is thrown away, so it can never sign another certificate.
fn certificate(names: &[String]) -> Result<Entries> {
    let year = i32::from(Timestamp::now().to_zoned(TimeZone::UTC).year());
    let params = |common_name: &str, names: &[String]| {
        let mut params = CertificateParams::new(names)?;
        params.distinguished_name.push(DnType::CommonName, common_name);
        params.not_before = date_time_ymd(year - 1, 12, 1);
        params.not_after = date_time_ymd(year + CERTIFICATE_YEARS, 12, 31);
        anyhow::Ok(params)
    };
    let mut authority = params("Switchyard admin authority", &[])?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

    let (mut server, key) = (params("Switchyard admin listener", names)?, KeyPair::generate()?);
    server.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    server.use_authority_key_identifier_extension = true;
    let server = server.signed_by(&key, &authority)?;
    let entries = [("ca.crt", authority.pem()), ("tls.crt", server.pem()), ("tls.key", key.serialize_pem())];
    Ok(entries.map(|(key, pem)| (key.to_owned(), pem)).into())
}
