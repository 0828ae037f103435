//! Every limit of links and commands. `docs/limits.md` states them.

use std::time::Duration;

use serde::Serialize;
use switchyard_engine::Person;
use switchyard_model::{Endpoint, Period, Rate};

/// How long a code is good for, and how long the node tries to get a code or an answer out.
pub(crate) const CODE_LIFETIME: Duration = Duration::from_secs(15 * 60);
pub(crate) const CODE_DIGITS: usize = 6;
/// The wrong code that ends a challenge.
pub(crate) const MAX_WRONG_CODES: u8 = 5;
/// A command that has waited longer is not answered.
pub(crate) const COMMAND_LIFETIME: Duration = CODE_LIFETIME;
/// Longer than a command lives, so that a repeat always finds its receipt.
pub(crate) const RECEIPT_LIFETIME: Duration = Duration::from_secs(20 * 60);
pub(crate) const MAX_LINKS: u64 = 10_000;
/// It fits one packet of a LoRa mesh.
pub(crate) const MAX_ANSWER_BYTES: usize = 160;

/// Something that is counted, for the whole cluster.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub(crate) enum Allowance {
    /// Whoever forges a sender does not spend the answers of the real one.
    AnswersTo {
        sender: Person,
        is_authenticated: bool,
    },
    AnswersIn(Endpoint),
    AllAnswers,
    RequestsBy(Person),
    CodesTo(Person),
    AllRequests,
    /// The API has its own, so that strangers cannot lock the operator out.
    ApiCodesTo(Person),
    AllApiRequests,
}

impl Allowance {
    pub(crate) fn rates(&self) -> [Rate; 1] {
        let (messages, minutes) = match self {
            Self::AnswersTo { .. } => (8, 10),
            Self::AnswersIn(_) => (15, 10),
            Self::AllAnswers => (300, 10),
            Self::RequestsBy(_) | Self::CodesTo(_) | Self::ApiCodesTo(_) => (3, 60),
            Self::AllRequests | Self::AllApiRequests => (60, 60),
        };
        [Rate { messages: Some(messages), bytes: None, period: Some(Period::from_secs(minutes * 60)) }]
    }

    pub(crate) fn of_answer(sender: &Person, is_authenticated: bool, chat: &Endpoint) -> [Self; 3] {
        [Self::AnswersTo { sender: sender.clone(), is_authenticated }, Self::AnswersIn(chat.clone()), Self::AllAnswers]
    }

    pub(crate) fn of_chat_request([requester, target]: &[Person; 2]) -> [Self; 3] {
        [Self::RequestsBy(requester.clone()), Self::AllRequests, Self::CodesTo(target.clone())]
    }

    pub(crate) fn of_api_request([requester, target]: &[Person; 2]) -> [Self; 3] {
        [Self::ApiCodesTo(requester.clone()), Self::ApiCodesTo(target.clone()), Self::AllApiRequests]
    }
}
