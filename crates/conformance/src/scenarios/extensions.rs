//! What an adapter promises by offering an extension.

use std::time::Duration;

use switchyard_plugin_protocol::{Health, HelloAck, NodeFrame};

use super::{Outcome, WATCH};
use crate::{
    conversation::Conversation,
    observed::NO_INBOUND,
    topic::{Topic, fail, skip},
    trial::{Acks, Sequel, Trial},
};

/// How long a node waits for an adapter to drain.
const DRAIN_TIME: Duration = Duration::from_secs(10);
/// Long enough for somebody to send a message by hand.
const LISTEN_TIME: Duration = Duration::from_secs(10);
const SHORT_LEASE: Duration = Duration::from_millis(300);

pub(super) async fn plain_v1(trial: &mut Trial<'_>) -> Outcome {
    trial.link.write(NodeFrame::HelloAck(HelloAck::plain(None)))?;
    let message = trial.message();
    trial.exchange(message, "a send from a node that confirmed no extension").await?;
    Ok("it works with a node that confirms no extension".to_owned())
}

pub(super) async fn unknown_frames(trial: &mut Trial<'_>) -> Outcome {
    trial.link.write_altered(&NodeFrame::Ping, "t", "from_a_later_version")?;
    trial.talk.pongs_owed += 1;
    trial.link.write(NodeFrame::Ping)?;
    trial.expect("a `pong` behind an unknown frame", |talk| talk.pongs_owed == 0).await?;
    Ok("it ignored one".to_owned())
}

/// Making the adapter ready has judged it.
pub(super) async fn health(trial: &mut Trial<'_>) -> Outcome {
    let is_healthy = trial.talk.health.as_ref().is_some_and(|report| report.state == Health::Healthy);
    Ok(format!("it reported that its backend is {}", if is_healthy { "healthy" } else { "degraded" }))
}

/// Hangs up with messages unacknowledged, as a node that dies before its commit does.
pub(super) async fn resend(trial: &mut Trial<'_>) -> Outcome {
    trial.acks = Acks::UpToTheFirstMessage;
    // An adapter that hears its own sends needs nobody else's help.
    let message = trial.message();
    let corr = trial.send(message)?;
    trial.wait(trial.options.timeout, |talk| talk.result(corr).is_some() || talk.has_open_message()).await?;
    trial.wait(LISTEN_TIME, Conversation::has_open_message).await?;
    let lost: Vec<_> = trial.talk.open_messages().collect();
    if lost.is_empty() {
        return skip(NO_INBOUND);
    }

    trial.link.hang_up();
    trial.hangs_up(WATCH).await?;
    let sequel = trial.exit_or_reconnect("the node hung up").await.map_err(|stop| stop.blame(Topic::Disconnect))?;
    if let Sequel::Exited(_) = sequel {
        return Ok("it numbers its messages; it exits with its connection, so its backend must keep them".to_owned());
    }
    trial.acks = Acks::AtOnce;
    trial.make_ready().await?;
    let what = "the messages that were unacknowledged when the node hung up";
    trial.expect(what, |talk| lost.iter().all(|message| talk.arrived.contains(message))).await?;
    Ok("it sent again what was unacknowledged when the node hung up".to_owned())
}

/// The conversation judges what comes while another copy holds the lane.
pub(super) async fn standby(trial: &mut Trial<'_>) -> Outcome {
    trial.accept()?;
    for _ in 0..2 {
        trial.long_lease(false)?;
        trial.expect("the `pong` that answers a `lease`", |talk| talk.pongs_owed == 0).await?;
    }
    if trial.hangs_up(WATCH).await? {
        return fail("it hung up, rather than wait for the lane");
    }
    Ok("it answered each `lease`, and kept quiet without the lane".to_owned())
}

pub(super) async fn lease_expiry(trial: &mut Trial<'_>) -> Outcome {
    let patience = trial.options.timeout;
    trial.lease(true, SHORT_LEASE)?;
    if !trial.hangs_up(SHORT_LEASE + patience).await? {
        return fail(format!("it still held on {patience:?} after its lease ran out, so two copies could run at once"));
    }
    Ok("it hung up when its lease ran out".to_owned())
}

pub(super) async fn drain(trial: &mut Trial<'_>) -> Outcome {
    let patience = trial.options.timeout.min(DRAIN_TIME);
    trial.acks = Acks::AtOnce;
    let message = trial.message();
    let corr = trial.send(message)?;
    trial.link.write(NodeFrame::Drain)?;
    if !trial.hangs_up(patience).await? {
        return fail(format!("it had not hung up {patience:?} after `drain`"));
    }
    if trial.talk.result(corr).is_none() {
        return fail("it hung up with a send unanswered, which a node would repeat");
    }
    Ok("it answered the open send and hung up".to_owned())
}
