//! A made-up message from the command line.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::Value;
use switchyard_api::{PolicyTest, TestAdapter, TestAttachment, TestMessage, TestReply};
use switchyard_model::{Endpoint, Location, Priority, Vouched};

use crate::{
    args::{location, one_of, security},
    verbs::send::read_stdin,
};

#[derive(clap::Args)]
pub(super) struct MessageArgs {
    /// The endpoint that the message comes from, of any adapter, such as mqtt:chat
    source: Option<Endpoint>,
    /// Its text, or - for standard input
    #[arg(allow_negative_numbers = true)]
    text: Option<String>,
    /// Its sender's native identity [default: someone, or api at an api: endpoint]
    #[arg(long, value_name = "NAME")]
    sender: Option<String>,
    /// The sender's alias, in place of the one that the keys give
    #[arg(long)]
    alias: Option<String>,
    /// The name on the sender's verified link [default: no link]
    #[arg(long, value_name = "NAME")]
    linked: Option<String>,
    /// Its type [default: text]
    #[arg(long = "type", alias = "kind", value_name = "TYPE")]
    kind: Option<String>,
    /// The priority that it claims [default: normal]
    #[arg(short, long, ignore_case = true, value_parser = one_of(Priority::ALL, Priority::as_str))]
    priority: Option<Priority>,
    /// When it arrives, such as 2026-01-05T23:00-08:00 [default: now]
    #[arg(long)]
    time: Option<String>,
    /// Native metadata, such as rssi=-90; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = native)]
    native: Vec<(String, Value)>,
    /// Its position, in degrees and metres
    #[arg(long, value_name = "LAT,LON[,ALT]", allow_hyphen_values = true, value_parser = location)]
    location: Option<Location>,
    /// What its adapter vouches for: none, or any of authenticated,signed,encrypted [default: the Adapter's vouches]
    #[arg(long, value_name = "LIST", value_parser = security)]
    security: Option<Vouched>,
    /// An attachment, such as map.png:20000; no file is read; may be repeated
    #[arg(long = "attachment", value_name = "NAME:BYTES[:MIME]", value_parser = attachment)]
    attachments: Vec<TestAttachment>,
    /// It answers a message that came from this endpoint
    #[arg(long, value_name = "ENDPOINT")]
    reply_source: Option<Endpoint>,
    /// The native identity of that message's sender
    #[arg(long, value_name = "NAME", requires = "reply_source")]
    reply_sender: Option<String>,
    /// Suppose that these adapters are up
    #[arg(long, value_name = "ADAPTER", value_delimiter = ',')]
    up: Vec<String>,
    /// Suppose that these adapters are down
    #[arg(long, value_name = "ADAPTER", value_delimiter = ',')]
    down: Vec<String>,
    /// Suppose that an adapter carries just these: text, attachments, location, reactions, replies and a number of
    /// bytes, as in mesh=location,200; may be repeated
    #[arg(long, value_name = "ADAPTER=LIST", value_parser = capabilities)]
    carries: Vec<(String, TestAdapter)>,
}

impl MessageArgs {
    pub(super) fn into_test(self) -> Result<PolicyTest> {
        if let Some(both) = self.up.iter().find(|name| self.down.contains(name)) {
            anyhow::bail!("{both} cannot be both up and down");
        }
        let mut adapters: BTreeMap<_, _> = self.carries.into_iter().collect();
        for (names, is_up) in [(self.up, true), (self.down, false)] {
            names.into_iter().for_each(|name| adapters.entry(name).or_default().up = Some(is_up));
        }
        let message = TestMessage {
            source: self.source.context("name the message's source, or give --expect")?,
            body: if self.text.as_deref() == Some("-") { read_stdin()? } else { self.text.unwrap_or_default() },
            sender: self.sender,
            alias: self.alias,
            linked: self.linked,
            kind: self.kind,
            priority: self.priority,
            time: self.time,
            native: self.native.into_iter().collect(),
            location: self.location,
            security: self.security,
            attachments: self.attachments,
            reply: self.reply_source.map(|source| TestReply { source, sender: self.reply_sender }),
        };
        Ok(PolicyTest { message, adapters, drafts: Vec::new() })
    }
}

/// A value is JSON if it can be, and otherwise text.
fn native(text: &str) -> Result<(String, Value), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it like rssi=-90")?;
    Ok((key.to_owned(), serde_json::from_str(value).unwrap_or_else(|_| value.into())))
}

fn attachment(text: &str) -> Result<TestAttachment, &'static str> {
    const FORM: &str = "write it like map.png:20000 or map.png:20000:image/png";
    let typed = text.rsplit_once(':').filter(|(_, mime)| mime.contains('/'));
    let (filename, size) = typed.map_or(text, |(rest, _)| rest).rsplit_once(':').ok_or(FORM)?;
    let guessed = || mime_guess::from_path(filename).first_or_octet_stream().to_string();
    Ok(TestAttachment {
        filename: filename.to_owned(),
        mime: typed.map_or_else(guessed, |(_, mime)| mime.to_owned()),
        size: size.trim().parse().map_err(|_| FORM)?,
    })
}

fn capabilities(text: &str) -> Result<(String, TestAdapter), String> {
    let (name, list) = text.split_once('=').ok_or("write it like mesh=location,200")?;
    let words: Vec<_> = list.split(',').map(str::trim).collect();
    let mut max_payload = 0;
    for word in words.iter().filter(|word| !["text", "attachments", "location", "reactions", "replies"].contains(word))
    {
        let unknown = |_| format!("{word:?} is none of text, attachments, location, reactions, replies or a number");
        max_payload = word.parse().map_err(unknown)?;
    }
    let has = |word| Some(words.contains(&word));
    let adapter = TestAdapter {
        up: None,
        attachments: has("attachments"),
        location: has("location"),
        reactions: has("reactions"),
        replies: has("replies"),
        max_payload: Some(max_payload),
    };
    Ok((name.trim().to_owned(), adapter))
}
