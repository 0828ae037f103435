//! From what a peer sent to the engine's envelope.

use jiff::Timestamp;
use switchyard_federation_protocol::{Fault, Letter, Sender};
use switchyard_model::{
    Endpoint, Envelope, FED_ADAPTER, Location, MessageId, NodeId, Passage, Priority, SEALED_KIND, SecurityMode,
    SenderForm, Trail, Vouched,
    limits::{MAX_ATTACHMENT_LABEL_BYTES, MAX_NAME_BYTES, MAX_NATIVE_METADATA_BYTES},
};
use switchyard_routing::after;

use super::judge::Door;

const MAX_NOTE_BYTES: usize = 2 * MAX_ATTACHMENT_LABEL_BYTES;

fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

pub(super) fn note_of_missing_file(filename: &str) -> String {
    format!("[dropped {}: not carried between nodes]", cut(filename, MAX_ATTACHMENT_LABEL_BYTES))
}

/// An envelope that says nothing yet, and of which a node on the way learns no more.
pub(super) fn blank(id: MessageId, source: Endpoint, received_at: Timestamp) -> Envelope {
    let passage = Passage {
        id,
        route: source.peer_and_route().map(|(_, route)| route.to_owned()).unwrap_or_default(),
        mode: SecurityMode::Sealed,
        seal: None,
        gateways: Vec::new(),
        visited: Vec::new(),
        links: 0,
        hop_limit: 0,
        network: FED_ADAPTER.to_owned(),
        sender: SenderForm::Anonymous,
        signed: Vec::new(),
    };
    Envelope {
        id,
        source,
        sender: String::new(),
        kind: SEALED_KIND.to_owned(),
        body: String::new(),
        attachments: Vec::new(),
        notes: Vec::new(),
        priority: Priority::Normal,
        created_at: received_at,
        received_at,
        deadline: None,
        reply_to: None,
        trail: Trail::default(),
        native: Default::default(),
        native_id: None,
        location: None,
        vouched: Vouched { authenticated: false, signed: false, encrypted: true },
        passage: Some(passage.into()),
    }
}

/// An envelope, with its passage at hand.
pub(super) struct Draft {
    pub(super) envelope: Envelope,
    pub(super) passage: Passage,
}

impl Door<'_> {
    pub(super) fn draft(
        &self,
        id: MessageId,
        route: &str,
        gateways: Vec<(NodeId, Timestamp)>,
        expires_at: Timestamp,
    ) -> Result<Draft, Fault> {
        let source = Endpoint::fed(&self.peer.name, route).map_err(|_| Fault::Malformed)?;
        let mut envelope = blank(id, source, self.now.local);
        let mut passage = *envelope.passage.take().ok_or(Fault::Malformed)?;
        let names = gateways.iter().filter_map(|(gateway, _)| self.roster.with_id(*gateway)).map(|peer| &peer.name);
        passage.visited = names.filter(|name| **name != self.peer.name).chain([&self.peer.name]).cloned().collect();
        envelope.sender = format!("{}/", gateways.first().map_or(self.from, |origin| origin.0));
        envelope.deadline = Some(self.now.to_local(expires_at).min(after(self.now.local, self.peer.spec.max_ttl())));
        passage.gateways = gateways;
        Ok(Draft { envelope, passage })
    }
}

impl Draft {
    /// A sender is known by its origin's id and its name there, so no node can speak as another's people.
    pub(super) fn name_sender(&mut self, network: &str, sender: Sender) {
        let is_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if (1..=MAX_NAME_BYTES).contains(&network.len()) && network.chars().all(is_name) {
            network.clone_into(&mut self.passage.network);
        }
        let (form, name) = match sender {
            Sender::Anonymous => (SenderForm::Anonymous, String::new()),
            Sender::Alias(alias) => (SenderForm::Alias, alias),
            Sender::Native(name) => (SenderForm::Native, format!("{}:{name}", self.passage.network)),
        };
        self.passage.sender = form;
        self.envelope.sender.push_str(&name);
    }

    /// All but its files.
    pub(super) fn read(&mut self, letter: Letter) -> Result<(), Fault> {
        let Letter {
            network, sender, kind, body, notes, created_at, trail, vouched, reply_to, native, location, ..
        } = letter;
        self.name_sender(&network, sender);
        let (envelope, (authenticated, signed, encrypted)) = (&mut self.envelope, vouched);
        if let Some(json) = native {
            let parsed = Some(json)
                .filter(|it| it.len() <= MAX_NATIVE_METADATA_BYTES)
                .and_then(|it| serde_json::from_str(&it).ok());
            envelope.native = parsed.ok_or(Fault::Malformed)?;
        }
        (envelope.kind, envelope.body, envelope.created_at, envelope.reply_to) =
            (kind.trim().to_owned(), body, created_at, reply_to);
        envelope.notes.extend(notes.iter().map(|note| cut(note, MAX_NOTE_BYTES).to_owned()));
        envelope.trail = trail.parse().map_err(|_| Fault::Malformed)?;
        envelope.vouched = Vouched { authenticated, signed, encrypted };
        envelope.location = location.map(|(latitude, longitude, altitude)| Location { latitude, longitude, altitude });
        Ok(())
    }

    pub(super) fn finish(self) -> Envelope {
        Envelope { passage: Some(self.passage.into()), ..self.envelope }
    }
}
