//! Looking into the queue, and acting on it.

use std::io::{self, IsTerminal};

use anyhow::{Result, bail, ensure};
use switchyard_api::{
    Affected, DeliveryList, DeliveryStatus, QueueCounts, QueueQuery, RefusalList, RefusalQuery, Selector, Trace,
};
use switchyard_client::{Client, Request};
use switchyard_model::{DeliveryId, Endpoint, MessageId, Priority, QueueState, Reason};

use super::federation;
use crate::{
    args::one_of,
    output::{self, Format, deliveries},
    table::{self, Table, optional, time},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Without one, count the deliveries in each state
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List deliveries, newest first
    List {
        #[command(flatten)]
        filters: Filters,
        /// At most this many
        #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=1000))]
        limit: u32,
        /// Continue a list below this delivery
        #[arg(long, value_name = "DELIVERY_ID")]
        before: Option<i64>,
    },
    /// Queue dead-lettered, expired or failed deliveries afresh; by default, all dead letters
    Retry(Selection),
    /// Delete finished deliveries, or dead-letter waiting ones; by default, delete all dead letters
    Purge {
        #[command(flatten)]
        selection: Selection,
        /// Do not ask before a purge that has no filter
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(clap::Args, Default, PartialEq)]
struct Filters {
    /// Only in this state
    #[arg(long, ignore_case = true, value_parser = one_of(QueueState::ALL, QueueState::as_str))]
    state: Option<QueueState>,
    /// Only on this route
    #[arg(long, value_name = "NAME")]
    route: Option<String>,
    /// Only for this destination
    #[arg(long, value_name = "ENDPOINT")]
    destination: Option<Endpoint>,
    /// Only with this reason
    #[arg(long, ignore_case = true, value_parser = one_of(Reason::ALL, Reason::as_str))]
    reason: Option<Reason>,
}

#[derive(clap::Args, Default, PartialEq)]
struct Selection {
    /// A message's id, for all of its deliveries, or one delivery's number
    #[arg(value_parser = id)]
    id: Option<Id>,
    #[command(flatten)]
    filters: Filters,
}

#[derive(Clone, Copy, PartialEq)]
enum Id {
    Message(MessageId),
    Delivery(DeliveryId),
}

fn id(text: &str) -> Result<Id, &'static str> {
    let delivery = text.parse().map(|number| Id::Delivery(DeliveryId(number)));
    delivery.or_else(|_| text.parse().map(Id::Message)).map_err(|_| "this is neither a UUID nor a number")
}

impl From<Selection> for Selector {
    fn from(Selection { id, filters: Filters { state, route, destination, reason } }: Selection) -> Self {
        let (message_id, delivery_id) = match id {
            Some(Id::Message(id)) => (Some(id), None),
            Some(Id::Delivery(id)) => (None, Some(id)),
            None => (None, None),
        };
        Self { state, message_id, delivery_id, route, destination, reason }
    }
}

pub(super) async fn run(mut client: Client, format: Format, args: Args) -> Result<()> {
    match args.verb {
        None => format.show(&client.call(&Request::get("/v1/queue")).await?, |counts| counts_table(&counts)),
        Some(Verb::List { filters: Filters { state, route, destination, reason }, limit, before }) => {
            let before = before.map(DeliveryId);
            let query = QueueQuery { state, route, destination, reason, before, limit: Some(limit) };
            list(client, format, &query).await
        }
        Some(Verb::Retry(selection)) => {
            let hint = "only dead-lettered, expired and failed deliveries can be retried";
            act(client, format, ("/v1/queue/retry", "retried"), selection, hint).await
        }
        Some(Verb::Purge { selection, yes }) => {
            if selection == Selection::default() {
                announce_purge(&mut client, yes).await?;
            }
            let hint = "to purge a delivery that is not a dead letter, give its --state";
            act(client, format, ("/v1/queue/purge", "purged"), selection, hint).await
        }
    }
}

pub(super) fn counts_table(counts: &QueueCounts) -> String {
    let mut table = Table::new(["STATE", "DELIVERIES"]);
    for state in QueueState::ALL {
        table.row([state, counts.get(state).unwrap_or(&0)]);
    }
    table.to_string()
}

async fn list(mut client: Client, format: Format, query: &QueueQuery) -> Result<()> {
    let answer = client.call(&Request::get("/v1/queue").query(query)?).await?;
    let mut more = None;
    format.show(&answer, |DeliveryList { deliveries, next }| {
        more = next;
        let mut table = Table::new(["ID", "MESSAGE", "ROUTE", "DESTINATION", "STATE", "REASON", "ATTEMPTS", "UPDATED"]);
        for DeliveryStatus { id, message_id, route, destination, state, reason, attempts, updated_at, .. } in deliveries
        {
            table.row([
                &id,
                &message_id,
                &route,
                &destination,
                &state,
                &optional(reason),
                &attempts,
                &time(updated_at),
            ]);
        }
        table.to_string()
    })?;
    output::note_older("deliveries", more);
    Ok(())
}

async fn announce_purge(client: &mut Client, confirmed: bool) -> Result<()> {
    let counts: QueueCounts = client.call(&Request::get("/v1/queue")).await?.parse()?;
    let count = counts.get(&QueueState::DeadLetter).copied().unwrap_or(0);
    output::note(format_args!(
        "With no filter, this deletes every dead letter ({}) and nothing else.",
        deliveries(count)
    ));
    if confirmed || count == 0 || !io::stdin().is_terminal() {
        return Ok(());
    }
    ensure!(crate::prompt::confirms("They cannot be retried afterwards. Go on?")?, "nothing was purged");
    Ok(())
}

/// Filters may match nothing, but an id that does is a failure.
async fn act(
    mut client: Client,
    format: Format,
    (path, done): (&str, &str),
    selection: Selection,
    hint: &str,
) -> Result<()> {
    let has_id = selection.id.is_some();
    let answer = client.call(&Request::post(path, &Selector::from(selection))?).await?;
    let Affected { affected, skipped } = answer.parse()?;
    format.show(&answer, |_: Affected| format!("{done} {}\n", deliveries(affected)))?;
    if skipped > 0 {
        output::warn(format_args!("skipped {}, which no route leads to any more", deliveries(skipped)));
    }
    match (has_id, affected, skipped) {
        (true, 0, 0) => bail!("nothing with that id could be {done}; {hint}"),
        (true, 0, _) => bail!("nothing with that id could be {done}; apply its route again first"),
        _ => Ok(()),
    }
}

pub(super) async fn refusals(mut client: Client, format: Format, query: RefusalQuery) -> Result<()> {
    let request = Request::get("/v1/refusals").query(&query)?;
    format.show(&client.call(&request).await?, |RefusalList { refusals, next }| {
        output::note_older("refusals", next);
        let mut table = Table::new(["MESSAGE", "AT", "ADAPTER", "REASON", "DETAIL"]);
        for refusal in refusals {
            table.row([&refusal.id, &time(refusal.at), &refusal.adapter, &refusal.reason, &refusal.detail]);
        }
        table.to_string()
    })
}

pub(super) async fn trace(mut client: Client, format: Format, id: MessageId) -> Result<()> {
    format.show(&client.call(&Request::get(format!("/v1/messages/{id}"))).await?, |trace: Trace| {
        let mut message = Table::headless();
        if let Some(refusal) = trace.refusal {
            message
                .row([&"message", &trace.id])
                .row([&"adapter", &refusal.adapter])
                .row([&"received", &time(refusal.at)])
                .row([&"refused", &refusal.reason])
                .row([&"detail", &refusal.detail]);
            return message.to_string();
        }
        message
            .row([&"message", &trace.id])
            .row([&"ingress", &trace.source])
            .row([&"received", &time(trace.received_at)])
            .row([&"expires", &time(trace.expires_at)])
            .row([&"kind", &trace.kind])
            .row([&"size", &format_args!("{} bytes, {} attachment(s)", trace.body_bytes, trace.attachments)])
            .row([&"hops", &trace.hops])
            .row([&"security", &trace.security_mode]);
        if let Some(parent) = trace.reply_to {
            message.row([&"reply to", &parent]);
        }
        if let Some(provenance) = &trace.provenance {
            federation::add_provenance(&mut message, provenance, trace.id);
        }
        let mut table = Table::new([
            "ID",
            "ROUTE",
            "DESTINATION",
            "PRIORITY",
            "STATE",
            "PROGRESS",
            "REASON",
            "ATTEMPTS",
            "NEXT",
            "POLICIES",
        ]);
        let advised =
            trace.deliveries.iter().filter_map(|it| Some(format!("{}: {}", it.destination, it.advice.as_ref()?)));
        let advice: String = advised.map(|line| format!("\n{}\n", output::escape(&line))).collect();
        for delivery in trace.deliveries {
            table.row([
                &delivery.id,
                &delivery.route,
                &delivery.destination,
                &optional(Priority::from_rank(delivery.priority)),
                &delivery.state,
                &delivery.delivery_state,
                &optional(delivery.reason),
                &delivery.attempts,
                &optional(delivery.next_attempt.map(time)),
                &table::list(delivery.policies),
            ]);
        }
        format!("{message}\n{table}{advice}")
    })
}
