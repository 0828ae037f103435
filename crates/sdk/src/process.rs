//! An adapter as a program: environment, logging, signals and exit status.

use std::{
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
};

use serde::de::DeserializeOwned;
use serde_json::Value;
use switchyard_plugin_protocol::env;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::error;

use crate::{Adapter, BackendError, Target, serve, target::variable};

const SDK_VERSION: &str = env!("CARGO_PKG_VERSION");

/// The whole of an adapter's `main`. `build` gets the adapter's name and its parsed `config`.
///
/// The status is 0 after a drain, 1 if the node refuses the adapter, and 2 if it is set up wrongly. `--version`
/// prints the SDK's.
pub fn main<Config, A, E>(default_name: &str, build: impl FnOnce(&str, Config) -> Result<A, E>) -> ExitCode
where
    Config: DeserializeOwned,
    A: Adapter,
    E: Display,
{
    if std::env::args_os().nth(1).is_some_and(|argument| argument == "--version") {
        let _nobody_reads = writeln!(io::stdout(), "relayfabric-{default_name} (switchyard-sdk) {SDK_VERSION}");
        return ExitCode::SUCCESS;
    }
    start_logging();
    let name = variable(env::PLUGIN_NAME).unwrap_or_else(|| default_name.to_owned());
    let _span = tracing::error_span!("adapter", name).entered();

    let prepared = Target::from_env().map_err(|error| error.to_string()).and_then(|target| {
        let config = parse_config(&variable(env::PLUGIN_CONFIG).unwrap_or_else(|| "{}".to_owned()));
        let adapter = config.and_then(|config| build(&name, config).map_err(|error| error.to_string()));
        Ok((target, adapter.map_err(|problem| format!("bad configuration: {problem}"))?))
    });
    match prepared.map(|(target, adapter)| run(&name, &target, adapter)) {
        Ok(Ok(())) => ExitCode::SUCCESS,
        Ok(Err(failure)) => {
            error!("{failure}");
            ExitCode::FAILURE
        }
        Err(problem) => {
            error!("{problem}");
            let _the_log_has_it = variable(env::ERROR_FILE).map(|file| std::fs::write(file, problem));
            ExitCode::from(2)
        }
    }
}

/// Logs to standard error, as `RUST_LOG` and `SWITCHYARD_LOG_FORMAT` say. [`main`] calls this.
pub fn start_logging() {
    if let Err(problem) = switchyard_logs::start("info") {
        tracing::warn!("{problem}");
    }
}

/// Runs `work` on this thread, and has SIGTERM and SIGINT cancel `stop`. [`main`] calls this.
pub fn run_until_terminated(
    stop: &CancellationToken,
    work: impl Future<Output = Result<(), BackendError>>,
) -> Result<(), BackendError> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
            let (mut signal, stop) = (signal(kind)?, stop.clone());
            tokio::spawn(async move {
                signal.recv().await;
                stop.cancel();
            });
        }
        work.await
    });
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

fn run(name: &str, target: &Target, adapter: impl Adapter) -> Result<(), BackendError> {
    let stop = CancellationToken::new();
    if variable(env::SUPERVISED).is_some() {
        let stop = stop.clone();
        // The node holds the other end, so it closes even if the node is killed.
        std::thread::Builder::new().spawn(move || {
            io::copy(&mut io::stdin(), &mut io::sink()).ok();
            stop.cancel();
        })?;
    }
    run_until_terminated(&stop, async { Ok(serve(name, target, adapter, stop.clone()).await?) })
}

fn parse_config<Config: DeserializeOwned>(json: &str) -> Result<Config, String> {
    let config = match serde_json::from_str(json) {
        Ok(Value::Null) => Value::Object(serde_json::Map::new()),
        Ok(config @ Value::Object(_)) => config,
        Ok(_) => return Err(format!("{} must be a JSON object", env::PLUGIN_CONFIG)),
        Err(error) => return Err(format!("{} is not JSON: {error}", env::PLUGIN_CONFIG)),
    };
    serde_path_to_error::deserialize(config).map_err(|error| {
        let problem = error.inner().to_string();
        match problem.rsplit_once(", expected ") {
            // Serde quotes the value that it did not expect, which may be a secret.
            Some((found, expected)) if found.starts_with("invalid ") || found.starts_with("unknown variant") => {
                format!("`{}` must be {expected}", error.path())
            }
            _ if error.path().iter().len() == 0 || problem.starts_with("unknown field") => problem,
            _ => format!("`{}`: {problem}", error.path()),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Config {
        password: Option<String>,
    }

    #[test]
    fn a_bad_configuration_names_the_key_and_not_the_value() {
        let parse = parse_config::<Config>;
        assert_eq!(parse("null"), Ok(Config { password: None }));
        assert_eq!(parse(r#"{"password": 271828}"#).unwrap_err(), "`password` must be a string");
        assert_eq!(parse(r#"{"pasword": "x"}"#).unwrap_err(), "unknown field `pasword`, expected `password`");
        assert_eq!(parse(r#""271828""#).unwrap_err(), "RELAYFABRIC_PLUGIN_CONFIG must be a JSON object");
    }
}
