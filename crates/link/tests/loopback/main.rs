//! Links on loopback, through the public API.

// `clippy.toml` exempts only the functions that are marked as tests.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

/// Runs each of the named async functions, which take a transport, as a test on both.
macro_rules! on_both_transports {
    ($($test:ident),* $(,)?) => {
        on_both_transports!(@in quic, Quic, $($test)*);
        on_both_transports!(@in noise, Noise, $($test)*);
    };
    (@in $module:ident, $transport:ident, $($test:ident)*) => {
        mod $module {
            $(
                #[tokio::test]
                async fn $test() {
                    crate::support::in_time(super::$test(switchyard_model::LinkTransport::$transport)).await;
                }
            )*
        }
    };
}

mod admission;
mod closing;
mod dialling;
mod frames;
mod noise_wire;
mod quic_paths;
mod relay;
mod support;
