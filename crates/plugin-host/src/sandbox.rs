//! Confining a plugin with Landlock (specification §63).
//!
//! Landlock binds a thread and all that it starts. So a thread of its own restricts itself, starts the program, and ends.

mod reach;

use std::{io, thread};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, LandlockStatus, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    Scope, make_bitflags, path_beneath_rules,
};
use switchyard_api::{Confinement, SandboxStatus};
use tokio::process::{Child, Command};

pub use self::reach::NodeFiles;
pub(crate) use self::reach::{Reach, Use, create_folder};

const NEWEST: ABI = ABI::V10;

fn rights(purpose: Use) -> BitFlags<AccessFs> {
    match purpose {
        Use::Read => make_bitflags!(AccessFs::{Execute | ReadFile | ReadDir}),
        Use::Write => AccessFs::from_all(NEWEST) & !make_bitflags!(AccessFs::{MakeChar | MakeBlock}),
        Use::Device => make_bitflags!(AccessFs::{ReadFile | WriteFile | ReadDir | IoctlDev | Truncate}),
        Use::Connect => AccessFs::ResolveUnix.into(),
    }
}

fn restrict_this_thread(reach: &Reach) -> Result<LandlockStatus, RulesetError> {
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(NEWEST))?.scope(Scope::Signal)?;
    if !reach.has_network {
        ruleset = ruleset.handle_access(AccessNet::from_all(NEWEST))?.scope(Scope::AbstractUnixSocket)?;
    }
    let rules = reach.paths.iter().flat_map(|(path, purpose)| path_beneath_rules([path], rights(*purpose)));
    Ok(ruleset.create()?.add_rules(rules)?.restrict_self()?.landlock)
}

pub(crate) fn unconfined(why: &str) -> SandboxStatus {
    SandboxStatus { state: Confinement::Unconfined, detail: Some(why.to_owned()) }
}

fn status(landlock: LandlockStatus, reach: &Reach, is_root: bool) -> SandboxStatus {
    let LandlockStatus::Available { effective_abi: abi, .. } = landlock else {
        return unconfined("this kernel has no Landlock, or it is switched off");
    };
    let gaps = [
        (abi < ABI::V3, "truncating files"),
        (abi < ABI::V4 && !reach.has_network, "TCP"),
        (abi < ABI::V6, "signals"),
        (abi < ABI::V9, "Unix sockets, the admin socket among them"),
        (abi < ABI::V10 && !reach.has_network, "UDP"),
        (is_root && reach.has_serial, "any device, since the node runs as root"),
    ];
    let gaps: Vec<_> = gaps.into_iter().filter(|(is_open, _)| *is_open).map(|(_, gap)| gap).collect();
    match gaps.as_slice() {
        [] => SandboxStatus { state: Confinement::Confined, detail: None },
        _ => SandboxStatus {
            state: Confinement::Partial,
            detail: Some(format!("it is not kept from {}", gaps.join("; "))),
        },
    }
}

pub(crate) fn spawn(command: &mut Command, reach: &Reach) -> io::Result<(Child, SandboxStatus)> {
    let runtime = tokio::runtime::Handle::current();
    let confined = || {
        let (_inside, landlock) = (runtime.enter(), restrict_this_thread(reach).map_err(io::Error::other)?);
        Ok((command.spawn()?, status(landlock, reach, rustix::process::geteuid().is_root())))
    };
    thread::scope(|scope| {
        thread::Builder::new()
            .spawn_scoped(scope, confined)?
            .join()
            .map_err(|_| io::Error::other("its sandbox failed"))?
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_kernel_is_not_reported_as_confining_what_it_cannot() {
        let reach = Reach { paths: Vec::new(), has_network: true, has_serial: false };
        let on = |effective_abi| status(LandlockStatus::Available { effective_abi, kernel_abi: None }, &reach, true);
        assert_eq!(on(ABI::V9).state, Confinement::Confined);
        assert_eq!(on(ABI::V6).detail.unwrap(), "it is not kept from Unix sockets, the admin socket among them");
        assert_eq!(status(LandlockStatus::NotEnabled, &reach, false).state, Confinement::Unconfined);
    }
}
