//! Reading and verifying the audit log.

use anyhow::{Result, ensure};
use switchyard_api::{Action, AuditList, AuditQuery, AuditVerdict, VerifyQuery};
use switchyard_client::{Client, Request};

use crate::{
    args::one_of,
    exit::Found,
    output::{self, Format, escape},
    table::{Table, time},
};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Option<Verb>,
    #[command(flatten)]
    filter: Filter,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the latest entries; the default
    List(Filter),
    /// Check that no entry was altered or removed
    Verify {
        /// What an earlier check printed; the log must still hold that entry
        #[arg(long, value_name = "SEQ:HASH")]
        head: Option<String>,
    },
}

#[derive(clap::Args)]
struct Filter {
    #[arg(long, value_parser = one_of(Action::ALL, Action::as_str))]
    action: Option<Action>,
    /// Such as token:ci
    #[arg(long)]
    actor: Option<String>,
    /// Such as Route/pasadena
    #[arg(long)]
    subject: Option<String>,
    /// Only those before this entry
    #[arg(long, value_name = "SEQ")]
    before: Option<u64>,
    /// At most this many
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=1000))]
    limit: u32,
}

pub(super) async fn run(client: Client, format: Format, args: Args) -> Result<()> {
    match args.verb.unwrap_or(Verb::List(args.filter)) {
        Verb::List(filter) => list(client, format, filter).await,
        Verb::Verify { head } => verify(client, format, VerifyQuery { head }).await,
    }
}

async fn list(
    mut client: Client,
    format: Format,
    Filter { action, actor, subject, before, limit }: Filter,
) -> Result<()> {
    if let Some(name) =
        actor.as_ref().filter(|name| !name.contains(':') && !["node", "admin-token"].contains(&name.as_str()))
    {
        output::note(format_args!("an actor has its kind in front, as in token:{0} or user:{0}", escape(name)));
    }
    let request =
        Request::get("/v1/audit").query(&AuditQuery { action, actor, subject, before, limit: Some(limit) })?;
    let mut more = None;
    format.show(&client.call(&request).await?, |AuditList { entries, next }| {
        more = next;
        let mut table = Table::new(["SEQ", "AT", "ACTOR", "ACTION", "SUBJECT", "COUNT", "DETAIL"]);
        for entry in entries {
            table.row([
                &entry.seq,
                &time(entry.at),
                &entry.actor,
                &entry.action,
                &entry.subject,
                &entry.count,
                &entry.detail,
            ]);
        }
        table.to_string()
    })?;
    output::note_older("entries", more);
    Ok(())
}

async fn verify(mut client: Client, format: Format, query: VerifyQuery) -> Result<()> {
    let answer = client.call(&Request::get("/v1/audit/verify").query(&query)?).await?;
    format.show(&answer, |verdict: AuditVerdict| match verdict.intact {
        true => format!("intact: {} entries\nhead {}\n", verdict.entries, escape(&verdict.head)),
        false => verdict.faults.iter().map(|fault| escape(fault) + "\n").collect(),
    })?;
    ensure!(answer.parse::<AuditVerdict>()?.intact, Found("the audit log has been tampered with".to_owned()));
    Ok(())
}
