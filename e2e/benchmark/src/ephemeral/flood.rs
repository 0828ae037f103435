//! Real devices that send as fast as they are answered, on a thread of their own.

use std::{
    cell::Cell,
    fmt,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::future::try_join_all;
use switchyard_ephemeral_client::{Device, Heard};
use switchyard_ephemeral_protocol::{Class, ScopeRef};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::{listening, realm, station::Station, typing};

const REALMS: usize = 8;
const SENDERS_PER_REALM: usize = 8;
/// By then the rates' allowance for a burst is spent.
const RAMP: Duration = Duration::from_secs(3);

/// Each a second.
pub(super) struct Counts([f64; 3]);

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [taken, refused, shown] = self.0;
        write!(f, "{taken:.0} signals a second taken, {shown:.0} shown and {refused:.0} refused")
    }
}

/// In each realm, the first device listens and the others send.
pub(super) struct Flood {
    /// In memory, so that the devices' counters do not take the disk that is measured.
    folder: TempDir,
    realms: Vec<ScopeRef>,
}

pub(super) struct Running(CancellationToken, JoinHandle<Result<Counts>>);

impl Flood {
    pub(super) async fn prepare(station: &Station) -> Result<Self> {
        let (folder, mut realms) = (tempfile::tempdir_in("/dev/shm").context("cannot use /dev/shm")?, Vec::new());
        for number in 0..REALMS {
            let mut devices = Vec::new();
            for index in 0..=SENDERS_PER_REALM {
                devices.push(station.device(&folder.path().join(format!("{number}-{index}")), index % 2).await?);
            }
            let (owner, senders) = devices.split_first_mut().context("a realm has no device")?;
            realms.push(realm(owner, senders).await?);
        }
        Ok(Self { folder, realms })
    }

    async fn pour(&self, stop: &CancellationToken) -> Result<Counts> {
        let counts: [Cell<u64>; 3] = Default::default();
        let open = |number: usize, index: usize| Device::open(&self.folder.path().join(format!("{number}-{index}")));
        let play = async |number: usize, index: usize, scope: &ScopeRef| -> Result<()> {
            let mut device = open(number, index)?;
            if index == 0 {
                let mut listener = listening(device).await?;
                loop {
                    let is_shown = matches!(listener.next().await?, Heard::Signal(_));
                    counts[2].update(|count| count + u64::from(is_shown));
                }
            }
            loop {
                let is_refused = device.send(scope, Class::Session, None, typing()).await.is_err();
                counts[usize::from(is_refused)].update(|count| count + 1);
            }
        };
        let play = &play;
        let parts = self.realms.iter().enumerate();
        let parts =
            parts.flat_map(|(number, scope)| (0..=SENDERS_PER_REALM).map(move |index| play(number, index, scope)));
        let counting = async {
            tokio::time::sleep(RAMP).await;
            counts.iter().for_each(|count| count.set(0));
            let began = Instant::now();
            stop.cancelled().await;
            began.elapsed().as_secs_f64()
        };
        let seconds = tokio::select! {
            seconds = counting => seconds,
            ended = try_join_all(parts) => return ended.and(Err(anyhow!("the flood has ended by itself"))),
        };
        ensure!(counts[2].get() > 0, "no signal of the flood was shown");
        Ok(Counts(counts.map(|count| count.get() as f64 / seconds)))
    }

    pub(super) async fn start(self) -> Result<Running> {
        let (stop, runtime) =
            (CancellationToken::new(), tokio::runtime::Builder::new_current_thread().enable_all().build()?);
        let running = Running(stop.clone(), thread::spawn(move || runtime.block_on(self.pour(&stop))));
        tokio::time::sleep(RAMP).await;
        Ok(running)
    }
}

impl Running {
    pub(super) fn stop(self) -> Result<Counts> {
        self.0.cancel();
        self.1.join().map_err(|_| anyhow!("the flood's thread has failed"))?
    }
}
