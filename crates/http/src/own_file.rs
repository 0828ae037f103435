//! Showing and replacing the node's own file, and its earlier revisions. All of it blocks on the file system.

use std::{
    fs::{self, DirBuilder},
    io::{self, ErrorKind},
    os::unix::fs::{DirBuilderExt, MetadataExt, fchown},
    path::{Path, PathBuf},
};

use axum::http::StatusCode;
use switchyard_api::{Action, ConfigApplied};
use switchyard_config::{Loaded, text_of};
use switchyard_durable::Draft;
use switchyard_engine::{Engine, Error, WrittenSecrets};
use switchyard_model::layout::REVISIONS_FOLDER;

use crate::{
    access::Caller,
    problem::{Problem, Result},
    reload::ONE_AT_A_TIME,
    routes::Context,
};

const REVISIONS: u8 = 5;

pub(crate) struct OwnFile {
    engine: Engine,
    all_paths: Vec<PathBuf>,
    path: PathBuf,
    data_dir: PathBuf,
}

/// A file's text, and the whole configuration with that text in it.
type Checked = (Vec<u8>, Loaded);

fn conflict(detail: String) -> Problem {
    Error::Conflict(detail).into()
}

/// Beside its place, whole and on disk.
fn draft(place: &Path, text: &[u8]) -> io::Result<Draft> {
    let draft = Draft::holding(place, text)?;
    if let Ok(old) = fs::metadata(place) {
        // Only root can, and for anybody else the file stays readable to the node.
        let _best_effort = fchown(draft.file(), Some(old.uid()), Some(old.gid()));
        draft.file().set_permissions(old.permissions())?;
    }
    draft.file().sync_all().map(|()| draft)
}

impl OwnFile {
    pub(crate) async fn with<T: Send + 'static>(
        context: &Context,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (engine, all_paths) = (context.engine.clone(), context.config_paths.clone());
        let data_dir = context.data_dir.clone();
        let find_and_work = move || {
            let mut files = switchyard_config::files_in(&all_paths);
            if files.len() > 1 {
                files.retain(|file| file.file_name().is_some_and(|name| name == "relayfabric.yaml"));
            }
            match <[_; 1]>::try_from(files) {
                Ok([path]) => work(&Self { engine, all_paths, path, data_dir }),
                Err(_) => Err(Problem::not_found(
                    "the node has no file, or several and not one relayfabric.yaml; use /v1/resources",
                )),
            }
        };
        tokio::task::spawn_blocking(find_and_work).await.map_err(Problem::internal)?
    }

    fn revision_path(&self, number: u8) -> PathBuf {
        self.data_dir.join(REVISIONS_FOLDER).join(format!("{number}.yaml"))
    }

    fn read(&self, revision: Option<u8>) -> Result<Vec<u8>> {
        let path = revision.map_or_else(|| self.path.clone(), |number| self.revision_path(number));
        fs::read(&path).map_err(|error| match (error.kind(), revision) {
            (ErrorKind::NotFound, Some(number)) => {
                Problem::not_found(format!("there is no revision {number}; up to {REVISIONS} are kept"))
            }
            _ => conflict(format!("cannot read {}: {error}", path.display())),
        })
    }

    fn secrets_in(&self, text: &str) -> Option<WrittenSecrets> {
        Some(WrittenSecrets::of(self.engine.keys(), &switchyard_config::written_resources(text.as_bytes())?))
    }

    pub(crate) fn show(&self, revision: Option<u8>) -> Result<String> {
        let text = text_of(&self.read(revision)?);
        let hidden = text.and_then(|text| Some(self.secrets_in(&text)?.hide_in(&text)));
        hidden.filter(|text| self.secrets_in(text).is_some_and(|left| left.is_empty())).ok_or_else(|| {
            conflict(
                "the file is not valid YAML, or holds a secret that cannot be hidden; read it on the node".to_owned(),
            )
        })
    }

    /// A stand-in may be for a secret in the file or in any of its revisions.
    pub(crate) fn check(&self, upload: Vec<u8>) -> Result<Checked> {
        if upload.trim_ascii().is_empty() {
            return Err(Problem::bad_request("the replacement is empty; send the whole file"));
        }
        let earlier = [None].into_iter().chain((1..=REVISIONS).map(Some));
        let known = earlier.filter_map(|revision| self.secrets_in(&text_of(&self.read(revision).ok()?)?));
        let written = text_of(&upload);
        let revealed = written.clone().map(|text| known.fold(text, |text, secrets| secrets.reveal_in(&text)));
        // Without a stand-in, the file is kept as it was saved.
        let text = revealed.filter(|text| Some(text) != written.as_ref()).map_or(upload, String::into_bytes);
        let mut loaded = switchyard_config::load_replacing(&self.all_paths, &self.path, &text)?;
        let none = WrittenSecrets::of(self.engine.keys(), []);
        loaded.config.resources.iter_mut().try_for_each(|resource| none.reveal(resource))?;
        self.keep_data_dir(&loaded)?;
        Ok((text, loaded))
    }

    pub(crate) fn check_revision(&self, number: u8) -> Result<Checked> {
        let text = self.read(Some(number))?;
        match switchyard_config::load_replacing(&self.all_paths, &self.path, &text) {
            Ok(loaded) => self.keep_data_dir(&loaded).map(|()| (text, loaded)),
            Err(faults) => Err(Problem::from(faults).with_status(StatusCode::CONFLICT)),
        }
    }

    /// At its next start the node would find no store and no keys, and make new ones.
    fn keep_data_dir(&self, next: &Loaded) -> Result<()> {
        let present = switchyard_config::load(&self.all_paths).ok().map(|loaded| loaded.config.settings.data_dir);
        match present.filter(|dir| *dir == self.data_dir && *dir != next.config.settings.data_dir) {
            Some(dir) => {
                Err(conflict(format!("node.data_dir must stay {}; to move it, stop the node first", dir.display())))
            }
            None => Ok(()),
        }
    }

    fn keep_as_revision(&self, text: &[u8]) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(self.data_dir.join(REVISIONS_FOLDER))?;
        let newest = draft(&self.revision_path(1), text)?;
        for number in (1..REVISIONS).rev().filter(|number| self.revision_path(*number).exists()) {
            fs::rename(self.revision_path(number), self.revision_path(number + 1))?;
        }
        newest.replace()
    }

    /// The new file is written before it is put in force, and takes the old one's place only then.
    pub(crate) async fn replace(
        context: &Context,
        caller: &Caller,
        check: impl FnOnce(&Self) -> Result<Checked> + Send + 'static,
    ) -> Result<ConfigApplied> {
        let _turn = ONE_AT_A_TIME.lock().await;
        let (draft, place, loaded) = Self::with(context, |file| {
            let (text, loaded) = check(file)?;
            let unwritable =
                |error| conflict(format!("cannot write beside {}: {error}; nothing was changed", file.path.display()));
            // A link stays a link.
            let place = file.path.canonicalize().map_err(unwritable)?;
            Ok((draft(&place, &text).map_err(unwritable)?, place, loaded))
        })
        .await?;
        let mut reloaded = context.engine.reload(loaded.config, &caller.principal.name).await?;
        caller.did(context, Action::ConfigChanged, place.display().to_string(), "replaced").await;
        Self::with(context, move |file| {
            let old = file.read(None)?;
            let unsaved =
                |error| Problem::internal(format!("it is in force until a restart, but was not saved: {error}"));
            file.keep_as_revision(&old).and_then(|()| draft.replace()).map_err(unsaved)
        })
        .await?;
        reloaded.warnings.extend(loaded.warnings.iter().map(ToString::to_string));
        reloaded.warnings.extend(
            reloaded
                .restart_required
                .iter()
                .map(|setting| format!("{setting} keeps its old value until the node restarts")),
        );
        let restart_required = Vec::from_iter(reloaded.restart_required.first().map(|_| "daemon".to_owned()));
        Ok(ConfigApplied { applied: true, restart_required, warnings: reloaded.warnings })
    }
}
