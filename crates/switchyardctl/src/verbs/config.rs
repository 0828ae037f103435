//! The node's own file, and the history of what was applied.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hyper::Method;
use switchyard_api::{ConfigApplied, ConfigValid, History, HistoryQuery, RevisionQuery};
use switchyard_client::{Client, Request};

use super::manifests;
use crate::{
    output::{self, Format},
    table::{Table, time, word},
};

const LISTED_CHANGES: usize = 5;

#[derive(clap::Subcommand)]
pub(crate) enum Verb {
    /// Print the node's file, with a stand-in for each secret in it
    Show {
        /// An earlier revision instead: 1 is the latest
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=5))]
        revision: Option<u8>,
    },
    /// Have the node check a replacement for its file; - is standard input
    Validate { file: PathBuf },
    /// Replace the node's file, and put it in force; - is standard input
    Apply { file: PathBuf },
    /// Replace the node's file with an earlier revision
    Rollback {
        #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=5))]
        revision: u8,
    },
}

fn with_file(method: Method, path: &str, file: &Path) -> Result<Request> {
    Ok(Request::yaml(
        method,
        path,
        manifests::contents(file).with_context(|| format!("cannot read {}", file.display()))?,
    ))
}

pub(super) async fn run(mut client: Client, format: Format, verb: Verb) -> Result<()> {
    let request = match verb {
        Verb::Show { revision } => {
            let path = if revision.is_some() { "/v1/config/prev" } else { "/v1/config" };
            let answer = client.call(&Request::get(path).query(&RevisionQuery { n: revision })?).await?;
            return match format {
                Format::Json => {
                    output::print(&format.document(&String::from_utf8_lossy(&answer.0), |_| String::new())?)
                }
                _ => output::offer_bytes(&answer.0).map(drop),
            };
        }
        Verb::Validate { file } => {
            let answer = client.call(&with_file(Method::POST, "/v1/config/validate", &file)?).await?;
            return format.show(&answer, |ConfigValid { warnings, .. }| {
                warnings.iter().for_each(output::warn);
                "valid\n".to_owned()
            });
        }
        Verb::Apply { file } => with_file(Method::PUT, "/v1/config", &file)?,
        Verb::Rollback { revision } => {
            Request::new(Method::POST, "/v1/config/rollback").query(&RevisionQuery { n: Some(revision) })?
        }
    };
    format.show(&client.call(&request).await?, |ConfigApplied { warnings, .. }| {
        warnings.iter().for_each(output::warn);
        "applied\n".to_owned()
    })
}

pub(super) async fn history(mut client: Client, format: Format, query: HistoryQuery) -> Result<()> {
    let mut more = None;
    format.show(
        &client.call(&Request::get("/v1/history").query(&query)?).await?,
        |History { generations, next }| {
            more = next;
            let mut table = Table::new(["GENERATION", "AT", "ACTOR", "CHANGES"]);
            for made in generations {
                let listed = made
                    .changes
                    .iter()
                    .take(LISTED_CHANGES)
                    .map(|it| format!("{}/{} {}", it.kind, it.name, word(it.change)));
                let rest =
                    made.changes.len().checked_sub(LISTED_CHANGES + 1).map(|rest| format!("and {} more", rest + 1));
                table.row([
                    &made.generation,
                    &time(made.at),
                    &made.actor,
                    &listed.chain(rest).collect::<Vec<_>>().join(", "),
                ]);
            }
            table.to_string()
        },
    )?;
    output::note_older("generations", more);
    Ok(())
}
