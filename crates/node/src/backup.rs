//! A lone node's backup: a folder with its store at one moment, its keys, its secrets and its files.

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, File, OpenOptions},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};
use switchyard_api::Action;
use switchyard_durable::Draft;
use switchyard_engine::Deed;
use switchyard_keys::{KeyFile, Keys};
use switchyard_model::layout::{DATABASE_FILE, SECRETS_FOLDER};
use switchyard_store::Store;

use crate::create_private_dir;

/// In the format of `sha256sum`. It is written last, so a backup that has it is whole.
const SUMS: &str = "SHA256SUMS";
const KEYS: &str = "keys";
const CONFIG: &str = "config";

#[derive(clap::Subcommand)]
pub enum BackupVerb {
    /// Copy a lone node's store, keys, secrets and files into a new folder; the node may be running
    Backup {
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Put a backup into a data directory that has no store, or with --database-url, into a new database
    Restore {
        #[arg(long = "in", value_name = "DIR")]
        from: PathBuf,
    },
}

pub struct Home {
    pub data_dir: PathBuf,
    pub keys_dir: PathBuf,
    pub config_paths: Vec<PathBuf>,
    pub database_url: Option<String>,
}

impl BackupVerb {
    pub async fn run(self, home: &Home) -> Result<()> {
        match self {
            Self::Backup { out } => back_up(home, &out).await,
            Self::Restore { from } => restore(home, &from).await,
        }
    }
}

fn say(text: impl std::fmt::Display) {
    let _nobody_reads = writeln!(io::stderr(), "{text}");
}

fn sum_of(path: &Path) -> Result<String> {
    let (mut file, mut hash, mut piece) = (File::open(path)?, Sha256::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut piece)? {
            0 => return Ok(hex::encode(hash.finalize())),
            length => hash.update(&piece[..length]),
        }
    }
}

fn create_private(path: &Path) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(path.with_file_name(""))?;
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
}

fn sync_folder_of(path: &Path) -> io::Result<()> {
    File::open(std::path::absolute(path)?.with_file_name(""))?.sync_all()
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    let copied = File::open(from).and_then(|mut source| {
        let mut target = create_private(to)?;
        io::copy(&mut source, &mut target)?;
        target.sync_all().and_then(|()| sync_folder_of(to))
    });
    copied.with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}

/// Relative to `root`, two levels deep, as a secret's name is.
fn files_below(root: &Path) -> Result<Vec<PathBuf>> {
    let mut all = Vec::new();
    for path in entries_of(root)? {
        all.extend(if path.is_dir() { entries_of(&path)? } else { vec![path] });
    }
    all.retain(|path| path.is_file());
    Ok(all.iter().filter_map(|path| Some(path.strip_prefix(root).ok()?.to_owned())).collect())
}

/// A folder that is absent has none.
fn entries_of(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries.and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()),
    };
    listed.with_context(|| format!("cannot list {}", folder.display()))
}

/// Each file besides the store, by its name in the backup.
fn belongings(home: &Home) -> Result<BTreeMap<PathBuf, PathBuf>> {
    let keys = KeyFile::ALL.iter().map(|key| (Path::new(KEYS).join(key.name()), home.keys_dir.join(key.name())));
    let folder = home.data_dir.join(SECRETS_FOLDER);
    let secrets =
        files_below(&folder)?.into_iter().map(|name| (Path::new(SECRETS_FOLDER).join(&name), folder.join(name)));
    let mut all: BTreeMap<_, _> = keys.filter(|(_, path)| path.exists()).chain(secrets).collect();
    for (number, path) in
        switchyard_config::files_in(&home.config_paths).into_iter().filter(|path| path.exists()).enumerate()
    {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let plain = Path::new(CONFIG).join(&*name);
        all.insert(
            if all.contains_key(&plain) { Path::new(CONFIG).join(format!("{number}-{name}")) } else { plain },
            path,
        );
    }
    Ok(all)
}

async fn back_up(home: &Home, out: &Path) -> Result<()> {
    ensure!(
        home.database_url.is_none(),
        "a cluster is backed up with pg_dump and a copy of its keys; see docs/backup.md"
    );
    let store = home.data_dir.join(DATABASE_FILE);
    ensure!(store.try_exists()?, "there is no {}; name the node with --config or --data-dir", store.display());
    Keys::load(&home.keys_dir, |_| false)
        .context("a backup is of no use without the keys; name them with --keys-dir")?;
    let is_new = fs::read_dir(out).map_or(true, |mut entries| entries.next().is_none());
    ensure!(is_new, "{} is not empty; name a new folder", out.display());

    say(format_args!("copying the store, up to {} MiB", store.metadata()?.len().div_ceil(1 << 20)));
    let copied = out.join(DATABASE_FILE);
    let file = create_private(&copied).with_context(|| format!("cannot write in {}", out.display()))?;
    switchyard_store::snapshot(&home.data_dir, &copied).await?;
    file.sync_all()?;
    let mut sums = format!("{}  {DATABASE_FILE}\n", sum_of(&copied)?);
    let files = belongings(home)?;
    for (name, path) in &files {
        copy(path, &out.join(name))?;
        sums += &format!("{}  {}\n", sum_of(&out.join(name))?, name.display());
    }
    Draft::holding(&out.join(SUMS), sums.as_bytes())?.replace()?;
    say(format_args!(
        "{} has the store and {} files; it holds the keys, so guard it as the node",
        out.display(),
        files.len()
    ));
    Ok(())
}

/// The names of its files, each of which is as it was written.
fn verified(backup: &Path) -> Result<Vec<PathBuf>> {
    let sums = fs::read_to_string(backup.join(SUMS)).with_context(|| {
        format!("{} is no backup, or one that was not finished: cannot read its {SUMS}", backup.display())
    })?;
    let mut names = Vec::new();
    for line in sums.lines().filter(|line| !line.is_empty()) {
        let is_inside =
            |(_, name): &(&str, &str)| Path::new(name).components().all(|it| matches!(it, Component::Normal(_)));
        let Some((sum, name)) = line.split_once("  ").filter(is_inside) else { bail!("its {SUMS} is damaged") };
        let found = sum_of(&backup.join(name)).with_context(|| format!("cannot read the backup's {name:?}"))?;
        ensure!(found == sum, "the backup's {name:?} is damaged; nothing was restored");
        names.push(PathBuf::from(name));
    }
    ensure!(names.iter().any(|name| name == Path::new(DATABASE_FILE)), "its {SUMS} lists no store");
    Ok(names)
}

/// The keys and secrets that are not in place yet. It never replaces one.
fn to_put_back(home: &Home, backup: &Path, names: &[PathBuf]) -> Result<Vec<(PathBuf, PathBuf)>> {
    let mut missing = Vec::new();
    for name in names {
        let place = match name.strip_prefix(KEYS) {
            Ok(key) => home.keys_dir.join(key),
            Err(_) if name.starts_with(SECRETS_FOLDER) => home.data_dir.join(name),
            Err(_) => continue,
        };
        match fs::read(&place) {
            Ok(there) => {
                ensure!(there == fs::read(backup.join(name))?, "{} is not the backup's; move it away", place.display())
            }
            Err(_) => missing.push((backup.join(name), place)),
        }
    }
    Ok(missing)
}

async fn restore(home: &Home, backup: &Path) -> Result<()> {
    let place = home.data_dir.join(DATABASE_FILE);
    let is_taken = home.database_url.is_none()
        && ["", "-wal"].iter().any(|end| home.data_dir.join(format!("{DATABASE_FILE}{end}")).exists());
    ensure!(
        !is_taken,
        "{} has a store; stop the node and move the folder away, or name another",
        home.data_dir.display()
    );
    say("checking the backup");
    let names = verified(backup)?;
    let missing = to_put_back(home, backup, &names)?;

    // The store is made ready aside, so that a restore that fails leaves none.
    create_private_dir(&home.data_dir)?;
    let aside = tempfile::tempdir_in(&home.data_dir)?;
    copy(&backup.join(DATABASE_FILE), &aside.path().join(DATABASE_FILE))?;
    let store = Store::open_sqlite(aside.path()).await?;
    let keys = switchyard_engine::found(&store, &backup.join(KEYS)).await?.keys;
    store.skip_delivery_ids().await?;
    let actor = format!("user:{}", rustix::process::getuid().as_raw());
    Deed::new(&actor, Action::DataCopied, "store", "restored from a backup").record(&store, &keys).await?;
    let is_whole = store.scrub_log().await?;
    store.close().await;
    drop(store);
    ensure!(is_whole, "the store's log could not be folded into it");

    missing.iter().try_for_each(|(from, to)| copy(from, to))?;
    match &home.database_url {
        Some(url) => {
            switchyard_store::copy_to_postgres(aside.path(), url, |table, rows| {
                say(format_args!("{table}: {rows} rows"))
            })
            .await?
        }
        None => fs::rename(aside.path().join(DATABASE_FILE), &place).and_then(|()| sync_folder_of(&place))?,
    }
    say(format_args!("restored node {}, with its keys in {}", keys.node_id(), home.keys_dir.display()));
    if names.iter().any(|name| name.starts_with(CONFIG)) {
        say(format_args!(
            "its configuration files are in {}; put them in place before the first start, or what is queued for their routes is dead-lettered",
            backup.join(CONFIG).display()
        ));
    }
    Ok(())
}
