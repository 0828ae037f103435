//! The verbs that act on ids, and say what became of each.

use anyhow::{Result, ensure};
use serde_json::json;
use switchyard_client::{Client, Request, dead_drop::meaning};
use switchyard_drop_protocol::{IdOutcome, IdResult, MAX_IDS, Negative, Outcomes, Rule, Takedown};

use super::{Negatives, code_of, keys::KeyArgs, store::StoreArgs};
use crate::{
    args::one_of,
    output::{self, Format},
    table::Table,
    target::TargetArgs,
};

#[derive(clap::Args)]
pub(crate) struct HolderArgs {
    /// The deposits, from any namespaces
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
    #[command(flatten)]
    key: KeyArgs,
    #[command(flatten)]
    store: StoreArgs,
}

#[derive(clap::Args)]
pub(crate) struct TakedownArgs {
    /// The deposits, under any claim keys
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
    /// The rule that they break
    #[arg(long, ignore_case = true, value_parser = one_of(&Rule::OF_CONTENT, Rule::as_str))]
    rule: Rule,
}

pub(super) async fn mark_read(target: TargetArgs, format: Format, args: HolderArgs) -> Result<()> {
    let (mut client, key) = (args.store.client(target)?, args.key.load()?);
    report(format, &args.ids, async |ids| Ok(client.mark_read(&key, ids).await?)).await
}

pub(super) async fn delete(target: TargetArgs, format: Format, args: HolderArgs) -> Result<()> {
    let (mut client, key) = (args.store.client(target)?, args.key.load()?);
    report(format, &args.ids, async |ids| Ok(client.delete(&key, ids).await?)).await
}

pub(super) async fn take_down(mut client: Client, format: Format, args: TakedownArgs) -> Result<()> {
    report(format, &args.ids, async |ids| {
        let takedown = Takedown { ids: ids.to_vec(), rule: args.rule };
        client.call(&Request::post("/v1/dead-drop/takedowns", &takedown)?).await?.parse()
    })
    .await
}

/// Prints what was done even if a later batch fails.
async fn report(format: Format, ids: &[String], mut act: impl AsyncFnMut(&[String]) -> Result<Outcomes>) -> Result<()> {
    let ids: Vec<_> = ids.iter().map(|id| id.trim().to_owned()).collect();
    let (mut outcomes, mut as_of) = (Vec::new(), None);
    let acted = async {
        for batch in ids.chunks(MAX_IDS) {
            let answer = act(batch).await?;
            ensure!(answer.outcomes.len() == batch.len(), "the answer does not have an outcome for each id");
            outcomes.extend(answer.outcomes);
            as_of = Some(answer.as_of);
        }
        Ok(())
    }
    .await;
    if !outcomes.is_empty() {
        output::print(&format.document(&json!({"outcomes": outcomes, "as_of": as_of}), |_| {
            let mut table = Table::headless();
            for IdOutcome { id, result } in &outcomes {
                table.row([result, id]);
            }
            table.to_string()
        })?)?;
    }
    acted.and_then(|()| require_done(&outcomes))
}

pub(super) fn require_done(outcomes: &[IdOutcome]) -> Result<()> {
    let count =
        |negative: Negative| outcomes.iter().filter(|outcome| outcome.result == IdResult::from(negative)).count();
    let met = || Negative::ALL.iter().copied().filter(|negative| count(*negative) > 0);
    let Some(worst) = met().max_by_key(|negative| code_of(*negative)) else { return Ok(()) };
    let words = met().map(|negative| format!("{negative} for {} id(s): {}", count(negative), meaning(negative)));
    Err(Negatives { worst, summary: words.collect::<Vec<_>>().join("; ") }.into())
}
