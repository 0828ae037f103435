//! `switchyard-operator`: keeps one backbone in step with the custom resources of its namespace.
//!
//! ```text
//! API server ─▶ cache ─▶ judge ─▶ routers ───▶ conditions ─▶ status and Events
//!                          └────▶ workloads ──▶ ┘
//! ```
//!
//! Every replica creates missing Secrets and runs for the Lease. Only its holder watches and writes. Each pass looks
//! at the whole set, so the order in which resources arrive does not matter.

mod args;
mod bootstrap;
mod cache;
mod conditions;
mod controller;
mod events;
mod judge;
mod leader;
mod metrics;
mod peers;
mod routers;
mod secrets;
mod workload;
mod workloads;

use std::{process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Context as _, Result, anyhow};
use clap::Parser;
use kube::Client;
use tokio::signal::unix::{SignalKind, signal};

use crate::{args::Args, leader::Election, metrics::Metrics};

/// The field manager, the Lease, the reporter of Events and the `managed-by` label.
const OPERATOR: &str = "switchyard-operator";
const CALL_DEADLINE: Duration = Duration::from_secs(10);

/// What every part of the operator can reach.
struct Context {
    args: Args,
    client: Client,
    namespace: String,
    identity: String,
    metrics: Metrics,
}

#[tokio::main]
async fn main() -> ExitCode {
    let args = Args::parse();
    let program =
        async { switchyard_logs::start("info,kube=off").map_err(anyhow::Error::msg).map(|()| run(args))?.await };
    match program.await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            switchyard_logs::tell(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

async fn run(args: Args) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let client = Client::try_default().await.context("cannot find a Kubernetes cluster; set KUBECONFIG")?;
    let context = Arc::new(Context {
        namespace: args.namespace.clone().unwrap_or_else(|| client.default_namespace().to_owned()),
        identity: args.identity.clone().unwrap_or_else(|| format!("operator-{:08x}", rand::random::<u32>())),
        metrics: Metrics::new(),
        args,
        client,
    });
    metrics::serve(context.clone()).await?;

    let mut election = Election::new(context.clone());
    let operate = async {
        bootstrap::create_secrets(&context).await;
        context.metrics.ready.set(1);
        loop {
            let term = election.win().await;
            // Dropping the controller ends its watches, so the next term starts from fresh lists.
            tokio::select! {
                () = election.keep() => {}
                () = controller::run(context.clone(), term) => {}
            }
        }
    };
    tokio::select! {
        () = operate => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    election.resign().await;
    Ok(())
}

/// A call to the API server, with a deadline. A refusal stays a [`kube::core::Status`], for [`refusal`].
async fn in_time<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T> {
    match tokio::time::timeout(CALL_DEADLINE, call).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) => Err(anyhow::Error::new(*status)),
        Ok(Err(error)) => Err(anyhow!("the API server is out of reach: {error}")),
        Err(_) => Err(anyhow!("the API server did not answer in {} s", CALL_DEADLINE.as_secs())),
    }
}

fn refusal(error: &anyhow::Error) -> Option<&kube::core::Status> {
    error.downcast_ref()
}

/// The wait after this many failures in a row.
fn backoff(failures: u32) -> Duration {
    let wait = (Duration::from_millis(250) * (1 << failures.min(8))).min(Duration::from_secs(30));
    wait.mul_f64(0.75 + rand::random::<f64>() / 4.0)
}
