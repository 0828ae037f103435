//! The webhook adapter: signed HTTP requests both ways, as Standard Webhooks has them. `docs/webhook.md` is the manual.

mod config;
mod message;
mod receive;
mod send;
mod signature;
mod template;

use std::{process::ExitCode, sync::Arc};

use switchyard_sdk::{Adapter, BackendError, Capabilities, Description, Lane, Status};
use tokio::net::TcpListener;

use crate::{config::Settings, receive::Door, send::Caller};

const COUNTERS: [&str; 3] = ["bad_signatures", "malformed_requests", "oversize_requests"];

struct Webhooks(Arc<Settings>);

impl Adapter for Webhooks {
    fn describe(&self) -> Description {
        // A template can show none of those, so then the node puts them into the text.
        let is_rich = self.0.send.values().all(|hook| hook.template.is_none());
        let capabilities = Capabilities { attachments: is_rich, location: is_rich, ..Capabilities::default() };
        Description { version: env!("CARGO_PKG_VERSION"), capabilities, window: 4 }
    }

    async fn run(&mut self, Lane { node, deliveries, .. }: Lane) -> Result<(), BackendError> {
        let listener = match self.0.listen {
            Some(address) => Some(TcpListener::bind(address).await.map_err(|error| {
                format!("cannot listen on {address}: {error}; set `listen` to a free port of this machine")
            })?),
            None => None,
        };
        let status = Status::new(&node, &COUNTERS);
        status.set_up(true);
        let (caller, door) = (Caller::new(&self.0, &status), Door::new(self.0.clone(), node, status.clone()));
        tokio::join!(deliveries.send_in_order(&caller), door.serve(listener));
        Ok(())
    }
}

fn main() -> ExitCode {
    switchyard_sdk::main("webhook", |_name, config: config::Config| config.check().map(Arc::new).map(Webhooks))
}
