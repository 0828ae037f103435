//! Reading an `api:` endpoint step by step, for a script that settles each delivery itself.

use anyhow::{Result, ensure};
use serde::Serialize;
use switchyard_api::{AttachmentForm, LeasedDelivery, Leases, Pull, Pulled, Settled};
use switchyard_client::{Client, Request, segment};
use switchyard_model::Endpoint;

use super::policy::report::position;
use crate::{
    args::{api_endpoint, seconds},
    output::{self, Format},
    table::Table,
};

#[derive(clap::Args)]
pub(crate) struct PullArgs {
    /// The api: endpoint to read
    #[arg(value_parser = api_endpoint)]
    endpoint: Endpoint,
    /// At most this many deliveries
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1000))]
    max: u32,
    /// Wait this long for the first, up to 60s
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = seconds)]
    wait: u32,
    /// Hand them out again unless they are settled within this time, up to 10m
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = seconds)]
    lease: u32,
}

#[derive(clap::Args)]
pub(crate) struct SettleArgs {
    /// The api: endpoint that they were pulled from
    #[arg(value_parser = api_endpoint)]
    endpoint: Endpoint,
    /// Leases, as pull printed them
    #[arg(required = true, value_name = "LEASE")]
    leases: Vec<String>,
}

pub(super) fn request(endpoint: &Endpoint, operation: &str, body: &impl Serialize) -> Result<Request> {
    Request::post(format!("/v1/endpoints/{}/{operation}", segment(endpoint.name())), body)
}

/// A line for each part of a delivery, with the sender's tag beside the text rather than above it.
pub(super) fn summary(delivery: &LeasedDelivery) -> Vec<String> {
    let tag = delivery.sender.as_ref().map(|sender| format!("[{sender}]\n"));
    let parts = if delivery.parts.is_empty() { std::slice::from_ref(&delivery.body) } else { &delivery.parts };
    let line = |part: &String| match &tag {
        Some(tag) if part.starts_with(tag) => part.replacen('\n', " ", 1),
        _ => part.clone(),
    };
    let mut lines: Vec<_> = parts.iter().map(line).collect();
    if let Some(last) = lines.last_mut() {
        last.extend(delivery.location.map(|location| format!(" [location {}]", position(location))));
        last.extend(delivery.attachments.iter().map(|attachment| format!(" [attachment {}]", attachment.filename)));
    }
    lines.iter().map(|line| output::escape(line)).collect()
}

/// A table shows only the names of attachments, so their content need not be fetched.
pub(super) fn attachment_form(format: Format) -> AttachmentForm {
    if format == Format::Table { AttachmentForm::Reference } else { AttachmentForm::Inline }
}

pub(super) async fn pull(mut client: Client, format: Format, args: PullArgs) -> Result<()> {
    let pull =
        Pull { max: args.max, wait_secs: args.wait, lease_secs: args.lease, attachments: attachment_form(format) };
    format.show(&client.call(&request(&args.endpoint, "pull", &pull)?).await?, |Pulled { deliveries }| {
        let mut table = Table::new(["LEASE", "PRIORITY", "ATTEMPT", "TEXT"]);
        for delivery in &deliveries {
            table.row([&delivery.lease, &delivery.priority, &delivery.attempt, &summary(delivery).join(" ")]);
        }
        table.to_string()
    })
}

pub(super) async fn settle(mut client: Client, format: Format, operation: &str, args: SettleArgs) -> Result<()> {
    let answer = client.call(&request(&args.endpoint, operation, &Leases { leases: args.leases })?).await?;
    format.show(&answer, |Settled { settled, .. }| format!("settled {}\n", output::deliveries(settled)))?;
    let Settled { stale, .. } = answer.parse()?;
    ensure!(stale.is_empty(), "these leases are stale, and settled nothing: {}", stale.join(" "));
    Ok(())
}
