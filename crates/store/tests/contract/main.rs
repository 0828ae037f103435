//! What every store promises. Each test runs once on SQLite and once on Postgres, in a database of its own.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

/// Makes two tests of each `async fn(Rig)`. One that is left out of the list is reported as dead code.
macro_rules! on_both_engines {
    ($($test:ident),+ $(,)?) => {
        on_both_engines!(@sqlite $($test)+);
        on_both_engines!(@postgres $($test)+);
    };
    (@$engine:ident $($test:ident)+) => {
        mod $engine {$(
            #[tokio::test]
            async fn $test() {
                super::$test(crate::rig::Rig::on(crate::rig::Place::$engine().await).await).await;
            }
        )+}
    };
}

mod airtime;
mod authority;
mod catalog;
mod claims;
mod commit;
mod dedup;
mod deposits;
mod drop_changes;
mod housekeeping;
mod inspection;
mod leases;
mod ledger;
mod links;
mod mail;
mod opening;
mod quotas;
mod readers;
mod rig;
