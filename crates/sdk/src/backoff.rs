use std::time::Duration;

const FIRST: Duration = Duration::from_millis(100);
/// An attempt that lasted this long worked. A peer that accepts and then hangs up is not retried at full speed.
const STABLE: Duration = Duration::from_secs(5);

/// Delays that double up to a limit, each shortened at random so that adapters do not return in step.
pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub fn up_to(longest: Duration) -> Self {
        Self { next: FIRST, longest }
    }

    /// The wait after an attempt that worked for `lasted`.
    pub fn after(&mut self, lasted: Duration) -> Duration {
        let delay = if lasted >= STABLE { FIRST } else { self.next };
        self.next = (delay * 2).min(self.longest);
        delay.mul_f64(rand::random_range(0.5..=1.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_to_its_limit_and_starts_over_after_a_stable_run() {
        let mut backoff = Backoff::up_to(Duration::from_millis(500));
        let brief = Duration::from_secs(1);
        for (lasted, most) in [(brief, 100), (brief, 200), (brief, 400), (brief, 500), (brief, 500), (STABLE, 100)] {
            assert!((most / 2..=most).contains(&backoff.after(lasted).as_millis()));
        }
    }
}
