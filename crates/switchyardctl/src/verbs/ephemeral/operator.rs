//! What an operator does, through the admin API.

use anyhow::Result;
use hyper::Method;
use switchyard_client::{Client, Request, segment};
use switchyard_ephemeral_protocol::{
    Amendment, CoreId, DeviceId, DeviceSummary, Devices, NewDevice, RelayStatus, Scopes,
};
use switchyard_model::Period;

use super::{
    card_text, principal,
    scopes::{self, Edit},
};
use crate::{
    output::{Format, done},
    prompt::confirm,
    table::{Table, optional, time},
};

#[derive(clap::Subcommand)]
pub(super) enum Verb {
    /// Show whether the relay is ready, what peers must pin, and whose word is fresh (admin API)
    Status,
    /// Authorise, list or revoke this station's devices (admin API)
    #[command(subcommand)]
    Device(DeviceVerb),
    /// Reset or erase an account of this station (admin API)
    #[command(subcommand)]
    Account(AccountVerb),
    /// List the scopes that this station holds, or change its own (admin API)
    #[command(subcommand)]
    Scope(ScopeVerb),
}

#[derive(clap::Subcommand)]
pub(super) enum DeviceVerb {
    /// Authorise a device, or renew it
    Add {
        /// A card, a file with one, or - for standard input
        card: String,
        /// The account that it joins; needed for all but an account's first device
        #[arg(long, value_parser = principal)]
        account: Option<CoreId>,
        /// Whose it is, for operators alone
        #[arg(long)]
        label: Option<String>,
        /// From now on [default: 365d]
        #[arg(long = "for", value_name = "TIME")]
        valid_for: Option<Period>,
    },
    /// List them
    List,
    /// Revoke one for good
    Revoke { id: DeviceId },
}

#[derive(clap::Args)]
pub(super) struct Account {
    #[arg(value_parser = principal)]
    account: CoreId,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

#[derive(clap::Subcommand)]
pub(super) enum AccountVerb {
    /// Fence off all its devices for good
    Reset(Account),
    /// The same, and forget their labels; forget the account too if it is in no scope
    Erase(Account),
}

#[derive(clap::Subcommand)]
pub(super) enum ScopeVerb {
    /// List them
    List,
    #[command(flatten)]
    Edit(Edit),
}

fn status(RelayStatus { obstacles, station, peers, subscribers }: RelayStatus) -> String {
    let state = if obstacles.is_empty() { "ready".to_owned() } else { format!("not ready: {}", obstacles.join("; ")) };
    let mut table = Table::new(["PEER", "WORD", "UNTIL", "SERVICE"]);
    for peer in &peers {
        let word = if peer.is_fresh { "fresh" } else { peer.fresh_until.map_or("never given", |_| "lapsed") };
        table.row([&peer.name, &word, &optional(peer.fresh_until.map(|until| time(until.get()))), &peer.service_id]);
    }
    let (id, key, url, domain) = (station.service_id, station.public_key, station.url, optional(station.trust_domain));
    format!(
        "{state}, with {subscribers} subscriber(s) at this router\n\nA peer's FederationPeer for this backbone has:\n  signals:\n    \
         serviceId: {id}\n    publicKey: \"{key}\"\n    url: {url}\n    trustDomain: {domain}\n\n{table}"
    )
}

fn devices(devices: &[DeviceSummary]) -> String {
    let mut table = Table::new(["DEVICE", "STATE", "UNTIL", "LABEL", "IN THE AUDIT LOG", "ACCOUNT"]);
    for it in devices {
        let (until, label) = (time(it.valid_until.get()), optional(it.label.as_ref()));
        table.row([&it.device_id, &it.state, &until, &label, &it.reference, &it.account_id.principal_id]);
    }
    table.to_string()
}

fn path(collection: &str, id: &impl ToString) -> String {
    format!("/v1/signals/{collection}/{}", segment(&id.to_string()))
}

pub(super) async fn run(mut client: Client, format: Format, verb: Verb) -> Result<()> {
    let (request, what, subject) = match verb {
        Verb::Status => return format.show(&client.call(&Request::get("/v1/signals")).await?, status),
        Verb::Device(DeviceVerb::Add { card, account, label, valid_for }) => {
            let new = NewDevice { card: card_text(&card)?, principal_id: account, label, valid_for };
            return format.show(&client.call(&Request::post("/v1/signals/devices", &new)?).await?, |it| devices(&[it]));
        }
        Verb::Device(DeviceVerb::List) => {
            return format
                .show(&client.call(&Request::get("/v1/signals/devices")).await?, |it: Devices| devices(&it.devices));
        }
        Verb::Device(DeviceVerb::Revoke { id }) => {
            (Request::new(Method::DELETE, path("devices", &id)), "revoked", id.to_string())
        }
        Verb::Account(AccountVerb::Reset(Account { account, yes })) => {
            confirm(yes, "Fence off all its devices for good?")?;
            (Request::new(Method::POST, path("accounts", &account) + "/reset"), "reset", account.to_string())
        }
        Verb::Account(AccountVerb::Erase(Account { account, yes })) => {
            confirm(yes, "Fence off all its devices for good, and forget them?")?;
            (Request::new(Method::DELETE, path("accounts", &account)), "erased", account.to_string())
        }
        Verb::Scope(verb) => {
            let listed = client.call(&Request::get("/v1/signals/scopes")).await?;
            let ScopeVerb::Edit(edit) = verb else {
                return format.show(&listed, |it: Scopes| scopes::table(&it.scopes));
            };
            match edit.resolve(&listed.parse::<Scopes>()?.scopes)? {
                (it, None) => {
                    (Request::new(Method::DELETE, path("scopes", &it.scope)), "deleted", it.scope.to_string())
                }
                (it, Some(change)) => {
                    let request = Request::post(path("scopes", &it.scope), &Amendment { after: None, change })?;
                    return scopes::report(format, &client.call(&request).await?.parse()?);
                }
            }
        }
    };
    client.call(&request).await?;
    done(format, what, &subject)
}
