//! `join`: spends an invite and writes one new file. Whatever can fail here is tried before the invite is spent.
//!
//! The identity is on disk before the backbone hears of it, and the backbone takes a repeat from the same identity. So
//! a run that is cut short anywhere can simply be repeated.

mod advice;
mod draft;
mod input;
mod links;
mod manifest;

use std::io::{self, Write};

use anyhow::{Context, Result};
use switchyard_federation::{Invite, Joined};
use switchyard_keys::Keys;

use self::{
    draft::{Draft, Target},
    links::Links,
};
use crate::{args::Places, site::Site};

pub(crate) fn join(places: &Places, invite: &[String]) -> Result<()> {
    let invite = input::read_invite(invite)?;
    let site = Site::survey(places)?;
    let keys = site.keys()?;
    let outcome = match links::pinned(&site.resources, invite.backbone) {
        Some(peer) => {
            let name = &peer.metadata.name;
            // It is asked all the same: the backbone may have forgotten this edge, or the edge have a new identity.
            let joined = spend(&keys, &invite).with_context(|| {
                format!("this edge already pins that backbone as {name}, which stays so; but it could not join again")
            })?;
            advice::kept(name, &links::missing(peer, &site.resources, &invite, &joined))
        }
        None => join_anew(places, &site, &keys, &invite)?,
    };
    let running = switchyard_node::run_to_end(crate::runtime()?, advice::reload(&site.data_dir, invite.backbone));
    let text = advice::conclusion(places, &site, keys.node_id(), &outcome, running);
    let _nobody_reads = io::stdout().write_all(text.as_bytes());
    Ok(())
}

fn join_anew(places: &Places, site: &Site, keys: &Keys, invite: &Invite) -> Result<advice::Outcome> {
    let draft = Target::choose(&places.config_paths()).and_then(Draft::reserve).context("the invite is not spent")?;
    let links = Links::plan(&site.resources, invite, &spend(keys, invite)?);
    for name in &links.unusable {
        eprintln!(
            "warning: the backbone's route {} is left out, since its name cannot be used here",
            advice::shown(name)
        );
    }
    let path = draft.publish(&links.peer, &manifest::render(&links), &site.config_paths).context(
        "the backbone has accepted this edge, but no configuration was written; \
         put the cause right, and repeat the command before the invite expires",
    )?;
    Ok(advice::written(&path, &links))
}

fn spend(keys: &Keys, invite: &Invite) -> Result<Joined> {
    Ok(switchyard_node::run_to_end(crate::runtime()?, switchyard_federation::join(keys.identity(), invite))?)
}
