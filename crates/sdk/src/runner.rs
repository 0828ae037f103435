//! The two loops: connections to the node, and within one, openings of the backend.

use std::time::Duration;

use switchyard_plugin_protocol::{Hello, PROTOCOL_VERSION, extension};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};

use crate::{
    Adapter, Target,
    backoff::Backoff,
    link::{Link, LinkError, Memory, Session},
};

/// To connect and be greeted, after which the next router is tried.
const ATTACH_TIMEOUT: Duration = Duration::from_secs(5);
const LONGEST_NODE_DELAY: Duration = Duration::from_secs(3);
const LONGEST_BACKEND_DELAY: Duration = Duration::from_secs(10);

/// The node turned down the first `hello`, so the name or the socket is wrong.
#[derive(Debug, thiserror::Error)]
#[error("the node refused this adapter: {}", .0.escape_debug())]
pub struct Refused(pub String);

/// Serves `adapter` as `name` until `stop` is cancelled, which the node's `shutdown` does too, and then drains.
///
/// [`main`](crate::main) calls this. Call it yourself to own the runtime, or in a test.
pub async fn serve<A: Adapter>(
    name: &str,
    target: &Target,
    mut adapter: A,
    stop: CancellationToken,
) -> Result<(), Refused> {
    let mut memory = Memory::new(A::SUBMITS_ON_STANDBY);
    let mut backoff = Backoff::up_to(LONGEST_NODE_DELAY);
    let (mut was_accepted, mut lasted, mut last_failures) = (false, Duration::ZERO, vec![String::new(); target.len()]);
    for place in (0..target.len()).cycle() {
        let Some(()) = stop.run_until_cancelled(adapter.wants_lane()).await else { break };
        let node = target.describe(place);
        let hello = hello(name, &adapter);
        let attach = async { Link::greet(target.connect(place, name).await?, hello, &mut memory, &stop).await };
        let Some(attached) = stop.run_until_cancelled(timeout(ATTACH_TIMEOUT, attach)).await else { break };
        match attached.unwrap_or(Err(LinkError::Timeout)) {
            Ok(link) => {
                info!(node, "attached");
                let since = Instant::now();
                match attend(link, &mut adapter).await {
                    Ok(()) => info!(node, "drained"),
                    Err(error) => warn!(node, "detached: {error}"),
                }
                (was_accepted, lasted) = (true, lasted.max(since.elapsed()));
                last_failures[place].clear();
            }
            // A router may be behind on its configuration, and messages may be waiting here; otherwise retrying is futile.
            Err(LinkError::Refused(why)) if !was_accepted && matches!(target, Target::Socket(_)) => {
                return Err(Refused(why));
            }
            Err(error) => log_once(&mut last_failures[place], format!("cannot attach to {node}: {error}")),
        }
        memory.disconnect(Instant::now());
        // Only a whole round of the routers earns a wait.
        if place + 1 == target.len() {
            stop.run_until_cancelled(sleep(backoff.after(std::mem::take(&mut lasted)))).await;
        }
    }
    if memory.unacknowledged() > 0 {
        warn!(count = memory.unacknowledged(), "stopping with submissions that the node has not acknowledged");
    }
    Ok(())
}

fn hello(name: &str, adapter: &impl Adapter) -> Hello {
    let description = adapter.describe();
    Hello {
        plugin: name.to_owned(),
        version: description.version.to_owned(),
        protocol_version: PROTOCOL_VERSION,
        capabilities: description.capabilities,
        extensions: extension::ALL.map(String::from).into(),
        window: Some(description.window.max(1)),
    }
}

async fn attend(mut link: Link<'_>, adapter: &mut impl Adapter) -> Result<(), LinkError> {
    let outcome = hold(&mut link, adapter).await;
    // Even a drain that ran out of time has results to hand over.
    if matches!(outcome, Ok(()) | Err(LinkError::DrainTimeout)) {
        link.close().await;
    }
    outcome
}

/// Runs the adapter whenever the lane is held, until the connection has drained.
async fn hold(link: &mut Link<'_>, adapter: &mut impl Adapter) -> Result<(), LinkError> {
    let mut backoff = Backoff::up_to(LONGEST_BACKEND_DELAY);
    let mut last_failure = String::new();
    loop {
        link.until(|session| session.is_held() || session.is_draining() || session.is_superseded()).await?;
        if link.session.is_superseded() {
            adapter.superseded();
            link.until(|session| session.is_held() || session.is_draining()).await?;
        }
        if link.session.is_draining() {
            return link.until(Session::is_drained).await;
        }
        let lane = link.session.open_backend();
        // The link goes first, so that an adapter whose lease is over is not polled again.
        let outcome = tokio::select! {
            biased;
            lost = link.until(|session| !session.is_held()) => lost.map(|()| None)?,
            outcome = adapter.run(lane) => Some(outcome),
        };
        let lasted = link.session.worked_for(Instant::now());
        let failure = match outcome {
            Some(Err(error)) => error.to_string(),
            Some(Ok(())) if !link.session.is_draining() => "the backend closed".to_owned(),
            Some(Ok(())) | None => {
                link.session.close_backend("standing by".to_owned());
                continue;
            }
        };
        if lasted.is_some() {
            last_failure.clear();
        }
        log_once(&mut last_failure, format!("the backend is down: {failure}"));
        link.session.close_backend(failure);
        link.session.take_commands(Instant::now());
        // A service may hang up on each message that it refuses, and the messages behind those should not pay for it.
        if link.session.has_answered() {
            backoff = Backoff::up_to(LONGEST_BACKEND_DELAY);
        }
        let pause = backoff.after(lasted.unwrap_or_default());
        timeout(pause, link.until(Session::is_draining)).await.unwrap_or(Ok(()))?;
    }
}

/// An outage of hours is one line, not thousands.
fn log_once(last: &mut String, failure: String) {
    if *last == failure {
        debug!("{failure}");
    } else {
        warn!("{failure}; retrying");
        *last = failure;
    }
}
