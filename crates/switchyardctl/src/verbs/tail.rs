//! Following an `api:` endpoint. A delivery is acknowledged only after it has been printed.

use std::{
    collections::VecDeque,
    io::{self, IsTerminal},
    time::Duration,
};

use anyhow::{Context, Result};
use switchyard_api::{LeasedDelivery, Leases, Pull, Pulled, Settled};
use switchyard_client::Client;
use switchyard_model::{DeliveryId, Endpoint};
use tokio::{
    io::{AsyncWriteExt, Stdout},
    time::timeout,
};

use super::leases::{attachment_form, request, summary};
use crate::{
    args::{api_endpoint, seconds},
    interrupts::Interrupts,
    output::{self, Format},
};

const BATCH: u32 = 250;
const WAIT_SECS: u32 = 30;
const FOREVER: Duration = Duration::MAX;
/// How long settling may hold up an exit that was asked for.
const PARTING_TIME: Duration = Duration::from_secs(5);
const MAX_REMEMBERED: usize = 4 * BATCH as usize;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The api: endpoint to read
    #[arg(value_parser = api_endpoint)]
    endpoint: Endpoint,
    /// Exit after this many messages, and take no more
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// If this program is killed, what it held is handed out again after this time, up to 10m
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = seconds)]
    lease: u32,
}

pub(super) async fn run(client: Client, format: Format, args: Args) -> Result<()> {
    let mut interrupts = Interrupts::new()?;
    if args.count.is_none() && io::stderr().is_terminal() {
        output::note(format_args!("Reading {}. Ctrl-C stops.", args.endpoint));
    }
    let mut tail = Tail {
        client,
        format,
        stdout: tokio::io::stdout(),
        remaining: args.count.unwrap_or(u64::MAX),
        args,
        unprinted: VecDeque::new(),
        unacknowledged: Vec::new(),
        may_return: VecDeque::new(),
    };
    let outcome = tokio::select! {
        outcome = tail.follow() => outcome,
        () = interrupts.next() => Ok(()),
    };
    let parted = timeout(PARTING_TIME, tail.part()).await.unwrap_or_else(|late| Err(late.into()));
    outcome.and(parted.context("what was printed last is not acknowledged, and will be delivered again"))
}

struct Tail {
    client: Client,
    format: Format,
    args: Args,
    stdout: Stdout,
    remaining: u64,
    unprinted: VecDeque<LeasedDelivery>,
    unacknowledged: Vec<(DeliveryId, String)>,
    /// Printed, but acknowledged too late. If one of these comes again, it is not printed again.
    may_return: VecDeque<DeliveryId>,
}

impl Tail {
    /// Safe to drop at any point: the fields say what is still to settle.
    async fn follow(&mut self) -> Result<()> {
        while self.remaining > 0 {
            let max = u32::try_from(self.remaining).map_or(BATCH, |remaining| remaining.min(BATCH));
            let pull = Pull {
                max,
                wait_secs: WAIT_SECS,
                lease_secs: self.args.lease,
                attachments: attachment_form(self.format),
            };
            let answer = self
                .client
                .persist(&request(&self.args.endpoint, "pull", &pull)?, FOREVER, output::trying_again)
                .await?;
            self.unprinted = answer.parse::<Pulled>()?.deliveries.into();
            if !self.print().await? {
                break;
            }
            self.acknowledge().await?;
        }
        Ok(())
    }

    /// Whether anybody still reads the output.
    async fn print(&mut self) -> Result<bool> {
        while let Some(delivery) = self.unprinted.front() {
            if !self.may_return.contains(&delivery.delivery_id) {
                let record = self.format.record(delivery, |delivery| summary(delivery).join("\n") + "\n")?;
                let written = async {
                    self.stdout.write_all(record.as_bytes()).await?;
                    self.stdout.flush().await
                };
                match written.await {
                    Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(false),
                    written => written.context("cannot write to standard output")?,
                }
                self.remaining = self.remaining.saturating_sub(1);
            }
            self.unacknowledged.extend(self.unprinted.pop_front().map(|printed| (printed.delivery_id, printed.lease)));
        }
        Ok(true)
    }

    async fn acknowledge(&mut self) -> Result<()> {
        if self.unacknowledged.is_empty() {
            return Ok(());
        }
        let leases = Leases { leases: self.unacknowledged.iter().map(|(_, lease)| lease.clone()).collect() };
        let answer =
            self.client.persist(&request(&self.args.endpoint, "ack", &leases)?, FOREVER, output::trying_again).await?;
        let Settled { stale, .. } = answer.parse()?;
        self.may_return
            .extend(self.unacknowledged.drain(..).filter(|(_, lease)| stale.contains(lease)).map(|(id, _)| id));
        self.may_return.drain(..self.may_return.len().saturating_sub(MAX_REMEMBERED));
        Ok(())
    }

    async fn part(&mut self) -> Result<()> {
        self.acknowledge().await?;
        if !self.unprinted.is_empty() {
            let leases = Leases { leases: self.unprinted.drain(..).map(|delivery| delivery.lease).collect() };
            // Only a courtesy to the next reader: the leases run out in any case.
            let _ = self.client.call(&request(&self.args.endpoint, "nack", &leases)?).await;
        }
        Ok(())
    }
}
