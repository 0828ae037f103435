//! Times the round trip that a relay really gives, while it carries the load.

use std::{
    io::{Read, Write},
    net::SocketAddr,
    sync::mpsc::{self, RecvTimeoutError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use socket2::{Domain, Socket, Type};
use switchyard_model::LinkTransport;
use tokio::task::{JoinHandle, spawn_blocking};

use crate::measure::percentile;

const PAUSE: Duration = Duration::from_millis(50);
const DEADLINE: Duration = Duration::from_secs(5);
/// What timers and the wait for a core may add to the median.
const SLACK: Duration = Duration::from_millis(20);

/// It has a thread of its own, which ends when this is dropped.
pub(super) struct Probe {
    stop: mpsc::Sender<()>,
    samples: JoinHandle<Result<Vec<Duration>>>,
}

impl Probe {
    pub(super) fn start(transport: LinkTransport, echo: SocketAddr) -> Self {
        let (stop, stopped) = mpsc::channel();
        let samples = spawn_blocking(move || {
            let kind = if transport == LinkTransport::Quic { Type::DGRAM } else { Type::STREAM };
            let (mut socket, mut samples) = (Socket::new(Domain::for_address(echo), kind, None)?, Vec::new());
            socket.set_read_timeout(Some(DEADLINE))?;
            socket.connect(&echo.into())?;
            loop {
                let start = Instant::now();
                socket.write_all(&[0])?;
                socket.read_exact(&mut [0])?;
                samples.push(start.elapsed());
                if stopped.recv_timeout(PAUSE) != Err(RecvTimeoutError::Timeout) {
                    return Ok(samples);
                }
            }
        });
        Self { stop, samples }
    }

    /// The median, if it is the round trip that was meant.
    pub(super) async fn finish(self, meant: Duration) -> Result<Duration> {
        drop(self.stop);
        judge(self.samples.await?.context("a probe did not come back through the relay")?, meant)
    }
}

fn judge(mut samples: Vec<Duration>, meant: Duration) -> Result<Duration> {
    samples.sort_unstable();
    let (&least, median) = samples.first().zip(percentile(&samples, 50)).context("no probe was sent")?;
    ensure!(
        least >= meant && median <= meant + SLACK,
        "the relay's round trip should be {meant:?}, and was {least:.1?} at the least and {median:.1?} in the median"
    );
    Ok(median)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_short_round_trip_or_a_long_median_fails_the_run() {
        let judged =
            |millis: [u64; 3]| judge(millis.map(Duration::from_millis).into(), Duration::from_millis(200)).ok();
        assert_eq!(judged([900, 200, 220]), Some(Duration::from_millis(220)));
        assert_eq!(judged([202, 199, 202]), None);
        assert_eq!(judged([221, 200, 221]), None);
    }
}
