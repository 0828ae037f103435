//! Enrolment, and the delegation with which the home node signs.

use anyhow::Result;
use jiff::Timestamp;
use switchyard_client::{Answer, Request};
use switchyard_mail_protocol::{
    Delegation, DelegationEnd, DelegationId, Enrolment, HandleStatus, NewDelegation, NymOffer, NymRequest,
    ParticipantStatus, Revocation, VaultKey,
};
use switchyard_model::Period;

use super::home::{Home, expiry};
use crate::{
    output::done,
    table::{Table, optional, time},
};

const ME: &str = "/v1/messaging/me";

#[derive(clap::Subcommand)]
pub(super) enum Verb {
    /// Take the handle that an invite is for, and let the node sign your mail
    #[command(alias = "enroll")]
    Enrol {
        invite: String,
        /// Shown beside your handle to those you write to
        #[arg(long)]
        name: Option<String>,
        #[command(flatten)]
        term: Term,
    },
    /// Show your handles, and what the node signs as
    Whoami,
    /// Give the node a new delegation and a new nym; your contacts need not approve again
    Rotate(Term),
    /// Revoke the node's delegation, so that it sends nothing as you until you rotate
    Undelegate,
}

#[derive(clap::Args)]
pub(super) struct Term {
    /// How long the node may sign for you
    #[arg(long = "for", value_name = "TIME", default_value = "365d")]
    time: Period,
}

async fn delegation(home: &mut Home, Term { time }: Term) -> Result<Delegation> {
    let (id, until) = (DelegationId::random(), expiry(time)?);
    let offer: NymOffer = home.post("/v1/messaging/nyms", &NymRequest { delegation_id: id.clone() }).await?.parse()?;
    Ok(Delegation::to_home(&home.keys.participant, id, offer.proxy_key, home.node.clone(), Timestamp::now(), until))
}

pub(super) fn describe(HandleStatus { handle, is_attested, attested_until, .. }: &HandleStatus) -> String {
    if *is_attested { format!("{handle} until {}", time(*attested_until)) } else { format!("{handle} (not attested)") }
}

fn show(home: &Home, answer: &Answer) -> Result<()> {
    home.format.show(answer, |me: ParticipantStatus| {
        let mut table = Table::headless();
        table.row([&"id", &me.id]).row([&"name", &optional(me.display_name)]);
        for handle in &me.handles {
            table.row([&"handle", &describe(handle)]);
        }
        let nym = me.nym.map(|nym| format!("{nym} until {}", time(me.delegation_expires_at)));
        table.row([&"signs as", &nym.unwrap_or_else(|| "nobody; run `switchyardctl mail rotate`".to_owned())]);
        table.row([&"mailbox bytes", &me.mailbox_bytes]).row([&"vault bytes", &me.vault_bytes]).to_string()
    })
}

pub(super) async fn run(mut home: Home, verb: Verb) -> Result<()> {
    let answer = match verb {
        Verb::Enrol { invite, name, term } => {
            let (delegation, vault_key) = (delegation(&mut home, term).await?, VaultKey::of(&home.keys.vault));
            let enrolment = Enrolment { invite, display_name: name, vault_key, delegation };
            home.post("/v1/messaging/enrolments", &enrolment).await?
        }
        Verb::Whoami => home.persist(&Request::get(ME)).await?,
        Verb::Rotate(term) => {
            let delegation = delegation(&mut home, term).await?;
            home.post("/v1/messaging/delegation", &NewDelegation { delegation }).await?
        }
        Verb::Undelegate => {
            let id = home.read::<ParticipantStatus>(ME).await?.delegation_id;
            let revocation =
                Revocation::of_delegation(id.clone(), home.node.clone(), &home.keys.participant, Timestamp::now());
            home.post("/v1/messaging/delegation/end", &DelegationEnd { revocation }).await?;
            return done(home.format, "revoked", &id);
        }
    };
    show(&home, &answer)
}
