//! What a store says about itself.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use switchyard_client::dead_drop::{CAPABILITIES_PATH, STATS_PATH};
use switchyard_drop_protocol::{Capabilities, DropStats, SourceRate};
use switchyard_model::Period;

use super::store::StoreArgs;
use crate::{
    output::{self, Format},
    table::{Table, time},
    target::TargetArgs,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    store: StoreArgs,
}

/// The terms need no storage, so they are shown even while the counts cannot be.
pub(super) async fn run(target: TargetArgs, format: Format, args: Args) -> Result<()> {
    let mut client = args.store.client(target)?;
    let capabilities: Value = client.fetch(CAPABILITIES_PATH).await?;
    let stats = client.fetch::<Value>(STATS_PATH).await;
    let garbled = "the answer is not what a dead drop gives";
    let mut text = terms(&Capabilities::deserialize(&capabilities).context(garbled)?);
    if let Ok(stats) = &stats {
        text += &counts(&DropStats::deserialize(stats).context(garbled)?);
    }
    output::print(&format.document(&json!({"capabilities": capabilities, "stats": stats.as_ref().ok()}), |_| text)?)?;
    stats.map(drop).context("the counts are missing")
}

fn terms(capabilities: &Capabilities) -> String {
    let Capabilities { store, limits, .. } = capabilities;
    let mut table = Table::headless();
    table.row([&"store", store]).row([&"accepting", &if capabilities.accepting_deposits { "yes" } else { "no" }]);
    for line in capabilities.closing_notice.iter().flat_map(|notice| notice.lines()) {
        table.row([&"notice", &line]);
    }
    table
        .row([&"retention", &period(capabilities.retention_secs)])
        .row([&"largest payload", &format!("{} bytes", limits.max_payload_bytes)])
        .row([&"per claim key", &format!("{} bytes", limits.max_bytes_per_claim_key)])
        .row([&"in all", &format!("{} bytes", limits.max_total_bytes)]);
    for SourceRate { deposits, bytes, period_secs } in &limits.per_source {
        let amounts = [deposits.map(|n| format!("{n} deposits")), bytes.map(|n| format!("{n} bytes"))];
        let amounts = amounts.into_iter().flatten().collect::<Vec<_>>().join(" and ");
        table.row([&"per source", &format!("{amounts} in {}", period(*period_secs))]);
    }
    table.row([&"review", &capabilities.review.summary]);

    let mut namespaces = Table::new(["NAMESPACE", "NEGATIVES"]);
    for namespace in &capabilities.namespaces {
        namespaces.row([&namespace.name, &namespace.negative_policy]);
    }
    let mut rules = Table::new(["RULE", "REFUSES"]);
    for rule in &capabilities.refusal_rules {
        rules.row([&rule.rule, &rule.refuses]);
    }
    format!("{table}\n{namespaces}\n{rules}")
}

fn period(secs: u64) -> Period {
    Period::from_secs(secs.try_into().unwrap_or(u32::MAX))
}

fn counts(stats: &DropStats) -> String {
    let by_reason = |counts: &BTreeMap<String, u64>| {
        let some = counts.iter().filter(|(_, count)| **count > 0);
        some.map(|(reason, count)| format!("{count} {reason}")).collect::<Vec<_>>().join(", ")
    };
    let mut table = Table::headless();
    table
        .row([&"deposits", &stats.deposits])
        .row([&"held", &format!("{} ({}% full)", stats.held, stats.percent_full)])
        .row([&"removed", &by_reason(&stats.removed)])
        .row([&"refused", &by_reason(&stats.refusals)])
        .row([&"taken down", &by_reason(&stats.takedowns)])
        .row([&"as of", &time(stats.as_of)]);
    format!("\n{table}")
}
