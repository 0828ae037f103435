//! The command lane.
//!
//! A command's effects and its receipt are one transaction, and its answers follow. If the router dies between them, the
//! command comes again, finds its receipt, changes nothing, and says what had not been said.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use switchyard_api::Action;
use switchyard_engine::{Answer, Audience, Deed, Dispatch, Error, Outcome, Pair, Person, Result, Served};
use switchyard_model::{COMMAND_ADAPTER, ChatCommand, Endpoint, Envelope, IdentityMode, Progress, Reason, SenderTag};
use switchyard_routing::{RouteEntry, Spoken, World, after};
use switchyard_store::{Digest, LinkChange};

use crate::{
    Identities,
    admin::masked,
    books::{Books, Proof},
    command::Command,
    ledger::{Concerns, challenge_id, to_person},
    limits::{Allowance, COMMAND_LIFETIME, RECEIPT_LIFETIME},
    name,
    scope::Origin,
    words::{self, Appearance, LinkOutcome},
};

#[derive(Default, Serialize, Deserialize)]
struct Receipt {
    link: Option<LinkOutcome>,
    is_answered: bool,
}

/// One command, and who sent it where.
struct Asked<'a> {
    served: &'a Served,
    envelope: &'a Envelope,
    command: Command<'a>,
    sender: Person,
    /// The route that answers this command in this chat. Without one, only a code or `/unlink` counts.
    route: Option<&'a RouteEntry>,
}

impl Asked<'_> {
    /// The routes from this chat that list a command.
    fn routes_with(&self, command: ChatCommand) -> impl Iterator<Item = &RouteEntry> {
        let routes = self.served.routes().routes_from(&self.envelope.source).map(|(route, _)| route);
        routes.filter(move |route| route.spec.commands.contains(&command))
    }

    fn is_authenticated(&self) -> bool {
        self.envelope.vouched.authenticated && !self.sender.native_ref.is_empty()
    }

    fn allowances(&self) -> [Allowance; 3] {
        Allowance::of_answer(&self.sender, self.is_authenticated(), &self.envelope.source)
    }
}

impl Identities {
    pub(crate) async fn serve_commands(self) {
        let is_wanted = |served: &Served| served.routes().names_destination(|to| *to == Endpoint::commands());
        let service = self.clone();
        self.engine.serve_lane(COMMAND_ADAPTER, is_wanted, move |commands| service.clone().carry(commands)).await;
    }

    async fn carry(self, commands: Vec<Dispatch>) -> Vec<Answer> {
        let (mut answers, mut is_stalled) = (Vec::with_capacity(commands.len()), false);
        for dispatch in commands {
            let outcome = if is_stalled { Outcome::Unavailable } else { self.outcome_of(&dispatch).await };
            // The rest wait too, so that an `/unlink` does not overtake a code.
            is_stalled = outcome == Outcome::Unavailable;
            answers.push(Answer::of(dispatch.id, outcome));
        }
        answers
    }

    async fn outcome_of(&self, dispatch: &Dispatch) -> Outcome {
        let served = self.engine.served();
        let parsed =
            dispatch.whole.as_ref().and_then(|whole| Some((&whole.envelope, Spoken::of(&whole.envelope.body)?)));
        let Some((envelope, spoken)) = parsed else { return Outcome::Rejected(Reason::Unreadable) };
        let command = Command::of(&spoken);
        let sender = Person { adapter: envelope.source.adapter().to_owned(), native_ref: envelope.sender.clone() };
        let route = (served.routes().routes_from(&envelope.source).map(|(route, _)| route))
            .find(|route| *route.name == *dispatch.route && route.spec.commands.contains(&spoken.command));
        match self.obey(&Asked { served: &served, envelope, command, sender, route }).await {
            Ok(()) => Outcome::Delivered(Progress::DestinationAcknowledged),
            Err(Error::Unavailable(_) | Error::Unknown(_)) => Outcome::Unavailable,
            Err(Error::NodeFull) => Outcome::Rejected(Reason::QueueFull),
            Err(error) => {
                tracing::warn!(%error, "cannot answer a chat command");
                Outcome::Rejected(Reason::SendFailed)
            }
        }
    }

    async fn obey(&self, asked: &Asked<'_>) -> Result<()> {
        let wanted = match &asked.command {
            Command::Request { target, name } => Some(self.wanted_pair(asked, target, *name).await?),
            _ => None,
        };
        let pair = wanted.as_ref().and_then(|wanted| wanted.as_ref().ok());
        let of_request = pair.into_iter().flat_map(|pair| Allowance::of_chat_request(&pair.sides));
        let allowances = of_request.chain(asked.allowances()).collect();
        let concerns = Concerns { asker: &asked.sender, name: pair.map(|pair| pair.name.as_str()), allowances };

        let key = self.key_of(asked, "receipt");
        let mut tx = self.engine.store().begin_links().await?;
        let earlier = tx.records(&[key]).await?.remove(&key);
        let mut books = self.load(&mut tx, concerns).await?;
        let linked_before: Vec<_> = books.links.iter().map(|link| link.id).collect();
        let receipt = match earlier {
            Some(state) => serde_json::from_slice(&state).unwrap_or_default(),
            None => self.decide(asked, wanted, &mut books),
        };
        let mut changes = self.store_changes(&books);
        // A command that is over the limits writes nothing, so a flood of them does not grow the store.
        if changes.is_empty() {
            drop(tx);
        } else {
            let state = serde_json::to_vec(&receipt).unwrap_or_default();
            changes.push(LinkChange::PutRecord { key, state, forget_at: after(books.now, RECEIPT_LIFETIME) });
            self.commit(tx, &changes).await?;
            self.engine.audit(deeds(&asked.sender, &linked_before, &books)).await;
        }
        self.notify(asked, &receipt, &books).await?;
        if receipt.is_answered { self.answer(asked, &receipt, &books).await } else { Ok(()) }
    }

    /// The link that a request asks for, if the configuration allows it.
    async fn wanted_pair(
        &self,
        asked: &Asked<'_>,
        target: &Person,
        name: Option<&str>,
    ) -> Result<std::result::Result<Pair, LinkOutcome>> {
        if !asked.served.routes_in_force().any(|route| Origin::Chat.may_reach(route, &target.adapter))
            || self.engine.sends_direct(&target.adapter).await? == Some(false)
        {
            return Ok(Err(LinkOutcome::NetworkNotLinkable));
        }
        let name = name.map_or_else(|| Ok(name::made_up(self.number_of(asked, "name"))), name::check);
        Ok(name.map(|name| Pair { sides: [asked.sender.clone(), target.clone()], name }).map_err(LinkOutcome::BadName))
    }

    /// A code and `/unlink` take effect even when there are no answers left, so that a flood cannot block them.
    fn decide(
        &self,
        asked: &Asked<'_>,
        wanted: Option<std::result::Result<Pair, LinkOutcome>>,
        books: &mut Books,
    ) -> Receipt {
        let Asked { envelope, sender, route, .. } = asked;
        let is_fresh = after(envelope.received_at, COMMAND_LIFETIME) > books.now;
        let link = match (&asked.command, wanted) {
            (Command::Help | Command::Status | Command::Who | Command::Routes, _) => None,
            _ if !asked.is_authenticated() => Some(LinkOutcome::NotAuthenticated),
            (Command::Unlink, _) => Some(LinkOutcome::Unlinked { had_any: books.unlink(sender) }),
            _ if !is_fresh => None,
            (Command::Code(code), _) => Some(LinkOutcome::Proof(books.prove(sender, code, |id| self.code(id, sender)))),
            _ if route.is_none() => None,
            (_, Some(Ok(pair))) => {
                let requested = books.request_from_chat(challenge_id(self.number_of(asked, "challenge")), pair);
                Some(requested.map_or_else(LinkOutcome::Declined, |()| LinkOutcome::Requested))
            }
            (_, Some(Err(refusal))) => Some(refusal),
            (_, None) => Some(LinkOutcome::Usage),
        };
        // Outside a route's chats, the confirmation of a link is its answer.
        let is_owed_in_private =
            link.is_some_and(|link| link.was_expected() && link != LinkOutcome::Proof(Proof::Linked));
        let is_owed = is_fresh && (route.is_some() || is_owed_in_private);
        Receipt { link, is_answered: is_owed && books.spend(&asked.allowances()).is_ok() }
    }

    /// Sends the code that a request calls for, or tells both sides of a new link.
    async fn notify(&self, asked: &Asked<'_>, receipt: &Receipt, books: &Books) -> Result<()> {
        match (receipt.link, books.link_of(&asked.sender)) {
            (Some(LinkOutcome::Requested), _) => {
                let id = challenge_id(self.number_of(asked, "challenge"));
                if let Some(challenge) = books.challenges.iter().find(|challenge| challenge.id == id) {
                    self.send_codes(challenge).await?;
                }
            }
            (Some(LinkOutcome::Proof(Proof::Linked)), Some(link)) => {
                for side in &link.pair.sides {
                    self.confirm(link.id, side).await?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    async fn answer(&self, asked: &Asked<'_>, receipt: &Receipt, books: &Books) -> Result<()> {
        let (chat, person) = (Audience::Chat(asked.envelope.source.clone()), to_person(&asked.sender));
        let (to, text) = match (receipt.link, asked.route, &asked.command) {
            (Some(outcome), Some(_), _) => (chat, outcome.text()),
            (Some(outcome), None, _) => (person, outcome.text()),
            (None, Some(_), Command::Help) => {
                (chat, words::help(|command| asked.routes_with(command).next().is_some()))
            }
            (None, Some(route), Command::Status) => (chat, self.status(asked.served, route)),
            (None, Some(_), Command::Routes) => (chat, routes(asked)),
            (None, Some(route), Command::Who) => {
                let appearance = self.appearance(asked, route, books);
                // A direct message to a sender who may be forged would go to anyone that the forger names.
                let is_private =
                    asked.is_authenticated() && self.engine.sends_direct(&asked.sender.adapter).await? == Some(true);
                match appearance.in_private(&route.name).filter(|_| is_private) {
                    Some(text) => (person, text),
                    None => (chat, appearance.in_public().to_owned()),
                }
            }
            _ => return Ok(()),
        };
        self.say(to, text, self.key_of(asked, "answer")).await
    }

    fn status(&self, served: &Served, route: &RouteEntry) -> String {
        let world = self.engine.world(served);
        let is_up = |to: &Endpoint| to.is_pulled() || to.is_drop() || world.is_up(to.lane());
        let destinations = route.spec.destinations.iter();
        let networks: BTreeSet<_> = destinations.map(|to| (to.adapter(), to.peer(), is_up(to))).collect();
        let up = networks.iter().filter(|(.., is_up)| *is_up).count();
        words::status(!route.missing_policies.is_empty(), up, networks.len())
    }

    /// The most open of the ways in which the route would show a message from the asker, policies included.
    fn appearance(&self, asked: &Asked<'_>, route: &RouteEntry, books: &Books) -> Appearance {
        let world = self.engine.world(asked.served);
        let message = Envelope { body: "text".to_owned(), ..asked.envelope.clone() };
        let copies = asked.served.routes().plan(&message, &world);
        let sent = copies.iter().filter(|copy| copy.route.name == route.name && copy.refused.is_none());
        let presentations: Vec<_> = sent.map(|copy| &copy.treatment.presentation).collect();
        let mode = match &presentations[..] {
            [] => Some(route.spec.identity_mode),
            some => some.iter().filter(|it| it.shows_sender()).map(|it| it.identity_mode).min(),
        };
        let alias = world.alias(asked.envelope, &route.name);
        match (route.spec.render.tag, mode) {
            (SenderTag::None, _) | (_, None) => Appearance::Untagged,
            (_, Some(IdentityMode::Anonymous)) => Appearance::Anonymous,
            (_, Some(IdentityMode::Pseudonymous)) => Appearance::Alias(alias),
            (_, Some(IdentityMode::Linked)) => {
                Appearance::Linked(books.link_of(&asked.sender).map_or(alias, |link| link.pair.name.clone()))
            }
        }
    }

    /// The same at each repeat of a command.
    fn key_of(&self, asked: &Asked<'_>, purpose: &str) -> Digest {
        self.engine.keys().digest([b"command".as_slice(), purpose.as_bytes(), asked.envelope.id.0.as_bytes()])
    }

    fn number_of(&self, asked: &Asked<'_>, purpose: &str) -> u64 {
        u128::from_be_bytes(self.key_of(asked, purpose)) as u64
    }
}

/// They name the sender's network, and never the sender.
fn deeds(sender: &Person, linked_before: &[i64], books: &Books) -> Vec<Deed> {
    let actor = masked(sender);
    let deed = |id: i64, how| Deed::new(&actor, Action::IdentityChanged, format!("link {id}"), how);
    let erased = linked_before.iter().filter(|id| books.links.iter().all(|link| link.id != **id));
    let verified = books.links.iter().filter(|link| !linked_before.contains(&link.id));
    erased.map(|id| deed(*id, "erased")).chain(verified.map(|link| deed(link.id, "verified"))).collect()
}

fn routes(asked: &Asked<'_>) -> String {
    let mut listed = Vec::new();
    for route in asked.routes_with(ChatCommand::Routes) {
        let others = route.spec.destinations.iter().filter(|to| **to != asked.envelope.source).map(Endpoint::adapter);
        let protocols: BTreeSet<_> =
            others.map(|name| asked.served.adapter(name).map_or(name, |spec| spec.protocol(name))).collect();
        listed.push((&*route.name, Vec::from_iter(protocols)));
    }
    words::routes(&listed)
}
