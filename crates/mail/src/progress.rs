//! The outbox's state machine, up to the moment that a message leaves. No I/O.

use std::time::Duration;

use jiff::Timestamp;
use switchyard_mail_protocol::{OutboxFailure, OutboxState};
use switchyard_routing::after;

use crate::terms::DAY;

/// A request may have been lost, or have lapsed unanswered.
pub(crate) const ASK_AGAIN: Duration = DAY.saturating_mul(7);

/// How things stand for a message that has not left yet.
#[derive(Clone, Copy)]
pub(crate) struct Outlook {
    pub(crate) has_home: bool,
    pub(crate) may_sign: bool,
    pub(crate) has_handle: bool,
    pub(crate) has_passport: bool,
    /// When its recipient was last looked up, and whether that has been answered.
    pub(crate) asked: Option<(Timestamp, bool)>,
    pub(crate) deadline: Timestamp,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Send,
    /// Look its recipient up, and then ask for consent.
    Ask,
    Wait(OutboxState, Timestamp),
    Fail(OutboxFailure),
}

impl Outlook {
    pub(crate) fn step(self, now: Timestamp) -> Step {
        let has_route = self.asked.is_some_and(|(_, has_route)| has_route);
        match self.asked.map(|(at, _)| after(at, ASK_AGAIN)).filter(|again| now < *again) {
            _ if !self.has_home => Step::Fail(OutboxFailure::UnknownDomain),
            _ if !self.may_sign => Step::Fail(OutboxFailure::NoDelegation),
            _ if self.has_passport => Step::Send,
            _ if now >= self.deadline => {
                Step::Fail(if has_route { OutboxFailure::NoConsent } else { OutboxFailure::TimedOut })
            }
            Some(again) if has_route => Step::Wait(OutboxState::WaitingForPermission, again.min(self.deadline)),
            _ if !self.has_handle => Step::Fail(OutboxFailure::NoHandle),
            Some(again) => Step::Wait(OutboxState::WaitingForRoute, again.min(self.deadline)),
            None => Step::Ask,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_waits_for_a_passport_asks_weekly_and_gives_up_at_its_deadline() {
        let day = |number: u32| after(Timestamp::UNIX_EPOCH, DAY * number);
        let new = Outlook {
            has_home: true,
            may_sign: true,
            has_handle: true,
            has_passport: false,
            asked: None,
            deadline: day(30),
        };
        let asked = |on, has_route| Outlook { asked: Some((day(on), has_route)), ..new };
        assert_eq!(new.step(day(0)), Step::Ask);
        assert_eq!(asked(0, false).step(day(0)), Step::Wait(OutboxState::WaitingForRoute, day(7)));
        assert_eq!(asked(0, true).step(day(6)), Step::Wait(OutboxState::WaitingForPermission, day(7)));
        assert_eq!(asked(0, true).step(day(7)), Step::Ask);
        assert_eq!(asked(28, true).step(day(29)), Step::Wait(OutboxState::WaitingForPermission, day(30)));
        assert_eq!(asked(28, true).step(day(30)), Step::Fail(OutboxFailure::NoConsent));
        assert_eq!(Outlook { has_passport: true, has_handle: false, ..new }.step(day(3)), Step::Send);
    }
}
