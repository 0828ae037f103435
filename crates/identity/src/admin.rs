//! What an operator does with links.

use std::time::Duration;

use jiff::Timestamp;
use switchyard_api::{
    ChallengeList, IdentityLink, LinkImport, LinkList, LinkQuery, LinkRequest, LinkStarted, LinksImported, MAX_BATCH,
    PendingChallenge,
};
use switchyard_engine::{Error, Pair, Person, Result};
use switchyard_store::{LinkChange, PairRow};

use crate::{
    Identities,
    books::{ChallengeState, Declined, Link},
    command::is_native_ref,
    ledger::{Concerns, challenge_id},
    limits::{Allowance, MAX_LINKS},
    name,
    scope::Origin,
};

/// Stands for each field of a row that cannot be opened, which is listed so that it can be erased.
const UNREADABLE: &str = "(unreadable)";

/// Why no link was started. It quotes no native identifier.
#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("too many codes have gone to one of these identities, or from the API; try again in {} s", .0.as_secs() + 1)]
    TooOften(Duration),
    #[error(transparent)]
    Other(#[from] Error),
}

impl From<Declined> for LinkError {
    fn from(declined: Declined) -> Self {
        Self::Other(match declined {
            Declined::TooOften(wait) => return Self::TooOften(wait),
            Declined::SameIdentity => Error::BadRequest("requester and target are the same identity".to_owned()),
            Declined::NameTaken => Error::Conflict("another link has this display_name, or one like it".to_owned()),
            Declined::Full => Error::Conflict(format!("the node has its {MAX_LINKS} links")),
        })
    }
}

/// No character of a native identifier is shown: four digits of a phone number can be enough to tell whose it is.
pub(crate) fn masked(person: &Person) -> String {
    format!("{}:****", person.adapter)
}

fn parse_person(field: &str, text: &str) -> Result<Person> {
    match text.split_once(':') {
        Some((adapter, native_ref)) if is_native_ref(native_ref) => {
            Ok(Person { adapter: adapter.to_owned(), native_ref: native_ref.to_owned() })
        }
        _ => Err(Error::BadRequest(format!("{field} is not an identity; write it as ADAPTER:NATIVE_ID"))),
    }
}

fn parse_pair(request: &LinkRequest) -> Result<Pair> {
    let sides = [parse_person("requester", &request.requester)?, parse_person("target", &request.target)?];
    let name =
        name::check(&request.display_name).map_err(|error| Error::BadRequest(format!("display_name: {error}")))?;
    Ok(Pair { sides, name })
}

impl Identities {
    pub async fn links(&self, LinkQuery { after, limit }: &LinkQuery) -> Result<LinkList> {
        if limit.is_some_and(|limit| !(1..=MAX_BATCH).contains(&(limit as usize))) {
            return Err(Error::BadRequest(format!("limit must be from 1 to {MAX_BATCH}")));
        }
        let place =
            |cursor: &str| cursor.split_once('.').and_then(|(at, id)| Some((at.parse().ok()?, id.parse().ok()?)));
        let malformed = || Error::BadRequest("after is not the `next` of an earlier page".to_owned());
        let after = after.as_deref().map(|cursor| place(cursor).ok_or_else(malformed)).transpose()?;
        let mut rows = self.engine.store().links().await?;
        rows.retain(|row| Some((row.at.as_millisecond(), row.id)) > after);
        let rest = rows.split_off(limit.map_or(rows.len(), |limit| rows.len().min(limit as usize)));
        let next =
            rows.last().filter(|_| !rest.is_empty()).map(|last| format!("{}.{}", last.at.as_millisecond(), last.id));
        let shown = |row: &PairRow| {
            let [a, b, display_name] = match self.engine.open_pair(row) {
                Some(Pair { sides: [a, b], name }) => [masked(&a), masked(&b), name],
                None => [UNREADABLE; 3].map(str::to_owned),
            };
            IdentityLink { id: row.id, a, b, display_name, verified_at: row.at }
        };
        Ok(LinkList { links: rows.iter().map(shown).collect(), next })
    }

    pub async fn challenges(&self) -> Result<ChallengeList> {
        let shown = |row: &PairRow| {
            let state = self.engine.open_pair::<ChallengeState>(row);
            let target = state.map_or(UNREADABLE.to_owned(), |state| masked(&state.pair.sides[1]));
            PendingChallenge { id: row.id, target, expires_at: row.at }
        };
        let pending = self.engine.store().link_challenges(Timestamp::now()).await?;
        Ok(ChallengeList { pending_count: pending.len() as u64, challenges: pending.iter().map(shown).collect() })
    }

    /// Sends each side a code.
    pub async fn start_link(&self, request: LinkRequest) -> std::result::Result<LinkStarted, LinkError> {
        let pair = self.checked(request).await?;
        let allowances = Allowance::of_api_request(&pair.sides).into();
        let mut tx = self.engine.store().begin_links().await.map_err(Error::from)?;
        let mut books =
            self.load(&mut tx, Concerns { asker: &pair.sides[0], name: Some(&pair.name), allowances }).await?;
        let id = challenge_id(rand::random());
        books.request_from_api(id, pair)?;
        self.commit(tx, &self.store_changes(&books)).await.map_err(Error::after_write)?;
        if let Some(challenge) = books.challenges.iter().find(|challenge| challenge.id == id) {
            let unsent = |error| Error::Unknown(format!("a code could not be queued ({error})"));
            self.send_codes(challenge).await.map_err(unsent)?;
        }
        Ok(LinkStarted { challenge_id: id })
    }

    async fn checked(&self, request: LinkRequest) -> Result<Pair> {
        let Pair { sides, name } = parse_pair(&request)?;
        let served = self.engine.served();
        if !served.settings().identity_linking {
            return Err(Error::Conflict("linking is off, since privacy.identity_linking is false".to_owned()));
        }
        let opted_in = "`identityMode: linked` or `commands: [link]`";
        if !served.routes_in_force().any(|route| Origin::Api.is_invited_by(route)) {
            return Err(Error::Conflict(format!("linking is off, since no route has {opted_in}")));
        }
        for (field, side) in ["requester", "target"].into_iter().zip(&sides) {
            if !served.routes_in_force().any(|route| Origin::Api.may_reach(route, &side.adapter)) {
                return Err(Error::BadRequest(format!("the adapter of {field} is on no route with {opted_in}")));
            }
            if self.engine.sends_direct(&side.adapter).await? == Some(false) {
                return Err(Error::Conflict(format!("the adapter of {field} cannot send a code by direct message")));
            }
        }
        Ok(Pair { sides, name })
    }

    /// Takes links over from a node that this one replaces. It is safe to repeat.
    pub async fn import(&self, LinkImport { links }: LinkImport) -> Result<LinksImported> {
        if links.len() > MAX_BATCH {
            return Err(Error::BadRequest(format!("an import may have {MAX_BATCH} links")));
        }
        let mut outcome = LinksImported::default();
        for (index, request) in links.iter().enumerate() {
            match self.import_one(request).await {
                Ok(true) => outcome.imported += 1,
                Ok(false) => outcome.already_present += 1,
                Err(Error::BadRequest(why)) => outcome.refused.push(format!("{}: {why}", index + 1)),
                Err(error) => return Err(error),
            }
        }
        Ok(outcome)
    }

    async fn import_one(&self, request: &LinkRequest) -> Result<bool> {
        let pair = parse_pair(request)?;
        let mut tx = self.engine.store().begin_links().await?;
        let concerns = Concerns { asker: &pair.sides[0], name: Some(&pair.name), allowances: Vec::new() };
        let mut books = self.load(&mut tx, concerns).await?;
        let is_target_linked = tx.link_of(pair.sides[1].key(self.engine.keys())).await?.is_some();
        let is_new = books.adopt(Link { id: challenge_id(rand::random()), pair }, is_target_linked);
        let is_new = is_new.map_err(|why| Error::BadRequest(why.to_owned()))?;
        tx.commit(&self.store_changes(&books)).await.map_err(Error::after_write).map(|()| is_new)
    }

    /// Erases a link with the challenges of both its sides, or one challenge.
    pub async fn unlink(&self, id: i64) -> Result<()> {
        let mut tx = self.engine.store().begin_links().await?;
        let changes = match tx.link(id).await? {
            Some(link) => link.sides.map(LinkChange::EraseAllOf).into(),
            None if tx.challenge(id).await?.is_some() => vec![LinkChange::EraseChallenge(id)],
            None => return Err(Error::NotFound("there is no link or challenge with this id".to_owned())),
        };
        self.commit(tx, &changes).await.map_err(Error::after_write)
    }
}
