//! Roles for those whom the transport vouches for: the users of this machine, and the holders of certificates.

use std::{collections::BTreeSet, ffi::CString, str::FromStr, sync::Arc};

use nix::unistd::{Gid, Group, Uid, User, getgrouplist};
use rustls::{
    client::verify_server_name,
    pki_types::{CertificateDer, DnsName, ServerName},
    server::ParsedCertificate,
};
use switchyard_api::{Principal, Rights, Role};

/// `SUBJECT=ROLE`, with commas between roles.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Grant {
    subject: Subject,
    roles: BTreeSet<Role>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Subject {
    User(Uid),
    Group(Gid),
    Certificate(DnsName<'static>),
}

impl FromStr for Grant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORM: &str = "write user:NAME=ROLE, group:NAME=ROLE or cert:DNS_NAME=ROLE";
        let (subject, roles) = text.trim().split_once('=').ok_or(FORM)?;
        let (kind, name) = subject.split_once(':').ok_or(FORM)?;
        let unknown = || format!("this machine has no {kind} named {name:?}; give its number, or add it");
        let subject = match (kind, name.parse::<u32>()) {
            ("user", Ok(id)) => Subject::User(id.into()),
            ("group", Ok(id)) => Subject::Group(id.into()),
            ("user", _) => Subject::User(User::from_name(name).ok().flatten().ok_or_else(unknown)?.uid),
            ("group", _) => Subject::Group(Group::from_name(name).ok().flatten().ok_or_else(unknown)?.gid),
            ("cert", _) => {
                Subject::Certificate(name.to_owned().try_into().map_err(|_| format!("{name:?} is not a DNS name"))?)
            }
            _ => return Err(FORM.to_owned()),
        };
        let roles = roles.split(',').map(|role| role.trim().parse::<Role>().map_err(|error| error.to_string()));
        Ok(Self { subject, roles: roles.collect::<Result<_, _>>()? })
    }
}

impl Grant {
    pub(crate) fn is_for_certificate(&self) -> bool {
        matches!(self.subject, Subject::Certificate(_))
    }
}

#[derive(Clone)]
pub(crate) struct Grants(pub(crate) Arc<[Grant]>);

impl Grants {
    fn principal(&self, name: String, is_meant: impl Fn(&Subject) -> bool) -> Option<Principal> {
        let roles: BTreeSet<_> =
            self.0.iter().filter(|it| is_meant(&it.subject)).flat_map(|it| &it.roles).copied().collect();
        (!roles.is_empty()).then(|| Principal { name, rights: Rights { roles, ..Rights::default() }, expires_at: None })
    }

    /// It may wait for a directory service.
    pub(crate) fn of_user(&self, uid: u32, gid: u32) -> Option<Principal> {
        let (uid, gid) = (Uid::from(uid), Gid::from(gid));
        let user = User::from_uid(uid).ok().flatten();
        let groups =
            user.as_ref().and_then(|user| getgrouplist(&CString::new(user.name.as_str()).ok()?, user.gid).ok());
        let groups = groups.unwrap_or_default();
        self.principal(format!("user:{}", user.map_or(uid.to_string(), |user| user.name)), |subject| match subject {
            Subject::User(granted) => *granted == uid,
            Subject::Group(granted) => *granted == gid || groups.contains(granted),
            Subject::Certificate(_) => false,
        })
    }

    /// For a certificate whose chain has been verified.
    pub(crate) fn of_certificate(&self, certificate: &CertificateDer<'_>) -> Option<Principal> {
        let parsed = ParsedCertificate::try_from(certificate).ok()?;
        let named = |subject: &Subject| match subject {
            Subject::Certificate(name) if verify_server_name(&parsed, &ServerName::DnsName(name.clone())).is_ok() => {
                Some(format!("cert:{}", name.as_ref()))
            }
            _ => None,
        };
        self.principal(self.0.iter().find_map(|grant| named(&grant.subject))?, |subject| named(subject).is_some())
    }
}
