use std::time::Duration;

use switchyard_model::RetryPolicy;

/// How long to wait after attempt number `attempt` (from 1) failed, or `None` if it was the last.
///
/// `dice` is a random number from 0 to 1 that places the wait within the policy's jitter.
pub fn retry_delay(policy: &RetryPolicy, attempt: u32, dice: f64) -> Option<Duration> {
    if attempt >= policy.max_attempts {
        return None;
    }
    let delay = policy.delays.get(attempt.saturating_sub(1) as usize).or(policy.delays.last())?.get();
    let factor = 1.0 + policy.jitter * (2.0 * dice - 1.0);
    Some(Duration::try_from_secs_f64(delay.as_secs_f64() * factor).unwrap_or(delay))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_the_schedule_repeats_its_end_and_gives_up() {
        let waits: Vec<_> =
            (1..=8).map(|n| retry_delay(&RetryPolicy::default(), n, 0.5).map(|d| d.as_secs())).collect();
        assert_eq!(waits, [Some(5), Some(30), Some(120), Some(600), Some(3600), Some(3600), Some(3600), None]);
    }

    #[test]
    fn jitter_spreads_both_ways() {
        let wait = |dice| retry_delay(&RetryPolicy::default(), 1, dice).unwrap().as_millis();
        assert_eq!((wait(0.0), wait(1.0)), (4000, 6000));
    }
}
