//! Calling a configured URL, and what its answer means.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
    time::{Duration, SystemTime},
};

use hyper::{Method, StatusCode, header::RETRY_AFTER};
use jiff::Timestamp;
use switchyard_sdk::{Delivery, Outcome, Status, Transmit};
use tokio::time::{Instant, timeout};

use crate::{
    config::{Settings, Target},
    message,
    signature::{self, Signed},
};

const LONGEST_PAUSE: Duration = Duration::from_secs(86_400);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct Caller<'a> {
    settings: &'a Settings,
    status: &'a Status,
    /// Until when each webhook has asked not to be called.
    pauses: Mutex<HashMap<String, Instant>>,
}

/// Seconds, or a date.
fn retry_after(text: &str, now: SystemTime) -> Option<Duration> {
    let date = || Some(httpdate::parse_http_date(text.trim()).ok()?.duration_since(now).unwrap_or_default());
    let wait = text.trim().parse().ok().map(Duration::from_secs).or_else(date)?;
    Some(wait.clamp(SHORTEST_PAUSE, LONGEST_PAUSE))
}

/// With what an operator should hear of.
fn judge(status: StatusCode, pause: Option<Duration>) -> (Outcome, Option<String>) {
    let said = format!("it answered {status}");
    let outcome = match (status.as_u16(), pause) {
        (200..=299, _) => return (Outcome::transport_acknowledged(), None),
        (413, _) => return (Outcome::rejected("PAYLOAD_TOO_LARGE", said), None),
        (429 | 503, Some(wait)) => Outcome::unavailable(&said).after(wait),
        (400 | 422, _) => Outcome::rejected("SEND_FAILED", &said),
        (410, _) => Outcome::rejected("DESTINATION_UNKNOWN", &said),
        _ => Outcome::retry(&said).after(pause.unwrap_or_default()),
    };
    let remedy = if status.is_redirection() { "; no redirect is followed, so correct its `url`" } else { "" };
    (outcome, Some(said + remedy))
}

impl<'a> Caller<'a> {
    pub(crate) fn new(settings: &'a Settings, status: &'a Status) -> Self {
        Self { settings, status, pauses: Mutex::default() }
    }

    async fn call(&self, target: &Target, delivery: &Delivery) -> Result<(StatusCode, Option<Duration>), String> {
        let body = target.template.as_ref().map_or_else(|| message::write(delivery), |it| it.render(delivery));
        // Every node counts its deliveries from 1, and a receiver drops what has an id that it has seen.
        let id = format!("{}_{}", delivery.corr, delivery.message_id.as_deref().unwrap_or_default());
        let timestamp = Timestamp::now().as_second().to_string();
        let signed = target.secrets.sign(Signed { id: &id, timestamp: &timestamp, body: body.as_bytes() });
        let mut headers = target.headers.clone();
        let signed = (!target.secrets.is_empty()).then_some((signature::SIGNATURE, signed));
        for (name, value) in [(signature::ID, id), (signature::TIMESTAMP, timestamp)].into_iter().chain(signed) {
            headers.insert(name, value.parse().map_err(|_| "a header is malformed")?);
        }
        let answer = timeout(target.timeout, target.server.request(Method::POST, "", headers, body.into())).await;
        let answer = answer.map_err(|_| "it did not answer in time")?.map_err(|error| error.to_string())?;
        let pause = answer.response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        Ok((answer.response.status(), pause.and_then(|text| retry_after(text, SystemTime::now()))))
    }
}

impl Transmit for Caller<'_> {
    async fn transmit(&self, delivery: &Delivery) -> Outcome {
        let name = &delivery.endpoint;
        let Some(target) = self.settings.send.get(name) else {
            return Outcome::rejected("DESTINATION_UNKNOWN", "`send` has no such webhook");
        };
        let pauses = || self.pauses.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(wait) = pauses().get(name).and_then(|until| until.checked_duration_since(Instant::now())) {
            return Outcome::unavailable("it has asked for a pause").after(wait + Duration::from_millis(1));
        }
        let (outcome, problem) = match self.call(target, delivery).await {
            Ok((status, pause)) => {
                pauses()
                    .extend(pause.filter(|_| !status.is_success()).map(|wait| (name.clone(), Instant::now() + wait)));
                judge(status, pause)
            }
            Err(problem) => (Outcome::retry(&problem), Some(problem)),
        };
        self.status.set_problem(name, problem);
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_is_bounded() {
        let now = httpdate::parse_http_date("Wed, 21 Oct 2026 07:28:00 GMT").unwrap();
        let seconds = |text| retry_after(text, now).map(|wait| wait.as_secs());
        assert_eq!([" 120", "0", "99999999999"].map(seconds), [Some(120), Some(1), Some(86_400)]);
        assert_eq!(
            ["Wed, 21 Oct 2026 07:29:30 GMT", "Wed, 21 Oct 2015 07:28:00 GMT"].map(seconds),
            [Some(90), Some(1)]
        );
        assert_eq!(["soon", "-5", ""].map(seconds), [None; 3]);
    }
}
