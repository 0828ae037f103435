//! Checks an adapter against the plugin protocol. `docs/plugin-test.md` is the manual.
//!
//! A `trial` is one run of the `program`, to which we play the node. Some checks are `scenarios`, which do something
//! and wait for the answer. The others are rules that the `conversation` applies to every frame of every trial.

mod conversation;
mod link;
mod observed;
mod program;
mod report;
mod scenarios;
mod topic;
mod trial;

use std::{collections::BTreeMap, io, time::Duration};

use switchyard_model::{Endpoint, EndpointError, check_name};
use switchyard_plugin_protocol::Hello;
use tokio::signal::unix::{SignalKind, signal};

pub use crate::report::{Check, Report, Verdict};
use crate::{
    observed::Observed,
    scenarios::Scenario,
    topic::{Finding, Stop, Topic},
    trial::Trial,
};

pub struct Options {
    /// The program and its arguments. No shell reads them.
    pub command: Vec<String>,
    /// The name that the adapter runs under.
    pub name: String,
    pub config: serde_json::Value,
    /// Where test messages go, without the adapter's name.
    pub endpoint: String,
    /// Who may be sent a direct message, as the adapter's network names them.
    pub person: Option<String>,
    /// How long to wait for each answer.
    pub timeout: Duration,
}

/// Why there is no report. What the adapter does wrong is never one of these.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no command to test")]
    NoCommand,
    #[error("this cannot name an adapter; {0}")]
    Name(String),
    #[error("bad endpoint: {0}")]
    Endpoint(EndpointError),
    #[error("cannot start {program:?}: {cause}; give the program and each argument as separate words")]
    Start { program: String, cause: io::Error },
    #[error("cannot make a socket for the adapter: {0}; set TMPDIR to a writable folder with a short path")]
    Socket(io::Error),
    #[error("cannot watch for signals: {0}")]
    Signals(io::Error),
    #[error("interrupted")]
    Interrupted,
}

/// Runs every check. The adapter's output goes to standard error.
///
/// The adapter has a process group of its own, which Ctrl-C does not reach. So this takes over SIGINT and SIGTERM, and
/// ends the adapter before it returns.
pub async fn run(options: Options) -> Result<Report, Error> {
    check_name(&options.name).map_err(Error::Name)?;
    Endpoint::new(&options.name, &options.endpoint).map_err(Error::Endpoint)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::Signals)?;
    let mut terminate = signal(SignalKind::terminate()).map_err(Error::Signals)?;
    tokio::select! {
        report = Examination::new(&options).run() => report,
        _ = interrupt.recv() => Err(Error::Interrupted),
        _ = terminate.recv() => Err(Error::Interrupted),
    }
}

struct Examination<'a> {
    options: &'a Options,
    hello: Option<Hello>,
    /// Kept for the next scenario, if the last one left the adapter as it found it.
    trial: Option<Trial<'a>>,
    findings: BTreeMap<Topic, Finding>,
    observed: Observed,
}

impl<'a> Examination<'a> {
    fn new(options: &'a Options) -> Self {
        Self { options, hello: None, trial: None, findings: BTreeMap::new(), observed: Observed::default() }
    }

    async fn run(mut self) -> Result<Report, Error> {
        for scenario in scenarios::ALL {
            if self.excuse(scenario.topic).is_some() {
                continue;
            }
            let finding = match self.play(scenario).await {
                Ok(detail) => Finding::pass(detail),
                Err(Stop::Skip(detail)) => Finding::skip(detail),
                Err(Stop::Fail(detail)) => Finding::fail(detail),
                Err(Stop::Blocked(topic, detail)) => {
                    self.observed.fault(topic, detail);
                    self.end_trial().await;
                    Finding::skip(format!("{topic} failed"))
                }
                Err(Stop::Error(error)) => return Err(error),
            };
            if finding.verdict == Verdict::Fail
                || !scenario.is_gentle()
                || self.trial.as_ref().is_some_and(|trial| trial.link.is_closed())
            {
                self.end_trial().await;
            }
            self.findings.insert(scenario.topic, finding);
        }
        self.end_trial().await;
        Ok(Report { checks: Topic::ALL.map(|topic| self.finding(topic).of(topic)).into() })
    }

    async fn play(&mut self, scenario: &Scenario) -> Result<String, Stop> {
        if !scenario.takes_working_adapter() {
            self.end_trial().await;
        }
        let trial = match &mut self.trial {
            Some(trial) => trial,
            None => {
                let trial = self.trial.insert(Trial::start(self.options).await?);
                self.hello = Some(trial.talk.hello.clone());
                trial
            }
        };
        scenario.play(trial).await
    }

    async fn end_trial(&mut self) {
        if let Some(trial) = self.trial.take() {
            self.observed.merge(trial.end().await);
        }
    }

    /// Why a check does not apply, or cannot be made.
    fn excuse(&self, topic: Topic) -> Option<String> {
        let has_failed = |topic: &Topic| {
            self.observed.faults.contains_key(topic)
                || self.findings.get(topic).is_some_and(|finding| finding.verdict == Verdict::Fail)
        };
        let not_offered = self.hello.as_ref().and_then(|hello| topic.not_offered_by(hello));
        not_offered.or_else(|| topic.prerequisites().find(has_failed).map(|topic| format!("{topic} failed")))
    }

    fn finding(&self, topic: Topic) -> Finding {
        let fault = self.observed.faults.get(&topic).map(Finding::fail);
        fault
            .or_else(|| self.findings.get(&topic).cloned())
            .or_else(|| self.excuse(topic).map(Finding::skip))
            .unwrap_or_else(|| self.observed.summary(topic))
    }
}
