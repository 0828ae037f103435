//! How an adapter starts, shows that it lives, and ends.

use rustix::process::Signal;
use switchyard_plugin_protocol::{HelloAck, NodeFrame, extension};

use super::Outcome;
use crate::{
    program::describe,
    topic::{Stop, fail, quoted, skip},
    trial::{Acks, Sequel, Trial},
};

/// Starting the trial has judged it.
pub(super) async fn hello(trial: &mut Trial<'_>) -> Outcome {
    let hello = &trial.talk.hello;
    let unknown = hello.extensions.iter().find(|name| !extension::ALL.contains(&name.as_str()));
    let aside = unknown.map(|name| format!("; no node of this version confirms {}", quoted(name)));
    Ok(format!(
        "version {}, {} extension(s){}",
        quoted(&hello.version),
        hello.extensions.len(),
        aside.unwrap_or_default()
    ))
}

pub(super) async fn ping(trial: &mut Trial<'_>) -> Outcome {
    trial.talk.pongs_owed += 1;
    trial.link.write(NodeFrame::Ping)?;
    match trial.expect("`pong`", |talk| talk.pongs_owed == 0).await {
        // `ping` is newer than v1, and a node sends it to such a plugin only if told to.
        Err(Stop::Fail(detail)) if trial.talk.hello.extensions.is_empty() => {
            skip(format!("{detail}; leave `ping` off in its configuration"))
        }
        waited => waited.map(|()| "it answered".to_owned()),
    }
}

pub(super) async fn shutdown(trial: &mut Trial<'_>) -> Outcome {
    trial.link.write(NodeFrame::Shutdown)?;
    match exit(trial, "`shutdown`").await? {
        status if status.success() => Ok(format!("it {}", describe(status))),
        status => fail(format!("it {}, not with status 0", describe(status))),
    }
}

pub(super) async fn terminate(trial: &mut Trial<'_>) -> Outcome {
    trial.program.signal(Signal::TERM);
    Ok(format!("it {}", describe(exit(trial, "SIGTERM").await?)))
}

async fn exit(trial: &mut Trial<'_>, after: &str) -> Result<std::process::ExitStatus, Stop> {
    let patience = trial.options.timeout;
    trial.acks = Acks::AtOnce;
    let status = if trial.hangs_up(patience).await? { trial.program.exit(patience).await } else { None };
    status.map_or_else(|| fail(format!("it still ran {patience:?} after {after}")), Ok)
}

pub(super) async fn disconnect(trial: &mut Trial<'_>) -> Outcome {
    trial.link.hang_up();
    // It may be blocked in a write, and a node that has gone would not hold it there.
    trial.hangs_up(super::WATCH).await?;
    match trial.exit_or_reconnect("the node hung up").await? {
        Sequel::Exited(status) => Ok(format!("it {}, so it needs a supervisor", describe(status))),
        Sequel::Reconnected => Ok("it connected again".to_owned()),
    }
}

pub(super) async fn refusal(trial: &mut Trial<'_>) -> Outcome {
    trial.link.write(NodeFrame::HelloAck(HelloAck::plain(Some("refused on purpose, as a test".to_owned()))))?;
    trial.link.hang_up();
    trial.wait(trial.options.timeout, |talk| talk.frames > 0).await?;
    if trial.talk.frames > 0 {
        // Whatever it sent, this is the fault.
        trial.observed = Default::default();
        return fail("it sent a frame though `hello_ack` had an `error`");
    }
    match trial.exit_or_reconnect("a refusal").await? {
        Sequel::Exited(status) => Ok(format!("it {}", describe(status))),
        Sequel::Reconnected => Ok("it tried again".to_owned()),
    }
}
