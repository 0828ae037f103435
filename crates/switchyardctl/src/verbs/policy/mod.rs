//! Trying a made-up message, or a file of them with what they must come to, on a node or on its files.

mod compare;
mod expectations;
mod message;
mod offline;
pub(super) mod report;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use switchyard_api::{PolicyTest, Rehearsal};
use switchyard_client::{Client, Request};

use self::{compare::Difference, message::MessageArgs, offline::Offline};
use crate::{
    output::{self, Format, escape},
    target::{TargetArgs, misuse},
};

#[derive(clap::Subcommand)]
pub(crate) enum Verb {
    /// Show what would become of a made-up message, or check a file of expectations; nothing is sent or stored
    ///
    /// Exits with 1 if an expectation is not met, and with 2 if the test could not be run.
    Test(Box<TestArgs>),
}

#[derive(clap::Args)]
pub(crate) struct TestArgs {
    /// Ask no node, and read these manifests or this relayfabric.yaml: a file or a folder; may be repeated
    #[arg(short, long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// With -f: a node's keys, for its real aliases; without them, an alias's digits are zeros
    #[arg(long, value_name = "FOLDER", requires = "files")]
    keys_dir: Option<PathBuf>,
    /// Run the cases in this file of expectations, or in a folder of them; may be repeated
    #[arg(short, long, value_name = "PATH", conflicts_with = "MessageArgs", required_unless_present = "source")]
    expect: Vec<PathBuf>,
    /// With --expect: show every case's whole outcome
    #[arg(short, long, conflicts_with = "MessageArgs")]
    verbose: bool,
    #[command(flatten)]
    message: MessageArgs,
}

enum Judge {
    Node(Box<Client>),
    Files(Box<Offline>),
}

impl Judge {
    fn new(target: &TargetArgs, args: &TestArgs) -> Result<Self> {
        if args.files.is_empty() {
            return Ok(Self::Node(Box::new(Client::new(target.resolve()?))));
        }
        ensure!(!target.names_a_node(), "-f tests files and asks no node; leave out either -f or the node's address");
        Ok(Self::Files(Box::new(Offline::load(&args.files, args.keys_dir.as_deref())?)))
    }

    async fn rehearse(&mut self, test: &PolicyTest) -> Result<Rehearsal> {
        match self {
            Self::Node(client) => client.call(&Request::post("/v1/policy/test", test)?).await?.parse(),
            Self::Files(offline) => offline.rehearse(test),
        }
    }
}

#[derive(Serialize)]
struct Results {
    passed: usize,
    failed: usize,
    cases: Vec<CaseResult>,
}

#[derive(Serialize)]
struct CaseResult {
    name: String,
    passed: bool,
    differences: Vec<Difference>,
    outcome: Rehearsal,
}

pub(super) async fn run(target: TargetArgs, format: Format, Verb::Test(args): Verb) -> Result<()> {
    // So that CI can tell a test that failed from one that never ran.
    let failed = test(&target, format, *args).await.map_err(|error| misuse(format_args!("{error:#}")))?;
    ensure!(failed == 0, "{failed} case(s) failed");
    Ok(())
}

/// Returns the number of cases that failed.
async fn test(target: &TargetArgs, format: Format, args: TestArgs) -> Result<usize> {
    let mut judge = Judge::new(target, &args)?;
    if args.expect.is_empty() {
        let outcome = judge.rehearse(&args.message.into_test()?).await?;
        output::print(&format.document(&outcome, report::describe)?)?;
        return Ok(0);
    }
    let mut cases = Vec::new();
    for case in expectations::read(&args.expect)? {
        let test = PolicyTest { message: case.message.clone(), adapters: case.adapters.clone(), drafts: Vec::new() };
        let outcome = judge.rehearse(&test).await.with_context(|| format!("case {:?}", case.name))?;
        let differences = compare::differences(&case, &outcome);
        cases.push(CaseResult { name: case.name, passed: differences.is_empty(), differences, outcome });
    }
    let passed = cases.iter().filter(|case| case.passed).count();
    let results = Results { passed, failed: cases.len() - passed, cases };
    output::print(&format.document(&results, |results| describe(results, args.verbose))?)?;
    Ok(results.failed)
}

fn describe(results: &Results, is_verbose: bool) -> String {
    let mut text = String::new();
    for case in &results.cases {
        text += &format!("{}  {}\n", if case.passed { "ok  " } else { "FAIL" }, escape(&case.name));
        let mut details: String = case.differences.iter().map(Difference::to_string).collect();
        if is_verbose {
            details += &report::describe(&case.outcome);
        } else if !case.passed {
            details += &report::assumptions(&case.outcome);
        }
        text += &report::indented(&details, "      ");
    }
    text + &format!("{} passed, {} failed\n", results.passed, results.failed)
}
