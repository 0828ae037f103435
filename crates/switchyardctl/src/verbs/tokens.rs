//! Tokens for the TCP listener.

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use hyper::Method;
use switchyard_api::{NewToken, Role, Session, Token, TokenList};
use switchyard_client::{Client, Request, segment};
use switchyard_model::{Endpoint, Period};

use crate::{
    args::{api_endpoint, one_of},
    output::{self, Format},
    table::{Table, optional, time},
};

#[derive(clap::Subcommand)]
pub(crate) enum Verb {
    /// Print a new token; it cannot be shown again
    Create {
        /// What to list and revoke it by
        name: String,
        /// A role; may be repeated. With no role, endpoint or adapter, it is an administrator's token
        #[arg(long = "role", value_delimiter = ',', value_parser = one_of(Role::ALL, Role::as_str), value_name = "ROLE")]
        roles: Option<Vec<Role>>,
        /// An api: endpoint that it may send into and read; may be repeated
        #[arg(long = "endpoint", value_parser = api_endpoint, value_name = "ENDPOINT")]
        endpoints: Option<Vec<Endpoint>>,
        /// Let it attach as this adapter and do nothing else
        #[arg(long, value_name = "NAME", conflicts_with_all = ["roles", "endpoints"])]
        adapter: Option<String>,
        /// How long it lasts, such as 90d [default: for ever]
        #[arg(long, value_name = "TIME")]
        ttl: Option<Period>,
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

pub(super) async fn whoami(mut client: Client, format: Format) -> Result<()> {
    format.show(&client.call(&Request::get("/v1/session")).await?, |Session { principal, .. }| {
        let mut table = Table::new(["NAME", "ACCESS", "EXPIRES"]);
        table.row([&principal.name, &principal.rights, &optional(principal.expires_at.map(time))]).to_string()
    })
}

pub(super) async fn run(mut client: Client, format: Format, verb: Verb) -> Result<()> {
    match verb {
        Verb::Create { name, roles, endpoints, adapter, ttl } => {
            let answer =
                client.call(&Request::post("/v1/tokens", &NewToken { name, roles, endpoints, adapter, ttl })?).await?;
            format.show(&answer, |created: Token| created.token.unwrap_or_default() + "\n")
        }
        Verb::List => format.show(&client.call(&Request::get("/v1/tokens")).await?, |TokenList { tokens }| {
            let mut table = Table::new(["NAME", "ACCESS", "CREATED", "EXPIRES"]);
            for token in tokens {
                table.row([&token.name, &token.rights, &time(token.created_at), &optional(token.expires_at.map(time))]);
            }
            table.to_string()
        }),
        Verb::Revoke { name } => {
            client.call(&Request::new(Method::DELETE, format!("/v1/tokens/{}", segment(&name)))).await?;
            output::done(format, "revoked", &name)
        }
    }
}
