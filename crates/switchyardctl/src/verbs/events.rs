//! Watching events.

use anyhow::{Result, bail};
use serde_json::Value;
use switchyard_api::ProblemDetails;
use switchyard_client::{Client, Failure, Request};

use crate::{
    interrupts::Interrupts,
    output::{self, Format},
};

pub(super) async fn run(client: Client, format: Format, count: Option<u64>) -> Result<()> {
    // Scripts written for RelayFabric's command expect a line of JSON.
    let format = if format == Format::Table { Format::Json } else { format };
    let (mut interrupts, mut events) = (Interrupts::new()?, client.listen(&Request::get("/v1/events")).await?);
    output::note("watching; Ctrl-C stops");
    for _ in 0..count.unwrap_or(u64::MAX) {
        let (name, data) = tokio::select! {
            event = events.next() => event?,
            () = interrupts.next() => break,
        };
        if name == "problem" {
            bail!(Failure::Refused(serde_json::from_str::<ProblemDetails>(&data)?));
        }
        if !output::offer(&format.record(&serde_json::from_str::<Value>(&data)?, |_| String::new())?)? {
            break;
        }
    }
    Ok(())
}
