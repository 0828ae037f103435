//! Reading the node's own files again.

use std::path::PathBuf;

use switchyard_api::Reloaded;
use switchyard_config::Diagnostics;
use switchyard_engine::{Engine, Error};
use tokio::sync::Mutex;

use crate::problem::Problem;

/// Why the node keeps the configuration that it had.
#[derive(Debug, thiserror::Error)]
pub enum ReloadError {
    #[error(transparent)]
    Invalid(#[from] Diagnostics),
    #[error(transparent)]
    Engine(#[from] Error),
}

impl From<ReloadError> for Problem {
    fn from(error: ReloadError) -> Self {
        match error {
            ReloadError::Invalid(diagnostics) => diagnostics.into(),
            ReloadError::Engine(error) => error.into(),
        }
    }
}

/// Otherwise a reload that read the files earlier could finish later, and undo an edit.
pub(crate) static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());

/// Puts what `paths` now say in force, or else changes nothing.
pub async fn reload(engine: &Engine, paths: &[PathBuf], actor: &str) -> Result<Reloaded, ReloadError> {
    if paths.is_empty() {
        return Err(Error::Conflict("the node was started without --config, so it has no file to read".into()).into());
    }
    let (turn, engine, paths, actor) = (ONE_AT_A_TIME.lock().await, engine.clone(), paths.to_vec(), actor.to_owned());
    let failed = |error: tokio::task::JoinError| Error::Internal(error.to_string());
    // A task of its own, so that a client that hangs up cannot stop it halfway.
    let task = tokio::spawn(async move {
        let _turn = turn;
        let loaded = tokio::task::spawn_blocking(move || switchyard_config::load(&paths)).await.map_err(failed)??;
        let mut reloaded = engine.reload(loaded.config, &actor).await?;
        reloaded.warnings.extend(loaded.warnings.iter().map(ToString::to_string));
        Ok(reloaded)
    });
    task.await.map_err(failed)?
}
