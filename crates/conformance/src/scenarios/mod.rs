//! The checks that act on the adapter. Each returns what it saw, for the report.

mod extensions;
mod lifecycle;
mod sends;

use std::time::Duration;

use futures_util::future::BoxFuture;

use self::Setting::{Disruptive, Gentle, Greeted};
use crate::{
    topic::{Stop, Topic},
    trial::Trial,
};

type Outcome = Result<String, Stop>;

/// How long to watch for a thing that need not, or must not, happen.
const WATCH: Duration = Duration::from_millis(500);

#[derive(PartialEq, Eq)]
enum Setting {
    /// Takes a working adapter, and leaves it so.
    Gentle,
    /// Takes a working adapter, and uses it up.
    Disruptive,
    /// Takes a new one whose `hello` is not answered yet, and uses it up.
    Greeted,
}

pub(crate) struct Scenario {
    pub(crate) topic: Topic,
    setting: Setting,
    act: for<'t> fn(&'t mut Trial<'_>) -> BoxFuture<'t, Outcome>,
}

macro_rules! scenarios {
    ($($topic:ident, $setting:ident, $act:path;)+) => {
        /// In the order in which they run.
        pub(crate) const ALL: &[Scenario] =
            &[$(Scenario { topic: Topic::$topic, setting: $setting, act: |trial| Box::pin($act(trial)) }),+];
    };
}

scenarios! {
    Hello, Greeted, lifecycle::hello;
    Standby, Greeted, extensions::standby;
    Health, Gentle, extensions::health;
    Send, Gentle, sends::send;
    Burst, Gentle, sends::burst;
    MaxPayload, Gentle, sends::max_payload;
    Attachments, Gentle, sends::attachments;
    Direct, Gentle, sends::direct;
    UnknownKeys, Gentle, sends::unknown_keys;
    Repeat, Gentle, sends::repeat;
    Envelope, Gentle, sends::envelope;
    Parts, Gentle, sends::parts;
    Replies, Gentle, sends::replies;
    Ping, Gentle, lifecycle::ping;
    UnknownFrames, Gentle, extensions::unknown_frames;
    Shutdown, Disruptive, lifecycle::shutdown;
    Terminate, Disruptive, lifecycle::terminate;
    Disconnect, Disruptive, lifecycle::disconnect;
    Ack, Disruptive, extensions::resend;
    LeaseExpiry, Disruptive, extensions::lease_expiry;
    Drain, Disruptive, extensions::drain;
    Refusal, Greeted, lifecycle::refusal;
    PlainV1, Greeted, extensions::plain_v1;
}

impl Scenario {
    pub(crate) fn is_gentle(&self) -> bool {
        self.setting == Gentle
    }

    pub(crate) fn takes_working_adapter(&self) -> bool {
        self.setting != Greeted
    }

    pub(crate) async fn play(&self, trial: &mut Trial<'_>) -> Outcome {
        if self.takes_working_adapter() {
            trial.make_ready().await?;
        }
        (self.act)(trial).await
    }
}
