//! Answering requests, and changing one's mind. Passports and revocations are signed here, and never by the node.

use anyhow::{Result, bail};
use jiff::Timestamp;
use switchyard_client::{Answer, Request};
use switchyard_mail_protocol::{
    Acceptance, Address, Contact, ContactChange, ContactLimits, Contacts, Membership, Passport, PendingRequest,
    PendingRequests, Rejection, Revocation,
};
use switchyard_model::Period;

use super::{
    home::{Home, expiry, path},
    vault,
};
use crate::{
    output::done,
    table::{Table, optional, time},
};

const REQUESTS: &str = "/v1/messaging/requests";
const CONTACTS: &str = "/v1/messaging/contacts";

#[derive(clap::Subcommand)]
pub(super) enum Verb {
    /// List those who ask to write to you
    Requests,
    /// Let somebody write to you
    Accept {
        /// Their handle, or the request's id
        who: String,
        /// How long your consent lasts
        #[arg(long = "for", value_name = "TIME", default_value = "365d")]
        time: Period,
        #[command(flatten)]
        limits: Limits,
    },
    /// Turn a request down; its sender is told nothing
    Reject {
        /// Their handle, or the request's id
        who: String,
    },
    /// List those you have accepted, revoked or blocked
    Contacts,
    /// End your consent at once; they can ask again
    Revoke(Who),
    /// End any consent, and drop their requests unseen
    Block(Who),
    /// Let somebody who is blocked ask again
    Unblock(Who),
    /// Set a contact's limits; one that is left out is lifted
    Limit {
        #[command(flatten)]
        who: Who,
        #[command(flatten)]
        limits: Limits,
    },
}

#[derive(clap::Args)]
pub(super) struct Who {
    /// Their handle, or their participant id
    who: String,
}

#[derive(clap::Args)]
pub(super) struct Limits {
    /// The most messages that they may send in any 24 hours
    #[arg(long, value_name = "COUNT")]
    per_day: Option<u32>,
    /// The largest message that they may send
    #[arg(long, value_name = "BYTES")]
    max_bytes: Option<u32>,
}

impl From<Limits> for ContactLimits {
    fn from(Limits { per_day, max_bytes }: Limits) -> Self {
        Self { per_day, max_bytes }
    }
}

fn is_handle(typed: &str, handle: &Address) -> bool {
    typed.parse().as_ref() == Ok(handle)
}

fn at_most_one<T>(mut found: Vec<T>, id: impl Fn(&T) -> String) -> Result<Option<T>> {
    if found.len() > 1 {
        bail!("several match; name one of: {}", found.iter().map(id).collect::<Vec<_>>().join(", "));
    }
    Ok(found.pop())
}

async fn find_requests(home: &mut Home, who: &str) -> Result<Vec<PendingRequest>> {
    let PendingRequests { requests, rejected } = home.read(REQUESTS).await?;
    let is_meant = |it: &PendingRequest| {
        is_handle(who, &it.from) || [it.id.as_str(), it.id.slug(), it.participant.as_str()].contains(&who)
    };
    let waiting: Vec<_> = requests.into_iter().filter(is_meant).collect();
    Ok(if waiting.is_empty() { rejected.into_iter().filter(is_meant).collect() } else { waiting })
}

async fn request(home: &mut Home, who: &str) -> Result<PendingRequest> {
    let Some(request) = at_most_one(find_requests(home, who).await?, |it| format!("{} (to {})", it.id.slug(), it.to))?
    else {
        bail!("there is no request from {who}; `switchyardctl mail requests` lists them");
    };
    Ok(request)
}

async fn find_contact(home: &mut Home, who: &str) -> Result<Option<Contact>> {
    let mut contacts = home.read::<Contacts>(CONTACTS).await?.contacts;
    contacts.retain(|it| is_handle(who, &it.handle) || it.participant.as_str() == who);
    at_most_one(contacts, |contact| contact.participant.to_string())
}

async fn contact(home: &mut Home, who: &str) -> Result<Contact> {
    let Some(contact) = find_contact(home, who).await? else {
        bail!("{who} is not a contact; `switchyardctl mail contacts` lists them");
    };
    Ok(contact)
}

fn table(contacts: &[Contact]) -> String {
    let mut table = Table::new(["HANDLE", "NAME", "STATUS", "UNTIL", "PER DAY", "MAX BYTES", "PARTICIPANT"]);
    for Contact { participant, handle, display_name, status, limits, grants } in contacts {
        let live = grants.iter().filter(|grant| grant.is_live(Timestamp::now()));
        let until = live.map(|grant| grant.passport.expires_at).max();
        let status = if *status == Membership::Active && until.is_none() { "expired" } else { status.as_str() };
        let (name, per_day, max_bytes) =
            (optional(display_name.as_ref()), optional(limits.per_day), optional(limits.max_bytes));
        table.row([handle, &name, &status, &optional(until.map(time)), &per_day, &max_bytes, participant]);
    }
    table.to_string()
}

async fn change(home: &mut Home, contact: &Contact, change: ContactChange) -> Result<Answer> {
    home.persist(&Request::post(path("contacts", &contact.participant), &change)?).await
}

async fn end_consent(home: &mut Home, contact: &Contact, blocked: Option<bool>) -> Result<Answer> {
    let standing = contact.grants.iter().filter(|grant| grant.revocation.is_none());
    let revocations: Vec<_> = standing
        .map(|grant| Revocation::of_passport(&grant.passport, &home.keys.participant, Timestamp::now()))
        .collect();
    vault::remember(&home.keys, &revocations);
    change(home, contact, ContactChange { revocations, blocked, limits: None }).await
}

async fn reject(home: &mut Home, request: &PendingRequest, block: bool) -> Result<()> {
    home.post(&(path("requests", &request.id) + "/reject"), &Rejection { block }).await.map(drop)
}

async fn block(home: &mut Home, who: &str) -> Result<()> {
    let (mut asked, known) = (find_requests(home, who).await?, find_contact(home, who).await?);
    asked.retain(|request| known.as_ref().is_none_or(|contact| contact.participant != request.participant));
    asked.dedup_by(|one, other| one.participant == other.participant);
    let asked = at_most_one(asked, |request| request.participant.to_string())?;
    if let Some(contact) = &known {
        end_consent(home, contact, Some(true)).await?;
    }
    if let Some(request) = &asked {
        reject(home, request, true).await?;
    }
    let Some(handle) = known.map(|contact| contact.handle).or(asked.map(|request| request.from)) else {
        bail!("{who} is not a contact, and has not asked to be one");
    };
    done(home.format, "blocked", &handle)
}

pub(super) async fn run(mut home: Home, verb: Verb) -> Result<()> {
    let (format, home) = (home.format, &mut home);
    let changed = match verb {
        Verb::Requests => {
            return format.show(
                &home.persist(&Request::get(REQUESTS)).await?,
                |PendingRequests { requests, .. }| {
                    let mut table = Table::new(["FROM", "NAME", "TO", "ASKED", "ID", "GREETING"]);
                    for it in requests {
                        let (name, greeting) = (optional(it.display_name), optional(it.greeting));
                        table.row([&it.from, &name, &it.to, &time(it.received_at), &it.id.slug(), &greeting]);
                    }
                    table.to_string()
                },
            );
        }
        Verb::Contacts => {
            return format
                .show(&home.persist(&Request::get(CONTACTS)).await?, |Contacts { contacts }| table(&contacts));
        }
        Verb::Reject { who } => {
            let request = request(home, &who).await?;
            reject(home, &request, false).await?;
            return done(format, "rejected", &request.from);
        }
        Verb::Block(Who { who }) => return block(home, &who).await,
        Verb::Accept { who, time, limits } => {
            let (until, request) = (expiry(time)?, request(home, &who).await?);
            let (key, node) = (&home.keys.participant, home.node.clone());
            let passport = Passport::accepting(&request, key, node, Timestamp::now(), until);
            let limits = Some(limits.into()).filter(|limits| *limits != ContactLimits::default());
            home.post(&(path("requests", &request.id) + "/accept"), &Acceptance { passport, limits }).await?
        }
        Verb::Revoke(Who { who }) => {
            let contact = contact(home, &who).await?;
            end_consent(home, &contact, None).await?
        }
        Verb::Unblock(Who { who }) => {
            let contact = contact(home, &who).await?;
            change(home, &contact, ContactChange { blocked: Some(false), ..ContactChange::default() }).await?
        }
        Verb::Limit { who: Who { who }, limits } => {
            let contact = contact(home, &who).await?;
            change(home, &contact, ContactChange { limits: Some(limits.into()), ..ContactChange::default() }).await?
        }
    };
    format.show(&changed, |contact| table(&[contact]))
}
