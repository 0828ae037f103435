//! How far long work has got, on standard error.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

use crate::output::escape;

/// On a terminal it rewrites one line. Elsewhere it adds a line every few seconds, so that short work prints none.
pub(crate) struct Progress {
    is_terminal: bool,
    last_shown: Instant,
}

impl Progress {
    pub(crate) fn new() -> Self {
        Self { is_terminal: io::stderr().is_terminal(), last_shown: Instant::now() }
    }

    pub(crate) fn show(&mut self, state: impl Display) {
        let (interval, end) =
            if self.is_terminal { (Duration::from_millis(100), "\x1b[K\r") } else { (Duration::from_secs(5), "\n") };
        if self.last_shown.elapsed() >= interval {
            self.last_shown = Instant::now();
            let _nobody_reads = write!(io::stderr(), "{}{end}", escape(&state.to_string()));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_terminal {
            let _nobody_reads = write!(io::stderr(), "\x1b[K");
        }
    }
}
