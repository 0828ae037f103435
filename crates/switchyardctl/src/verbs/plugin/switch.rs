//! Listing the installed plugins, and switching an adapter on or off.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use switchyard_api::{InstalledPlugins, PluginHealth, PluginStatus, ResourceList};
use switchyard_client::{Client, Request};
use switchyard_model::{Kind, Resource};
use tokio::time::{Instant, sleep};

use crate::{
    args::seconds,
    exit::Found,
    output::{self, Format, escape},
    progress::Progress,
    prompt,
    table::{Table, list, optional, word},
    verbs::{
        public::manifest,
        resources::{WriteArgs, write},
    },
};

#[derive(clap::Args)]
pub(crate) struct EnableArgs {
    /// An installed plugin, or an adapter that is disabled
    #[arg(value_parser = prompt::name)]
    plugin: String,
    /// The adapter's name in routes [default: the plugin's]
    #[arg(long, value_parser = prompt::name)]
    name: Option<String>,
    /// A setting of its config, as in channels.general.index=0; may be repeated. A value that is JSON is read as that
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = setting)]
    settings: Vec<(String, Value)>,
    /// A setting to remove from its config; may be repeated
    #[arg(long, value_name = "KEY")]
    unset: Vec<String>,
    /// How long to wait for it to be healthy; 0 does not
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = seconds)]
    wait: u32,
}

fn setting(text: &str) -> Result<(String, Value), &'static str> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| key.split('.').all(|part| !part.is_empty())).ok_or("write KEY=VALUE")?;
    Ok((key.to_owned(), serde_json::from_str(value).unwrap_or_else(|_| value.into())))
}

fn set(config: &mut Value, key: &str, value: Value) {
    let place = key.split('.').fold(config, |place, part| {
        if !place.is_object() {
            *place = json!({});
        }
        &mut place[part]
    });
    *place = value;
}

async fn installed(client: &mut Client) -> Result<InstalledPlugins> {
    client.call(&Request::get("/v1/plugins/installed")).await?.parse()
}

pub(super) async fn list_installed(mut client: Client, format: Format) -> Result<()> {
    format.show(&client.call(&Request::get("/v1/plugins/installed")).await?, |InstalledPlugins { plugins }| {
        let mut table = Table::new(["NAME", "VERSION", "MAY USE", "PROGRAM"]);
        for plugin in plugins {
            let uses = plugin.permissions.map_or("anything: no manifest".to_owned(), |it| {
                let kinds = [("network", it.network), ("serial", it.serial), ("bluetooth", it.bluetooth)];
                list(kinds.into_iter().filter(|(_, may)| *may).map(|(kind, _)| kind))
            });
            let uses = if plugin.problem.is_some() { String::new() } else { uses };
            table.row([&plugin.name, &optional(plugin.version), &uses, &optional(plugin.program.or(plugin.problem))]);
        }
        table.to_string()
    })
}

/// The Adapter of that name as a manifest, if there is one, and the generation that it was read from.
async fn present(client: &mut Client, name: &str) -> Result<(Option<Value>, u64)> {
    let ResourceList { items, generation } = client.call(&Request::get("/v1/resources")).await?.parse()?;
    let is_it = |resource: &Resource| resource.kind() == Kind::Adapter && resource.name() == name;
    Ok((items.iter().map(|item| &item.resource).find(|it| is_it(it)).map(|it| json!(it)), generation))
}

async fn apply(client: &mut Client, format: Format, adapter: &Value, generation: u64) -> Result<()> {
    let args = WriteArgs { dry_run: false, if_generation: Some(generation) };
    write(client, format, Request::post("/v1/resources", adapter)?, &args, &[]).await
}

pub(super) async fn enable(mut client: Client, format: Format, args: EnableArgs) -> Result<()> {
    let name = args.name.as_ref().unwrap_or(&args.plugin);
    let (adapter, generation) = present(&mut client, name).await?;
    if adapter.is_none() {
        let InstalledPlugins { plugins } = installed(&mut client).await?;
        match plugins.iter().find(|plugin| plugin.name == args.plugin).map(|plugin| &plugin.problem) {
            None => bail!(
                "relayfabric-{} is not installed on the node, which has: {}",
                args.plugin,
                list(plugins.iter().map(|it| &it.name))
            ),
            Some(Some(problem)) => bail!("{problem}"),
            Some(None) => {}
        }
    }
    let mut adapter = adapter.unwrap_or_else(|| manifest(Kind::Adapter, name, json!({"plugin": args.plugin})));
    ensure!(
        args.name.is_none() || adapter["spec"]["plugin"] == *args.plugin,
        "the adapter {name} runs something else; pick another --name"
    );
    set(&mut adapter, "spec.enabled", true.into());
    for key in &args.unset {
        let path = format!("/spec/config/{}", key.replace('~', "~0").replace('/', "~1").replace('.', "/"));
        let (parent, last) = (path.rsplit_once('/').unwrap_or_default().0, key.rsplit('.').next().unwrap_or(key));
        let removed = adapter.pointer_mut(parent).and_then(|parent| parent.as_object_mut()?.remove(last));
        removed.with_context(|| format!("the config of {name} has no {key}"))?;
    }
    args.settings.into_iter().for_each(|(key, value)| set(&mut adapter, &format!("spec.config.{key}"), value));
    apply(&mut client, format, &adapter, generation).await?;
    if args.wait == 0 {
        Ok(())
    } else {
        wait_for_health(&mut client, name, Duration::from_secs(args.wait.into())).await
    }
}

async fn wait_for_health(client: &mut Client, name: &str, patience: Duration) -> Result<()> {
    let (deadline, mut progress) = (Instant::now() + patience, Progress::new());
    loop {
        sleep(Duration::from_millis(250)).await;
        let mut all: BTreeMap<String, PluginStatus> = client.call(&Request::get("/v1/plugins")).await?.parse()?;
        let PluginStatus { health, detail, .. } = all.remove(name).unwrap_or_default();
        let state =
            format!("{name} is {}{}", word(health), detail.map(|it| format!(": {}", escape(&it))).unwrap_or_default());
        if health == PluginHealth::Healthy {
            drop(progress);
            output::note(state);
            return Ok(());
        }
        let remedy = "it stays enabled; run this again with --set or --unset to correct its config";
        ensure!(Instant::now() < deadline, Found(format!("{state}\n{remedy}")));
        progress.show(state);
    }
}

pub(super) async fn disable(mut client: Client, format: Format, name: &str) -> Result<()> {
    let (adapter, generation) = present(&mut client, name).await?;
    let mut adapter = adapter.with_context(|| format!("there is no adapter named {name}"))?;
    set(&mut adapter, "spec.enabled", false.into());
    apply(&mut client, format, &adapter, generation).await
}
