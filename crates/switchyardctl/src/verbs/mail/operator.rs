//! What an operator does, through the admin API.

use anyhow::Result;
use hyper::Method;
use switchyard_client::{Client, Request, segment};
use switchyard_mail_protocol::{
    Address, Attestation, MailInvite, MailStatus, NewMailInvite, OlderQuery, ParticipantId, Participants, Withdrawal,
};
use switchyard_model::Period;

use super::participant::describe;
use crate::{
    output::{Format, done, note_older},
    prompt,
    table::{Table, list},
};

#[derive(clap::Subcommand)]
pub(super) enum Verb {
    /// Print an invite for a handle; it cannot be shown again (admin API)
    Invite {
        handle: Address,
        /// How long the invite can be used [default: 7d]
        #[arg(long, value_name = "TIME")]
        ttl: Option<Period>,
        /// How long the handle is then attested [default: 365d]
        #[arg(long, value_name = "TIME")]
        attest_for: Option<Period>,
        /// Let them read the operator mailbox, and consent for the node
        #[arg(long)]
        operator: bool,
    },
    /// List the participants and their handles (admin API)
    Participants {
        /// Continue a list
        #[arg(long, value_name = "CURSOR")]
        before: Option<i64>,
        /// 1 to 1000 [default: 100]
        #[arg(long)]
        limit: Option<u32>,
    },
    /// Renew a handle (admin API)
    Attest {
        handle: Address,
        /// From now on [default: 365d]
        #[arg(long = "for", value_name = "TIME")]
        attest_for: Option<Period>,
    },
    /// Withdraw a handle or its invite; its holder keeps their mail and their contacts (admin API)
    Withdraw { handle: Address },
    /// Erase a participant, with their mail and their vault (admin API)
    Remove {
        id: ParticipantId,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
    /// Rebuild the index from the envelopes and the facts (admin API)
    Reindex,
}

pub(super) async fn status(mut client: Client, format: Format) -> Result<()> {
    format.show(&client.call(&Request::get("/v1/messaging/status")).await?, |status: MailStatus| {
        let vault = if status.vault_waiting { "cannot be written; trying again" } else { "up to date" };
        let mut table = Table::headless();
        table.row([&"state", &status.state]).row([&"vault", &vault]);
        table.row([&"domains", &list(&status.domains)]).row([&"node", &status.node]).to_string()
    })
}

fn participants(Participants { participants, next }: Participants) -> String {
    note_older("participants", next);
    let mut table = Table::new(["HANDLE", "IN THE AUDIT LOG", "OPERATOR", "BYTES", "PARTICIPANT"]);
    for it in &participants {
        let is_operator = if it.is_operator { "yes" } else { "no" };
        let mut handles: Vec<_> =
            it.handles.iter().map(|handle| (describe(handle), handle.reference.as_str())).collect();
        handles.extend(handles.is_empty().then(Default::default));
        for (handle, reference) in handles {
            table.row([&handle, &reference, &is_operator, &(it.mailbox_bytes + it.vault_bytes), &it.id]);
        }
    }
    table.to_string()
}

pub(super) async fn run(mut client: Client, format: Format, verb: Verb) -> Result<()> {
    let (request, what, subject) = match verb {
        Verb::Invite { handle, ttl, attest_for, operator } => {
            let request = Request::post("/v1/mail/invites", &NewMailInvite { handle, ttl, attest_for, operator })?;
            return format.show(&client.call(&request).await?, |made: MailInvite| made.invite + "\n");
        }
        Verb::Participants { before, limit } => {
            let request = Request::get("/v1/mail/participants").query(&OlderQuery { before, limit })?;
            return format.show(&client.call(&request).await?, participants);
        }
        Verb::Attest { handle, attest_for } => {
            let subject = handle.to_string();
            (Request::post("/v1/mail/attestations", &Attestation { handle, attest_for })?, "attested", subject)
        }
        Verb::Withdraw { handle } => {
            let subject = handle.to_string();
            (Request::post("/v1/mail/withdrawals", &Withdrawal { handle })?, "withdrew", subject)
        }
        Verb::Remove { id, yes } => {
            prompt::confirm(yes, "Erase all their mail and their vault, for good?")?;
            let path = format!("/v1/mail/participants/{}", segment(id.as_str()));
            (Request::new(Method::DELETE, path), "removed", id.to_string())
        }
        Verb::Reindex => (Request::new(Method::POST, "/v1/mail/reindex"), "rebuilding", "the index".to_owned()),
    };
    client.call(&request).await?;
    done(format, what, &subject)
}
