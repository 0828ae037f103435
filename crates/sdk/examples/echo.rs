//! An adapter whose network is a mirror: what is sent to an endpoint comes back from it, behind a prefix.

use std::{convert::Infallible, process::ExitCode};

use serde::Deserialize;
use switchyard_sdk::{Adapter, BackendError, Capabilities, Description, Inbound, Lane, Outcome};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Echo {
    #[serde(default)]
    prefix: String,
}

impl Adapter for Echo {
    fn describe(&self) -> Description {
        Description { version: env!("CARGO_PKG_VERSION"), capabilities: Capabilities::default(), window: 16 }
    }

    async fn run(&mut self, Lane { node, mut deliveries, .. }: Lane) -> Result<(), BackendError> {
        // A real adapter opens its radio or service here.
        node.healthy();
        while let Some(delivery) = deliveries.next().await {
            let echo = Inbound {
                endpoint: delivery.endpoint.clone(),
                sender: "echo".into(),
                kind: delivery.kind.clone(),
                body: format!("{}{}", self.prefix, delivery.body),
                reply_to: delivery.message_id.clone(),
                trail: delivery.trail.clone(),
                ..Inbound::default()
            };
            // The receipt is of no use here: a mirror has no upstream to acknowledge to.
            drop(node.submit(echo).await);
            delivery.finish(Outcome::sent());
        }
        Ok(())
    }
}

fn main() -> ExitCode {
    switchyard_sdk::main("echo", |_name, echo: Echo| Ok::<_, Infallible>(echo))
}
