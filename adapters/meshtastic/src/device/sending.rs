//! When each packet goes to the radio, and what its answers mean. No I/O.

use std::time::Duration;

use switchyard_radio::{Job, Outbox};
use switchyard_sdk::{Delivery, Outcome};
use tokio::time::Instant;

use super::handshake::Profile;
use crate::{
    air::MOST_TRIES,
    config::Settings,
    draft::{Draft, PACE, To, fresh_id},
    listener::native_id,
    proto::{BROADCAST, Packet, QueueStatus},
};

/// Results can be lost. This is within the node's patience, and more than three tries take on all but the slowest presets.
const RESULT_TIMEOUT: Duration = Duration::from_secs(45);
/// Besides twice the packet's own time, a radio waits longer than this before it tries again.
const LEAST_RETRY_GAP: Duration = Duration::from_secs(4);
const DUTY_CYCLE_PAUSE: Duration = Duration::from_secs(120);
const BUSY_PAUSE: Duration = Duration::from_secs(10);
/// How often a packet that came too soon is handed over again.
const MOST_HANDOVERS: u8 = 3;

/// What a radio says of a packet, in a queue's status or a routing result.
mod code {
    pub(super) const OK: i32 = 0;
    pub(super) const NO_INTERFACE: i32 = 4;
    pub(super) const MAX_RETRANSMIT: i32 = 5;
    pub(super) const NO_CHANNEL: i32 = 6;
    pub(super) const TOO_LARGE: i32 = 7;
    pub(super) const DUTY_CYCLE_LIMIT: i32 = 9;
    /// This and the next are a queue's alone.
    pub(super) const QUEUE_FULL: i32 = 32;
    pub(super) const TRANSMITTER_OFF: i32 = 34;
    pub(super) const PKI_FAILED: i32 = 34;
    pub(super) const THEY_LACK_OUR_KEY: i32 = 35;
    pub(super) const TOO_SOON: i32 = 38;
    pub(super) const WE_LACK_THEIR_KEY: i32 = 39;
}

pub(super) struct Sending {
    draft: Draft,
    /// Of one transmission.
    time: Duration,
    /// Its id and when it was handed over, while the radio has it.
    packet: Option<(u32, Instant)>,
    handovers: u8,
    is_queued: bool,
    is_relayed: bool,
}

impl Sending {
    /// The radio does not say how often it transmitted, so this is the most that it has had time for.
    fn airtime_so_far(&self) -> Duration {
        let Some((_, since)) = self.packet else { return Duration::ZERO };
        self.time * MOST_TRIES.min(1 + since.elapsed().div_duration_f32(LEAST_RETRY_GAP + 2 * self.time) as u32)
    }

    fn delivered(&self, outcome: Outcome) -> Outcome {
        outcome.with_native_id(native_id(self.packet.map_or(0, |(id, _)| id)))
    }

    /// Without an acknowledgement it may still have arrived, and sending it again would repeat it.
    fn as_far_as_known(&self) -> Outcome {
        match (self.is_relayed, self.is_queued) {
            (true, _) => self.delivered(Outcome::transport_acknowledged()),
            (false, true) => self.delivered(Outcome::sent()),
            (false, false) => Outcome::retry("the radio did not say that it had taken it"),
        }
    }
}

pub(super) struct Sender<'a> {
    profile: &'a Profile,
    settings: &'a Settings,
    pub(super) outbox: Outbox<Sending>,
    free_at: Instant,
    is_queue_full: bool,
    is_at_duty_limit: bool,
}

impl<'a> Sender<'a> {
    pub(super) fn new(profile: &'a Profile, settings: &'a Settings) -> Self {
        let (outbox, free_at) = (Outbox::default(), Instant::now());
        Self { profile, settings, outbox, free_at, is_queue_full: false, is_at_duty_limit: false }
    }

    pub(super) fn trouble(&self) -> Option<String> {
        self.is_at_duty_limit
            .then(|| "the radio is at its region's duty cycle; messages will be tried again later".to_owned())
    }

    /// How long to go without a word from the radio. One whose queue is full is asked often.
    pub(super) fn patience(&self, usual: Duration) -> Duration {
        if self.is_queue_full { usual.min(PACE) } else { usual }
    }

    pub(super) fn next(&self) -> Option<(usize, Instant)> {
        self.outbox.next(self.free_at).filter(|_| !self.is_queue_full)
    }

    pub(super) fn take(&mut self, delivery: Delivery) {
        match Draft::of(&delivery, self.settings) {
            Ok(draft) => {
                let time = self.profile.air.time_of(&draft.data, matches!(draft.to, To::Node(_)));
                let sending = Sending { draft, time, packet: None, handovers: 0, is_queued: false, is_relayed: false };
                self.outbox.push(delivery, sending);
            }
            Err(refusal) => delivery.finish(*refusal),
        }
    }

    /// For a job that is due: the packet to hand over, unless the job ends here.
    pub(super) fn attend(&mut self, index: usize) -> Option<Packet> {
        let job = self.outbox.get_mut(index)?;
        let (to, channel) = match job.state.draft.to {
            To::Channel(place) => (BROADCAST, self.settings.channels.get(place)?.slot),
            To::Node(number) => (number, 0),
        };
        let outcome = if job.state.packet.is_some() {
            job.state.as_far_as_known()
        } else if job.delivery.has_expired() {
            Outcome::rejected("TTL_EXPIRED", "it expired while it waited for the radio")
        } else if !self.profile.can_transmit() || !self.profile.has_channel(channel) {
            Outcome::unavailable("the radio is not set up for it")
        } else {
            let (id, now) = (fresh_id(), Instant::now());
            (job.state.packet, job.state.handovers) = (Some((id, now)), job.state.handovers + 1);
            (job.used, job.due, self.free_at) = (job.state.time * MOST_TRIES, now + RESULT_TIMEOUT, now + PACE);
            return Some(Packet {
                // Without it, the radio keeps some errors to itself.
                from: self.profile.number,
                to,
                channel,
                decoded: Some(job.state.draft.data.clone()),
                id,
                hop_limit: self.settings.hop_limit.unwrap_or(self.profile.lora.hop_limit),
                want_ack: true,
                ..Packet::default()
            });
        };
        self.outbox.finish(index, &outcome);
        None
    }

    fn with_packet(&mut self, id: u32) -> Option<(usize, &mut Job<Sending>)> {
        let index = self.outbox.position(|job| job.state.packet.is_some_and(|(own, _)| own == id))?;
        Some((index, self.outbox.get_mut(index)?))
    }

    pub(super) fn queued(&mut self, status: &QueueStatus) {
        self.is_queue_full = status.free == 0;
        // The radio counts its pause from when it took the packet, which a slow link makes later than the hand-over.
        if self.with_packet(status.packet_id).is_some() {
            self.free_at = Instant::now() + PACE;
        }
        let own = self.profile.number;
        let Some((index, job)) = self.with_packet(status.packet_id) else { return };
        let refusal = match status.result {
            code::OK => return job.state.is_queued = true,
            code::QUEUE_FULL => Outcome::unavailable("the radio's queue is full").after(BUSY_PAUSE),
            code::TRANSMITTER_OFF => Outcome::unavailable("the radio's transmitter is off"),
            error => return self.routed(status.packet_id, own, error),
        };
        job.used = Duration::ZERO;
        self.outbox.finish(index, &refusal);
    }

    /// Takes a routing result that `from` has given for the packet `id`.
    pub(super) fn routed(&mut self, id: u32, from: u32, error: i32) {
        let is_own = from == self.profile.number;
        let Some((index, Job { state, used, due, stands_aside, .. })) = self.with_packet(id) else { return };
        let (is_addressee, is_direct) = (state.draft.to == To::Node(from), matches!(state.draft.to, To::Node(_)));
        let (outcome, airtime) = match error {
            code::OK if is_addressee => (state.delivered(Outcome::destination_acknowledged()), state.airtime_so_far()),
            code::OK if is_direct => return (state.is_relayed, *stands_aside) = (true, true),
            code::OK => (state.delivered(Outcome::transport_acknowledged()), state.airtime_so_far()),
            // Anybody who has heard the packet knows its id.
            _ if !is_own && !is_addressee => return,
            code::MAX_RETRANSMIT => {
                state.is_queued = true;
                (state.as_far_as_known(), *used)
            }
            code::TOO_SOON if is_own && state.handovers < MOST_HANDOVERS => {
                return (state.packet, state.is_queued, *used, *due) =
                    (None, false, Duration::ZERO, Instant::now() + PACE);
            }
            _ => (failure(error), if is_own { Duration::ZERO } else { state.airtime_so_far() }),
        };
        *used = airtime;
        self.is_at_duty_limit = is_own && error == code::DUTY_CYCLE_LIMIT;
        self.outbox.finish(index, &outcome);
    }

    /// A radio that has failed may have lost what it had queued, so that goes back to the node.
    pub(super) fn stop(&mut self, is_working: bool) {
        self.outbox.give_up_waiting(|job| match is_working || job.state.is_relayed {
            true => job.state.as_far_as_known(),
            false => Outcome::retry("the radio went away while it had it"),
        });
    }
}

fn failure(error: i32) -> Outcome {
    match error {
        code::DUTY_CYCLE_LIMIT => Outcome::unavailable("the radio is at its duty cycle").after(DUTY_CYCLE_PAUSE),
        code::TOO_SOON => Outcome::unavailable("the radio finds that texts come too fast").after(BUSY_PAUSE),
        code::TOO_LARGE => Outcome::rejected("PAYLOAD_TOO_LARGE", "it does not fit a packet"),
        code::NO_CHANNEL => Outcome::rejected("DESTINATION_UNKNOWN", "a radio lacks its channel"),
        code::NO_INTERFACE => Outcome::rejected("PLUGIN_UNAVAILABLE", "the radio has no interface to send it on"),
        code::PKI_FAILED => Outcome::rejected("IDENTITY_INVALID", "it could not be encrypted to that node"),
        code::THEY_LACK_OUR_KEY | code::WE_LACK_THEIR_KEY => {
            Outcome::retry("the two radios have not exchanged keys yet")
        }
        other => Outcome::retry(format!("the radio gave routing error {other}")),
    }
}
