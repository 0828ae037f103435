//! Freeing the lanes of a killed router without waiting for their leases.
//!
//! A router counts as killed when its session with Postgres has ended and it is silent on NATS. So a live one that doubts
//! its session speaks up on NATS, and one that has lost both lets go of its lanes before another may take them. An outage
//! of Postgres itself frees nothing: only a session that saw a router present can find it gone.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use switchyard_store::Presence;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use crate::{Engine, conveyor::Notice, lock};

const INTERVAL: Duration = Duration::from_millis(250);
/// For a live router to speak up, or for its adapters to close their backends.
const GRACE: Duration = Duration::from_millis(900);

#[derive(Default)]
pub(crate) struct RollCall {
    witness: Mutex<Witness>,
    own: Mutex<Session>,
    /// Tells this router's lanes that the others may take it for dead.
    pub(crate) cut_off: Notify,
}

#[derive(Default, Clone, Copy)]
enum Session {
    #[default]
    NeverHad,
    AnsweredAt(Instant),
    Ended,
}

/// For each router that one session has seen present, since when it has been absent and silent.
#[derive(Default)]
struct Witness(HashMap<String, Option<Instant>>);

impl Witness {
    /// Returns those that are now found gone, each once.
    fn call(&mut self, roll: Vec<(String, bool)>, hears_others: bool, now: Instant) -> Vec<String> {
        let (known, mut gone) = (std::mem::take(&mut self.0), Vec::new());
        for (router, is_present) in roll {
            let absent_since = match known.get(&router) {
                None if !is_present => continue,
                Some(since) if !is_present && hears_others => Some(since.unwrap_or(now)),
                _ => None,
            };
            if absent_since.is_some_and(|since| now >= since + GRACE) {
                gone.push(router);
            } else {
                self.0.insert(router, absent_since);
            }
        }
        gone
    }

    fn hear(&mut self, router: &str) {
        if let Some(absent_since) = self.0.get_mut(router) {
            *absent_since = None;
        }
    }
}

impl Engine {
    pub(crate) fn hear_from(&self, router: &str) {
        lock(&self.roll_call.witness).hear(router);
    }

    /// Runs for as long as the router does.
    pub(crate) async fn call_the_roll(self) {
        let attend = async {
            loop {
                if let Ok(Some(presence)) = self.store.appear(&self.router).await {
                    let Err(error) = self.attend(presence).await;
                    tracing::debug!(%error, "lost the session that shows this router to the others");
                    *lock(&self.roll_call.witness) = Witness::default();
                    *lock(&self.roll_call.own) = Session::Ended;
                }
                sleep(INTERVAL).await;
            }
        };
        tokio::join!(attend, self.speak_up_or_let_go());
    }

    async fn attend(&self, mut presence: Presence) -> switchyard_store::Result<std::convert::Infallible> {
        loop {
            let roll = presence.roll().await?;
            *lock(&self.roll_call.own) = Session::AnsweredAt(Instant::now());
            let gone = lock(&self.roll_call.witness).call(roll, self.can_scatter(), Instant::now());
            for router in gone {
                let lanes = presence.free_lanes_of(&router).await?;
                if lanes > 0 {
                    tracing::warn!(router, lanes, "freed the lanes of a router that is gone");
                }
            }
            sleep(INTERVAL).await;
        }
    }

    async fn speak_up_or_let_go(&self) {
        let mut was_cut_off = false;
        loop {
            sleep(INTERVAL / 2).await;
            let (is_in_doubt, has_ended) = match *lock(&self.roll_call.own) {
                Session::NeverHad => (false, false),
                Session::AnsweredAt(time) => (time.elapsed() > 2 * INTERVAL, false),
                Session::Ended => (true, true),
            };
            if is_in_doubt {
                self.tell_others(&Notice::Alive(self.router.clone()));
            }
            let is_cut_off = has_ended && !self.can_scatter();
            if !std::mem::replace(&mut was_cut_off, is_cut_off) && is_cut_off {
                self.roll_call.cut_off.notify_waiters();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One call each `INTERVAL`: the router is `p`resent, `a`bsent, absent and `h`eard, or absent while we are `d`eaf.
    /// Returns the calls that found it gone.
    fn found_gone(calls: &str) -> Vec<usize> {
        let (mut witness, start) = (Witness::default(), Instant::now());
        let finds = |&(turn, call): &(usize, char)| {
            if call == 'h' {
                witness.hear("r");
            }
            let roll = vec![("r".to_owned(), call == 'p')];
            !witness.call(roll, call != 'd', start + INTERVAL * turn as u32).is_empty()
        };
        calls.chars().enumerate().filter(finds).map(|(turn, _)| turn).collect()
    }

    #[test]
    fn a_router_is_found_gone_once_after_the_grace() {
        assert_eq!(found_gone("paaaaaaaaaaa"), [5]);
        assert_eq!(found_gone("paaaapaaaaa"), [10]);
    }

    #[test]
    fn one_that_this_session_never_saw_is_left_to_its_leases() {
        assert!(found_gone("aaaaaaaaaaaa").is_empty());
    }

    #[test]
    fn the_grace_starts_over_when_it_speaks_up_or_could_not_be_heard() {
        assert_eq!(found_gone("paaaahaaaa"), [9]);
        assert_eq!(found_gone("paaaadaaaaa"), [10]);
    }
}
