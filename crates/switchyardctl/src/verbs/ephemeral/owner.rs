//! Making and changing realms and circles, from a device.

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::json;
use switchyard_ephemeral_client::{Device, Roster, Who};
use switchyard_ephemeral_protocol::{Card, DeviceState, ScopeName, ScopeSummary, Scopes};

use super::{
    card_text,
    scopes::{Edit, find, report, table, title},
};
use crate::{
    output::{self, Format, done},
    prompt::confirm,
    table::{Table, optional},
    target::misuse,
};

#[derive(clap::Subcommand)]
pub(super) enum Verb {
    /// List your realms and circles
    List,
    /// List a scope's members and their devices
    Members { scope: String },
    /// Make a realm, or as REALM/NAME a circle in one
    Create { name: String },
    /// Let devices into a scope of yours
    Add {
        scope: String,
        /// A card, a file of cards, or - for standard input
        #[arg(required = true, value_name = "CARD")]
        cards: Vec<String>,
    },
    /// Take devices or whole accounts out of a scope of yours, and out of your circles in it
    Remove {
        scope: String,
        #[arg(required = true, value_name = "DEVICE_OR_ACCOUNT")]
        who: Vec<Who>,
    },
    /// Give a scope of yours a new key, without revoked devices and former members
    Rekey { scope: String },
    /// Start a scope of yours again with this device alone, if none of yours has its key
    Reset {
        scope: String,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
    #[command(flatten)]
    Edit(Edit),
}

fn show_members(format: Format, Roster { cut, leaves }: &Roster) -> Result<()> {
    let (mut table, mut members) = (Table::new(["DEVICE", "STATE", "ROLE", "ACCOUNT"]), Vec::new());
    for member in &cut.members {
        let account = &member.account_id;
        let role = if *account == cut.owner {
            "owner"
        } else if member.may_moderate {
            "moderator"
        } else {
            "member"
        };
        let own = leaves.iter().filter(|(leaf, _)| leaf.account_id == *account);
        let devices: Vec<_> =
            own.map(|(leaf, state)| (&leaf.device_id, state.map_or("unknown", |it| it.as_str()))).collect();
        for device in devices.iter().map(Some).chain(devices.is_empty().then_some(None)) {
            table.row([&optional(device.map(|it| it.0)), &optional(device.map(|it| it.1)), &role, account]);
        }
        let devices: Vec<_> = devices.iter().map(|(id, state)| json!({"device_id": id, "state": state})).collect();
        members.push(json!({"account": account.to_string(), "role": role, "may_moderate": member.may_moderate, "devices": devices}));
    }
    output::print(&format.document(&json!({"members": members}), |_| table.to_string())?)
}

/// Whoever has left a realm still has the keys of its circles, until each has a new one.
async fn rekey_circles(device: &mut Device, realm: &ScopeSummary, gone: &[Who]) -> Result<()> {
    let (all, me) = (device.scopes().await?, device.leaf().account_id.clone());
    let own: Vec<_> =
        all.iter().filter(|it| it.scope.parent().as_ref() == Some(&realm.scope) && it.owner == me).collect();
    for circle in &own {
        let leaves = device.roster(&circle.scope).await?.leaves;
        let has_dead =
            leaves.iter().any(|(_, state)| matches!(state, Some(DeviceState::Revoked | DeviceState::Fenced)));
        let here: Vec<_> = gone.iter().filter(|who| leaves.iter().any(|(leaf, _)| who.covers(leaf))).cloned().collect();
        if circle.rekey_pending || has_dead || !here.is_empty() {
            let name = title(&all, circle);
            match device.rekey(&circle.scope, &[], &here).await {
                Ok(now) => output::note(format_args!("{name} has a new key too, and {} member(s)", now.members.len())),
                Err(error) => output::warn(format_args!("{name} needs a new key too: {error:#}")),
            }
        }
    }
    let others = device.roster(&realm.scope).await?.cut.circles.len().saturating_sub(own.len());
    if others > 0 && !gone.is_empty() {
        output::warn(format_args!(
            "{others} circle(s) have other owners. One that had a removed account waits for its owner's `rekey`. One \
             that has a removed device of a member keeps it, until its owner removes it or it is revoked"
        ));
    }
    Ok(())
}

async fn create(device: &mut Device, all: &[ScopeSummary], name: &str) -> Result<ScopeSummary> {
    let (realm, own) = name.rsplit_once('/').map_or((None, name), |(realm, own)| (Some(realm), own));
    let (own, realm): (ScopeName, _) = (own.parse().map_err(misuse)?, realm.map(|realm| find(all, realm)).transpose()?);
    ensure!(realm.is_none_or(|it| it.scope.parent().is_none()), "a circle is in a realm, and not in another circle");
    let is_twin = |it: &ScopeSummary| it.name == own && it.scope.parent().as_ref() == realm.map(|realm| &realm.scope);
    ensure!(!all.iter().any(is_twin), "you are in a scope of that name already");
    device.create_scope(own, realm.map(|realm| realm.scope.realm_id().clone())).await
}

pub(super) async fn run(mut device: Device, format: Format, verb: Verb) -> Result<()> {
    let all = device.scopes().await?;
    let changed = match verb {
        Verb::List => {
            output::print(&format.document(&Scopes { scopes: all }, |it| table(&it.scopes))?)?;
            return device.tidy().await;
        }
        Verb::Members { scope } => return show_members(format, &device.roster(&find(&all, &scope)?.scope).await?),
        Verb::Create { name } => create(&mut device, &all, name.trim()).await?,
        Verb::Add { scope, cards } => {
            let read = |(index, given): (usize, &String)| {
                Card::find_all(&card_text(given)?)
                    .map_err(|why| anyhow!(why))
                    .with_context(|| format!("card {}", index + 1))
            };
            let cards = cards.iter().enumerate().map(read).collect::<Result<Vec<_>>>()?.concat();
            device.rekey(&find(&all, &scope)?.scope, &cards, &[]).await?
        }
        Verb::Remove { scope, who } => {
            let changed = device.rekey(&find(&all, &scope)?.scope, &[], &who).await?;
            rekey_circles(&mut device, &changed, &who).await.map(|()| changed)?
        }
        Verb::Rekey { scope } => {
            let changed = device.rekey(&find(&all, &scope)?.scope, &[], &[]).await?;
            rekey_circles(&mut device, &changed, &[]).await.map(|()| changed)?
        }
        Verb::Reset { scope, yes } => {
            let scope = &find(&all, &scope)?.scope;
            confirm(yes, "Take every other device out of it?")?;
            device.reset(scope).await?
        }
        Verb::Edit(edit) => match edit.resolve(&all)? {
            (it, Some(change)) => device.amend(&it.scope, change).await?,
            (it, None) => {
                return device.delete_scope(&it.scope).await.and_then(|()| done(format, "deleted", &it.scope));
            }
        },
    };
    report(format, &changed)
}
