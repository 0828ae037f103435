//! Tokens for the TCP listener.

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use hyper::Method;
use switchyard_api::{NewToken, Token, TokenList};
use switchyard_client::{Client, Request, segment};

use crate::{
    output::{self, Format},
    table::{Table, time},
};

#[derive(clap::Subcommand)]
pub(crate) enum Verb {
    /// Print a new token; it cannot be shown again
    Create {
        /// What to list and revoke it by
        name: String,
        /// Let it attach as this adapter and do nothing else; without this, it can administer
        #[arg(long, value_name = "NAME")]
        adapter: Option<String>,
    },
    /// List the tokens, without their secrets
    List,
    /// Revoke a token, and end the adapter connections that used it
    #[command(alias = "delete")]
    Revoke {
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        name: String,
    },
}

pub(super) async fn run(mut client: Client, format: Format, verb: Verb) -> Result<()> {
    match verb {
        Verb::Create { name, adapter } => {
            let answer = client.call(&Request::post("/v1/tokens", &NewToken { name, adapter })?).await?;
            format.show(&answer, |created: Token| created.token.unwrap_or_default() + "\n")
        }
        Verb::List => format.show(&client.call(&Request::get("/v1/tokens")).await?, |TokenList { tokens }| {
            let mut table = Table::new(["NAME", "ACCESS", "CREATED"]);
            for token in tokens {
                let access = token.adapter.map_or("admin".to_owned(), |adapter| format!("adapter:{adapter}"));
                table.row([&token.name, &access, &time(token.created_at)]);
            }
            table.to_string()
        }),
        Verb::Revoke { name } => {
            client.call(&Request::new(Method::DELETE, format!("/v1/tokens/{}", segment(&name)))).await?;
            output::print(&format.document(&serde_json::json!({"revoked": name}), |_| format!("revoked {name}\n"))?)
        }
    }
}
