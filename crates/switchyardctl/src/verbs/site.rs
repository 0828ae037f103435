//! Setting up a node on this machine: a new one, or one that takes a RelayFabric node's place.

mod old_links;

use std::{
    fs::{self, DirBuilder, OpenOptions},
    io::Write,
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, lchown},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use switchyard_api::{LinkImport, LinkRequest, LinksImported, Status};
use switchyard_client::{Client, Failure, Request};
use switchyard_keys::{KeyFile, Keys};
use switchyard_model::{
    Settings,
    layout::{ADMIN_SOCKET, DATABASE_FILE, RELAYFABRIC_DATABASE},
};

use crate::{
    exit::Found,
    output::{self, Format},
    progress::Progress,
    prompt,
    target::TargetArgs,
};

const IMPORTED_KEYS: [KeyFile; 3] = [KeyFile::Alias, KeyFile::Node, KeyFile::Sealed];
const LINKS_PER_REQUEST: usize = 200;

#[derive(clap::Subcommand)]
pub(crate) enum Verb {
    /// Write a first configuration, and make the node's keys
    Init {
        /// What the node calls itself [default: switchyard]
        #[arg(long, value_parser = prompt::name)]
        name: Option<String>,
        /// The file to write
        #[arg(long, value_name = "FILE", default_value = "/etc/relayfabric/relayfabric.yaml")]
        config: PathBuf,
        #[command(flatten)]
        home: Home,
    },
    /// Take over a RelayFabric node's keys and links, and so its aliases and its node id
    Import {
        /// Its data directory. Nothing in it is changed
        from: PathBuf,
        /// Replace this node's own alias key and identity; the old ones are kept beside them
        #[arg(long)]
        replace: bool,
        /// SQL that gives each link as ADAPTER:ID, ADAPTER:ID and a name, for a database whose table is not recognised
        #[arg(long, value_name = "SQL")]
        links_query: Option<String>,
        #[command(flatten)]
        home: Home,
    },
}

#[derive(clap::Args)]
pub(crate) struct Home {
    /// The node's data directory [default: /var/lib/relayfabric]
    #[arg(long, env = "SWITCHYARD_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Where it keeps its keys [default: the data directory]
    #[arg(long, env = "SWITCHYARD_KEYS_DIR", value_name = "DIR")]
    keys_dir: Option<PathBuf>,
}

impl Home {
    fn folders(self) -> Result<(PathBuf, PathBuf)> {
        let data_dir = std::path::absolute(self.data_dir.unwrap_or(Settings::default().data_dir))?;
        Ok((data_dir.clone(), self.keys_dir.unwrap_or(data_dir)))
    }
}

fn create_folder(path: &Path, mode: u32) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(mode).create(path);
    created.with_context(|| format!("cannot create {}; run this with sudo, or choose another place", path.display()))
}

fn write_new(path: &Path, mode: u32, content: &[u8]) -> Result<()> {
    let file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path);
    let written = file.and_then(|mut file| file.write_all(content).and_then(|()| file.sync_all()));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// Under sudo the keys would be root's, and the service could not read them.
fn give_keys_to_owner_of(keys_dir: &Path) -> Result<()> {
    let owner = keys_dir.metadata()?;
    let paths = KeyFile::ALL.iter().flat_map(|key| Path::new(key.name()).ancestors()).map(|name| keys_dir.join(name));
    let mut strays = paths.filter(|path| path.symlink_metadata().is_ok_and(|it| it.uid() != owner.uid()));
    Ok(strays.try_for_each(|path| lchown(path, Some(owner.uid()), Some(owner.gid())))?)
}

fn init(format: Format, name: Option<String>, config: &Path, home: Home) -> Result<()> {
    ensure!(!config.exists(), "{} is there already; edit it, or name another file with --config", config.display());
    let name = prompt::settle(name, "The node's name", &Settings::default().node_name, prompt::name)?;
    let (data_dir, keys_dir) = home.folders()?;
    create_folder(&std::path::absolute(config)?.with_file_name(""), 0o755)?;
    [&data_dir, &keys_dir].into_iter().try_for_each(|folder| create_folder(folder, 0o700))?;
    // A store that is there has its keys, and new ones would not open it.
    let node_id = Keys::load(&keys_dir, |_| !data_dir.join(DATABASE_FILE).exists())?.node_id().to_owned();
    give_keys_to_owner_of(&keys_dir)?;
    let text = format!(
        "# Add adapters and routes here and run `switchyardctl reload`, or use `switchyardctl plugin enable` and `apply`.\n\
         node:\n  name: {}\n  data_dir: {}\n",
        json!(name),
        json!(data_dir.to_str().context("the data directory's path is not UTF-8")?),
    );
    write_new(config, 0o644, text.as_bytes())?;
    let made = json!({"node": name, "node_id": node_id, "config": config, "data_dir": data_dir});
    let keys = if keys_dir == data_dir { String::new() } else { format!(" --keys-dir {}", keys_dir.display()) };
    output::print(&format.document(&made, |_| {
        let config = config.display();
        format!("wrote {config}\nnode id {node_id}\n\nStart it with `switchyardd --config {config}{keys}`, and then run `switchyardctl plugin enable NAME`.\n")
    })?)
}

/// Returns the node id that they give.
fn import_keys(from: &Path, keys_dir: &Path, may_replace: bool) -> Result<String> {
    let staged = tempfile::tempdir()?;
    create_folder(&staged.path().join("identity"), 0o700)?;
    let mut copies = Vec::new();
    for name in IMPORTED_KEYS.map(KeyFile::name) {
        let (source, place) = (from.join(name), keys_dir.join(name));
        let key = match fs::read(&source) {
            Err(error) if name == KeyFile::Sealed.name() && error.kind() == std::io::ErrorKind::NotFound => continue,
            read => read
                .with_context(|| format!("cannot read {}; is that RelayFabric's data directory?", source.display()))?,
        };
        write_new(&staged.path().join(name), 0o600, &key)?;
        match fs::read(&place).ok() {
            Some(own) if own.trim_ascii() == key.trim_ascii() => {}
            Some(_) if !may_replace => {
                bail!("this node has its own {name}; with --replace it gives up its aliases and its node id")
            }
            own => copies.push((place, key, own)),
        }
    }
    let keys =
        Keys::load(staged.path(), |_| true).with_context(|| format!("a key in {} is damaged", from.display()))?;
    for (place, key, own) in copies {
        create_folder(&place.with_file_name(""), 0o700)?;
        if own.is_some() {
            fs::rename(&place, place.with_extension(format!("key.replaced-{}", jiff::Timestamp::now().as_second())))?;
        }
        write_new(&place, 0o600, &key)?;
    }
    give_keys_to_owner_of(keys_dir)?;
    Ok(keys.node_id().to_owned())
}

async fn import_links(client: &mut Client, links: &[LinkRequest]) -> Result<LinksImported> {
    let (mut total, mut progress) = (LinksImported::default(), Progress::new());
    for (page, links) in links.chunks(LINKS_PER_REQUEST).enumerate() {
        let request = Request::post("/v1/identities/import", &LinkImport { links: links.to_vec() })?;
        let LinksImported { imported, already_present, refused } = client.call(&request).await?.parse()?;
        let renumbered = |line: String| {
            let (number, why) = line.split_once(':').unwrap_or(("0", &line));
            format!("{}:{why}", page * LINKS_PER_REQUEST + number.parse().unwrap_or(0))
        };
        (total.imported, total.already_present) = (total.imported + imported, total.already_present + already_present);
        total.refused.extend(refused.into_iter().map(renumbered));
        progress.show(format_args!("imported {} links", total.imported));
    }
    Ok(total)
}

pub(super) async fn run(target: TargetArgs, format: Format, verb: Verb) -> Result<()> {
    let (from, replace, links_query, (data_dir, keys_dir)) = match verb {
        Verb::Init { name, config, home } => return init(format, name, &config, home),
        Verb::Import { from, replace, links_query, home } => (from, replace, links_query, home.folders()?),
    };
    let node_id = import_keys(&from, &keys_dir, replace)?;
    output::note(format_args!("the keys are in {}, and give the node id {node_id}", keys_dir.display()));
    let links = old_links::read(&from.join(RELAYFABRIC_DATABASE), links_query).await?;

    let mut client = Client::new(target.or_socket(data_dir.join(ADMIN_SOCKET)).resolve()?);
    let is_running_with_them = match client.call(&Request::get("/v1/status")).await {
        Err(Failure::Unreachable { .. }) => false,
        answer => answer?.parse::<Status>()?.node_id == node_id,
    };
    if !is_running_with_them {
        ensure!(
            links.is_empty(),
            Found(format!("{} link(s) are left: start or restart the node, and run this again", links.len()))
        );
        output::note("the node uses them from its next start");
    }
    let outcome = import_links(&mut client, &links).await?;
    outcome.refused.iter().for_each(|line| output::warn(format_args!("link {line}")));
    let result = json!({"node_id": node_id, "links": outcome});
    output::print(&format.document(&result, |_| {
        format!("imported {} link(s); {} were here already\n", outcome.imported, outcome.already_present)
    })?)?;
    ensure!(outcome.refused.is_empty(), "{} link(s) were refused", outcome.refused.len());
    Ok(())
}
