//! Identity links.

use anyhow::Result;
use hyper::Method;
use switchyard_api::{ChallengeList, LinkList, LinkRequest, LinkStarted};
use switchyard_client::{Client, Request};

use crate::{
    output::{self, Format},
    table::{Table, time},
};

#[derive(clap::Args)]
pub(crate) struct ListArgs {
    /// List the links that still wait for a code
    #[arg(long)]
    pending: bool,
}

#[derive(clap::Args)]
pub(crate) struct LinkArgs {
    /// One identity, as ADAPTER:NATIVE_ID
    requester: String,
    /// The other
    target: String,
    /// How both appear on linked routes
    #[arg(required = true)]
    name: Vec<String>,
}

pub(super) async fn list(mut client: Client, format: Format, args: ListArgs) -> Result<()> {
    if args.pending {
        return format.show(&client.call(&Request::get("/v1/identities/challenges")).await?, |list: ChallengeList| {
            let mut table = Table::new(["ID", "TARGET", "EXPIRES"]);
            for challenge in list.challenges {
                table.row([&challenge.id.to_string(), &challenge.target, &time(challenge.expires_at)]);
            }
            table.to_string()
        });
    }
    format.show(&client.call(&Request::get("/v1/identities")).await?, |LinkList { links, .. }| {
        let mut table = Table::new(["ID", "NAME", "A", "B", "VERIFIED"]);
        for link in links {
            table.row([&link.id.to_string(), &link.display_name, &link.a, &link.b, &time(link.verified_at)]);
        }
        table.to_string()
    })
}

pub(super) async fn link(mut client: Client, format: Format, args: LinkArgs) -> Result<()> {
    let request = LinkRequest { requester: args.requester, target: args.target, display_name: args.name.join(" ") };
    let answer = client.call(&Request::post("/v1/identities/link", &request)?).await?;
    format.show(&answer, |LinkStarted { challenge_id }| {
        format!("challenge {challenge_id}: each side gets a code, and must send it back as /link CODE\n")
    })
}

pub(super) async fn unlink(mut client: Client, format: Format, id: u64) -> Result<()> {
    client.call(&Request::new(Method::DELETE, format!("/v1/identities/link/{id}"))).await?;
    output::print(&format.document(&serde_json::json!({"unlinked": id}), |_| format!("unlinked {id}\n"))?)
}
