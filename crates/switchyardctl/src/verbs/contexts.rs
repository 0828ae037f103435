//! Naming the ways to reach nodes.

use anyhow::Result;

use crate::{
    contexts::Contexts,
    output::{self, Format},
    table::{Table, optional},
    target::{TargetArgs, misuse},
};

#[derive(clap::Subcommand)]
pub(crate) enum Verb {
    /// Keep --socket, or --url with its files, under a name
    #[command(alias = "add")]
    Set { name: String },
    /// Make a context the one that is used when nothing else names a node
    Use { name: String },
    /// Go back to the node on this machine
    Unset,
    /// List the contexts
    List,
    /// Forget a context
    #[command(alias = "remove")]
    Delete { name: String },
}

pub(super) fn run(target: TargetArgs, format: Format, verb: Verb) -> Result<()> {
    let mut all = Contexts::load()?;
    match verb {
        Verb::List => return list(&all, format),
        Verb::Set { name } => {
            switchyard_model::check_name(&name)
                .map_err(|remedy| misuse(format!("this cannot name a context; {remedy}")))?;
            all.contexts.insert(name, target.into_kept_way()?);
        }
        Verb::Use { name } => all.current = all.get(&name).map(|_| Some(name.clone()))?,
        Verb::Unset => all.current = None,
        Verb::Delete { name } => {
            all.get(&name)?;
            all.contexts.remove(&name);
            all.current.take_if(|current| *current == name);
        }
    }
    all.save()?;
    list(&all, format)
}

fn list(all: &Contexts, format: Format) -> Result<()> {
    output::print(&format.document(all, |all| {
        let mut table = Table::new(["NAME", "NODE", "CURRENT"]);
        for (name, way) in &all.contexts {
            let node = way.url.clone().or_else(|| Some(way.socket.as_ref()?.display().to_string()));
            table.row([name, &optional(node), &if all.current.as_ref() == Some(name) { "yes" } else { "" }]);
        }
        table.to_string()
    })?)
}
