//! The node's own diagnosis, and what only a client can see.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use switchyard_api::{
    Diagnosis, Finding,
    Gravity::{Error, Warning},
    Status,
};
use switchyard_client::{Client, Failure, Request};

use crate::{
    exit::Found,
    output::{self, Format, escape},
};

/// Peers and webhooks refuse what is five minutes off.
const MAX_SKEW: SignedDuration = SignedDuration::from_secs(60);
const USUAL_CONFIGS: [&str; 2] = ["/etc/relayfabric/relayfabric.yaml", "/etc/switchyard-edge"];

fn of_failure(failure: &Failure) -> Finding {
    let remedy = match failure {
        Failure::Unreachable { .. } => "start the node and read its log, or name it with --socket, --url or --context",
        Failure::Refused(problem) if matches!(problem.status, 401 | 403) => "use a token that has a role",
        Failure::Refused(problem) if problem.status == 503 => "check Postgres, or a lone node's disk",
        _ => "read the node's log",
    };
    Finding::new(Error, "node", failure, remedy)
}

/// A node that is not running may have refused its file, and one that runs may refuse it at its next start.
fn of_files(paths: &[PathBuf]) -> Vec<Finding> {
    let faults = switchyard_config::load_for_testing(paths).err().into_iter().flat_map(|faults| faults.0);
    faults
        .map(|fault| Finding::new(Error, "configuration", fault, "correct it, and run `switchyardctl reload`"))
        .collect()
}

async fn of_node(client: &mut Client) -> Result<Vec<Finding>> {
    let Diagnosis { mut findings, checked_at } = client.call(&Request::get("/v1/diagnosis")).await?.parse()?;
    let skew = Timestamp::now().duration_since(checked_at).abs();
    if skew > MAX_SKEW {
        findings.push(Finding::new(
            Warning,
            "node",
            format!("its clock and this machine's differ by {} s", skew.as_secs()),
            "give both NTP",
        ));
    }
    let (Status { version, .. }, own) =
        (client.call(&Request::get("/v1/status")).await?.parse()?, env!("CARGO_PKG_VERSION"));
    if version != own {
        findings.push(Finding::new(
            Warning,
            "switchyardctl",
            format!("it is {own}, and the node {version}"),
            "install the same version",
        ));
    }
    Ok(findings)
}

pub(super) async fn run(mut client: Client, format: Format, mut config: Vec<PathBuf>) -> Result<()> {
    let mut findings = match of_node(&mut client).await.map_err(anyhow::Error::downcast::<Failure>) {
        Ok(findings) => findings,
        Err(Ok(failure)) => {
            if config.is_empty() && matches!(failure, Failure::Unreachable { .. }) && client.is_local() {
                config.extend(USUAL_CONFIGS.map(PathBuf::from).into_iter().find(|path| path.exists()));
            }
            vec![of_failure(&failure)]
        }
        Err(Err(other)) => return Err(other),
    };
    findings.extend(of_files(&config));
    findings.sort_by_key(|finding| finding.severity);

    let diagnosis = Diagnosis { findings, checked_at: Timestamp::now() };
    output::print(&format.document(&diagnosis, |Diagnosis { findings, .. }| {
        let describe = |it: &Finding| {
            format!(
                "{}: {}: {}\n  remedy: {}\n",
                it.severity,
                escape(&it.subject),
                escape(&it.problem),
                escape(&it.remedy)
            )
        };
        if findings.is_empty() { "nothing is wrong\n".to_owned() } else { findings.iter().map(describe).collect() }
    })?)?;
    let errors = diagnosis.findings.iter().filter(|finding| finding.severity == Error).count();
    ensure!(errors == 0, Found(format!("{errors} fault(s) keep messages from getting through")));
    Ok(())
}
