//! Naming and showing scopes, and the changes that an owner and an operator can both make.

use anyhow::{Result, bail};
use switchyard_ephemeral_client::Who;
use switchyard_ephemeral_protocol::{AccountId, Change, ScopeSummary, Standing, Status};

use crate::{
    exit::Missing,
    output::{self, Format},
    prompt::confirm,
    table::{Table, list},
};

/// A realm's name, or for a circle its realm's, a slash and its own.
pub(super) fn title(all: &[ScopeSummary], scope: &ScopeSummary) -> String {
    match all.iter().find(|realm| Some(&realm.scope) == scope.scope.parent().as_ref()) {
        Some(realm) => format!("{}/{}", realm.name, scope.name),
        None => scope.name.to_string(),
    }
}

/// By its title or its id. Anybody who has a card can make a second of the same title, so that is never guessed.
pub(super) fn find<'a>(all: &'a [ScopeSummary], named: &str) -> Result<&'a ScopeSummary> {
    let named = named.trim();
    let is_it =
        |it: &&ScopeSummary| it.scope.own_id() == named || it.scope.to_string() == named || title(all, it) == named;
    match all.iter().filter(is_it).collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        [] => bail!(Missing(format!("there is no realm or circle {named} here"))),
        ref several => {
            bail!("{named} could be any of {}; give its id", list(several.iter().map(|it| it.scope.own_id())))
        }
    }
}

pub(super) fn state(scope: &ScopeSummary) -> &'static str {
    match scope {
        ScopeSummary { standing: Standing::Current, status: Status::Active, rekey_pending: true, .. } => {
            "rekey-pending"
        }
        ScopeSummary { standing: Standing::Current, status, .. } => status.as_str(),
        ScopeSummary { standing, .. } => standing.as_str(),
    }
}

pub(super) fn table(all: &[ScopeSummary]) -> String {
    let mut table = Table::new(["NAME", "STATE", "MEMBERS", "EPOCH", "STATION", "ID"]);
    for it in all {
        table.row([
            &title(all, it),
            &state(it),
            &it.members.len(),
            &it.epoch,
            &it.owner.station_id,
            &it.scope.own_id(),
        ]);
    }
    table.to_string()
}

pub(super) fn report(format: Format, scope: &ScopeSummary) -> Result<()> {
    output::print(&format.document(scope, |it| {
        format!(
            "{} ({}) is {}, with {} member(s) at epoch {}\n",
            it.name,
            it.scope.own_id(),
            state(it),
            it.members.len(),
            it.epoch
        )
    })?)
}

#[derive(clap::Subcommand)]
pub(super) enum Edit {
    /// Let a member of a realm send the class moderation, there and in its circles, and make circles
    Moderator {
        scope: String,
        account: Who,
        /// Take that right away
        #[arg(long)]
        revoke: bool,
    },
    /// Make a scope active, frozen, archived or, for good, ended; only an active one carries signals
    SetStatus {
        scope: String,
        status: Status,
        /// Do not ask before ending it
        #[arg(short, long)]
        yes: bool,
    },
    /// Take a member out with no new key; the scope then carries nothing until its owner runs `rekey`
    Expel { scope: String, account: Who },
    /// Hand a scope to another member at its station
    Transfer { scope: String, account: Who },
    /// Delete a scope with its history, and a realm with its circles
    Delete {
        scope: String,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
}

fn member(scope: &ScopeSummary, who: &Who) -> Result<AccountId> {
    match scope.members.iter().filter(|account| who.is_account(account)).collect::<Vec<_>>()[..] {
        [only] => Ok(only.clone()),
        [] => bail!(Missing(format!("{who} is no account of a member"))),
        _ => bail!("that principal is a member at several stations; give the whole account"),
    }
}

impl Edit {
    /// No change means deletion.
    pub(super) fn resolve(self, all: &[ScopeSummary]) -> Result<(&ScopeSummary, Option<Change>)> {
        let (Self::Moderator { scope, .. }
        | Self::SetStatus { scope, .. }
        | Self::Expel { scope, .. }
        | Self::Transfer { scope, .. }
        | Self::Delete { scope, .. }) = &self;
        let scope = find(all, scope)?;
        let change = match self {
            Self::Moderator { account, revoke, .. } => {
                Change::Moderator { account_id: member(scope, &account)?, may_moderate: !revoke }
            }
            Self::SetStatus { status, yes, .. } => {
                confirm(yes || status != Status::Ended, "End it for good?").map(|()| Change::Status { status })?
            }
            Self::Expel { account, .. } => Change::Expel { account_id: member(scope, &account)? },
            Self::Transfer { account, .. } => Change::Transfer { account_id: member(scope, &account)? },
            Self::Delete { yes, .. } => return confirm(yes, "Delete it for all its members?").map(|()| (scope, None)),
        };
        Ok((scope, Some(change)))
    }
}
