//! Rotating the storage key.

use anyhow::Result;
use switchyard_api::{Reseal, Resealed};
use switchyard_client::{Client, Request};

use crate::{
    output::{self, Format},
    progress::Progress,
};

#[derive(clap::Subcommand)]
pub(crate) enum Verb {
    /// Put everything in the store under the first key in storage.key, while the node runs
    Reseal,
}

pub(super) async fn run(mut client: Client, format: Format, Verb::Reseal: Verb) -> Result<()> {
    let (mut request, mut progress) = (Reseal::default(), Progress::new());
    let done = loop {
        let step: Resealed = client.call(&Request::post("/v1/keys/reseal", &request)?).await?.parse()?;
        progress.show(format_args!("examined {}, resealed {}", step.examined, step.resealed));
        match step.next {
            None => break step,
            cursor => request = Reseal { cursor },
        }
    };
    drop(progress);
    if done.unreadable > 0 {
        output::warn(format_args!("{} value(s) open with no key, and were left as they are", done.unreadable));
    }
    output::print(&format.document(&done, |done| {
        format!("resealed {} of {} values; the store needs only the first key now\n", done.resealed, done.examined)
    })?)
}
