//! What policies and many routes cost: one deployment under one load, with its configuration changed between bursts.

mod resources;

use std::{fmt, path::Path};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use switchyard_api::{Applied, DeliveryList, RouteList, Trace};
use switchyard_model::Refusal;

use self::resources::{FEW_ROUTES, MANY_ROUTES, MATCHING, SPAM};
use crate::{
    figures::{Figures, report},
    load::{Load, Pace},
    measure::{Measurement, median},
    node::{Backing, Deployment, one_route},
    options::Options,
    table::{Row, Target, write_cpu, write_line},
};

/// Of the plain throughput.
const MIN_POLICY_RATIO: f64 = 0.85;
/// The same, less what two measurements of one configuration may differ by.
const MIN_ROUTES_RATIO: f64 = 0.90;
const SENDERS: u64 = 100;
/// A burst is this fraction of `--messages`.
const BURSTS_IN_A_LOAD: u32 = 5;
const WARM_UP_MESSAGES: u64 = 10 * SENDERS;
/// Resources in one request.
const PAGE: usize = 5000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Setup {
    Plain,
    Policies,
    Routes,
}

/// It reads the same backwards, so a steady drift, such as the store's growth, meets each setup alike.
const ORDER: [Setup; 12] = {
    use Setup::*;
    [Plain, Policies, Routes, Routes, Policies, Plain, Plain, Policies, Routes, Routes, Policies, Plain]
};

/// The bursts of one run.
struct Run(Vec<(Setup, Measurement)>);

impl Run {
    fn bursts(&self, setup: Setup) -> impl Iterator<Item = &Measurement> {
        self.0.iter().filter(move |(of, _)| *of == setup).map(|(_, burst)| burst)
    }

    fn rate(&self, setup: Setup) -> f64 {
        let messages: u64 = self.bursts(setup).map(|burst| burst.messages).sum();
        messages as f64 / self.bursts(setup).map(|burst| burst.elapsed.as_secs_f64()).sum::<f64>()
    }

    fn ratio(&self, setup: Setup) -> f64 {
        self.rate(setup) / self.rate(Setup::Plain)
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (policies, routes) = (self.ratio(Setup::Policies), self.ratio(Setup::Routes));
        write!(
            f,
            "plain {:.0}/s, with policies {policies:.3} of that, with many routes {routes:.3}",
            self.rate(Setup::Plain)
        )
    }
}

impl Figures for Run {
    fn write_tables(runs: &[Self], f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |label, setup| Row { label, measurements: runs.iter().flat_map(|run| run.bursts(setup)).collect() };
        let rows = [
            row(format!("plain, {FEW_ROUTES} routes"), Setup::Plain),
            row("with policies and quotas".to_owned(), Setup::Policies),
            row(format!("with {MANY_ROUTES} routes"), Setup::Routes),
        ];
        write_line(f, "a burst", ["messages", "messages/s", "p50 ms", "p99 ms"])?;
        rows.iter().try_for_each(|row| write_line(f, &row.label, row.speed_cells()))?;
        writeln!(f)?;
        write_cpu(f, "CPU µs per message", &rows)
    }

    fn targets(runs: &[Self]) -> Vec<Target> {
        let target = |setup, with: &str, min: f64| {
            let ratio = median(runs.iter().map(|run| run.ratio(setup)));
            let finding = format!("throughput with {with} is {ratio:.3} of the plain one (target: at least {min:.2})");
            Target { met: ratio >= min, finding }
        };
        vec![
            target(Setup::Policies, "a typical policy set", MIN_POLICY_RATIO),
            target(Setup::Routes, &format!("{MANY_ROUTES} routes"), MIN_ROUTES_RATIO),
        ]
    }
}

/// Prints a report for each engine, and returns whether every target is met.
pub(crate) async fn measure(options: &Options) -> Result<bool> {
    let mut all_met = true;
    for backing in Backing::BOTH {
        let run =
            async |dir: &Path| backing.deploy(dir, one_route(), options, async |it| compare(it, options).await).await;
        all_met &= report(&format!("Policies on {backing}"), options, run).await?;
    }
    Ok(all_met)
}

async fn compare(deployment: Deployment, options: &Options) -> Result<Run> {
    let mut bench = Bench { load: deployment.attach(SENDERS).await?, deployment: &deployment };
    let groups = deployment.groups();
    let messages = options.messages.div_ceil(BURSTS_IN_A_LOAD.into());
    let pace = Pace::Saturating { in_flight: options.in_flight, time_limit: options.time_limit() / BURSTS_IN_A_LOAD };
    // The node's own file has the first.
    bench.apply(&resources::routes(1..FEW_ROUTES)).await?;
    // The first burst into an empty store is unlike any other.
    bench.load.run(messages, pace).await.context("warming up")?;

    let mut bursts = Vec::new();
    for stretch in ORDER.chunk_by(PartialEq::eq) {
        let Some(&setup) = stretch.first() else { continue };
        // Under a new name, it has counted nothing of an earlier stretch.
        let quota = format!("per-sender-{}", bursts.len());
        let added = match setup {
            Setup::Plain => Vec::new(),
            Setup::Routes => resources::routes(FEW_ROUTES..MANY_ROUTES),
            Setup::Policies => {
                let quotas = [
                    resources::sender_quota(&quota, (messages + WARM_UP_MESSAGES).min(u32::MAX.into())),
                    resources::queue_quota(options.in_flight.saturating_mul(4)),
                ];
                resources::typical_policies().into_iter().chain(quotas).collect()
            }
        };
        bench.apply(&added).await?;
        let sent_before = bench.load.sent_by_first_sender();
        bench.load.run(WARM_UP_MESSAGES, pace).await.context("warming up")?;
        for _ in stretch {
            let burst = Measurement::take(&groups, bench.load.run(messages, pace)).await;
            bursts.push((setup, burst.with_context(|| format!("a burst with the setup {setup:?}"))?));
        }
        bench.check(setup).await?;
        if setup == Setup::Policies {
            bench.check_refusals(&quota, bench.load.sent_by_first_sender() - sent_before).await?;
        }
        bench.delete(&added).await?;
    }
    let load = bench.load;
    deployment.finish(load).await?;
    Ok(Run(bursts))
}

struct Bench<'a> {
    deployment: &'a Deployment,
    load: Load,
}

impl Bench<'_> {
    async fn apply(&mut self, resources: &[Value]) -> Result<()> {
        for page in resources.chunks(PAGE) {
            self.change("/v1/resources", json!(page)).await?;
        }
        Ok(())
    }

    async fn delete(&mut self, resources: &[Value]) -> Result<()> {
        for page in resources.chunks(PAGE) {
            let keys: Vec<_> =
                page.iter().map(|one| json!({"kind": one["kind"], "name": one["metadata"]["name"]})).collect();
            self.change("/v1/resources/delete", json!({"resources": keys})).await?;
        }
        Ok(())
    }

    async fn change(&mut self, path: &str, body: Value) -> Result<()> {
        let change = async {
            let applied: Applied = self.deployment.admin().post(path, &body).await?;
            self.deployment.serves(applied.generation).await
        };
        self.load.idle_during(change).await.with_context(|| format!("changing the configuration with {path}"))
    }

    /// Checks that the last message went through the configuration that it is counted for.
    async fn check(&mut self, setup: Setup) -> Result<()> {
        let admin = self.deployment.admin();
        let check = async {
            let DeliveryList { deliveries, .. } = admin.json("/v1/queue?limit=1").await?;
            let id = deliveries.first().context("the node lists no delivery")?.message_id;
            let trace: Trace = admin.json(&format!("/v1/messages/{id}")).await?;
            let matched: Vec<_> = trace.deliveries.iter().flat_map(|delivery| &delivery.policies).collect();
            let expected: &[&str] = if setup == Setup::Policies { &MATCHING } else { &[] };
            ensure!(matched == expected, "the policies {matched:?} matched, where {expected:?} should");

            let RouteList { routes } = admin.json("/v1/routes").await?;
            let expected = if setup == Setup::Routes { MANY_ROUTES } else { FEW_ROUTES };
            ensure!(routes.len() == expected, "the node has {} routes, and not {expected}", routes.len());
            Ok(())
        };
        self.load.idle_during(check).await
    }

    /// Checks that the filter drops, and that the quota has counted all `sent` messages of the first sender.
    async fn check_refusals(&mut self, quota: &str, sent: u64) -> Result<()> {
        self.load.expect_refusal(SPAM, Refusal::PolicyDropped).await.context("the pattern filter did not act")?;
        self.apply(&[resources::sender_quota(quota, sent)]).await?;
        self.load.expect_refusal("one too many", Refusal::RateLimited).await.context("the quota did not count the load")
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// On a machine that slows steadily, with each setup taking so many times as long as the plain one.
    fn verdicts(policies: f64, routes: f64) -> Vec<bool> {
        let burst = |(turn, setup): (u32, Setup)| {
            let factor = [1.0, policies, routes][setup as usize];
            let elapsed = Duration::from_secs(10 + u64::from(turn)).mul_f64(factor);
            (setup, Measurement { messages: 1000, elapsed, p50: elapsed, p99: elapsed, cpu: Vec::new() })
        };
        crate::figures::verdicts(Run((0..).zip(ORDER).map(burst).collect()))
    }

    #[test]
    fn a_drift_in_speed_neither_meets_nor_misses_a_target() {
        assert_eq!(verdicts(1.0 / 0.851, 1.0 / 0.901), [true, true]);
        assert_eq!(verdicts(1.0 / 0.849, 1.0), [false, true]);
        assert_eq!(verdicts(1.0, 1.0 / 0.899), [true, false]);
    }
}
