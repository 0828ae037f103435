//! Which kind of no.

use switchyard_drop_protocol::{ClaimKey, Negative};
use switchyard_model::DropTerms;
use switchyard_store::{DepositId, Digest};

use crate::{
    DeadDrop, DropError, Result,
    books::{Books, block_of},
    ids::{IdKey, NamespaceTag},
    now,
    proof::Subject,
};

/// What to say of an id that the caller cannot have. `holder` is the claim key that the caller has proved.
pub(crate) fn negative_for(
    id: &DepositId,
    is_here: bool,
    holder: Option<ClaimKey>,
    id_keys: &[IdKey],
    terms: &DropTerms,
) -> Negative {
    let is_own = holder.is_some_and(|holder| id_keys.iter().any(|key| key.issued_to(id, holder)));
    if !is_own && NamespaceTag::of(id).is_concealed(terms) {
        Negative::Absent
    } else if is_here {
        Negative::Denied
    } else if id_keys.iter().any(|key| key.issued(id)) {
        Negative::Expired
    } else {
        Negative::Absent
    }
}

impl DeadDrop {
    /// This store's own, and those that imports and mirrors brought.
    pub(crate) async fn read_id_keys(&self) -> Result<Vec<IdKey>> {
        let books = self.read_mirroring().await?;
        let claimed = books.mirroring()?.unwrap_or_default().claims.into_iter().map(|claim| claim.key);
        let others = books.id_keys()?.into_iter().chain(claimed).map(IdKey::new);
        Ok([self.id_key.clone()].into_iter().chain(others).collect())
    }

    /// For an answer that says that something is not here. A store that is behind a mirror cannot know that.
    pub(crate) fn insist_on(&self, has_caught_up: bool) -> Result<()> {
        if !has_caught_up {
            self.metrics.behind.inc();
            return Err(DropError::Behind);
        }
        Ok(())
    }

    /// Read this before the mailbox's deposits. The other way round, one that came between would look like one gone.
    pub(crate) async fn read_past(&self, mailbox: Digest) -> Result<Books> {
        Ok(Books::open(self.engine.store().drop_accounts(vec![mailbox, block_of(&mailbox)]).await?, now())?)
    }

    pub(crate) async fn holds_anything(&self, mailbox: Digest) -> Result<bool> {
        Ok(!self.engine.store().deposits_in(mailbox, 0, false, 1, now()).await?.is_empty())
    }

    /// The answer to a failed proof. Nothing concealed is looked up, so not even the time that this takes can tell.
    pub(crate) async fn tell_stranger(
        &self,
        claim_key: ClaimKey,
        subject: Subject<'_>,
        terms: &DropTerms,
    ) -> Result<Negative> {
        let mut namespaces = subject.namespaces.iter().copied().chain(subject.ids.iter().map(NamespaceTag::of));
        if namespaces.all(|namespace| namespace.is_concealed(terms)) {
            return Ok(Negative::Absent);
        }
        let has_caught_up = self.has_caught_up().await?;
        let negative = self.look_for_stranger(claim_key, subject, terms).await?;
        self.insist_on(has_caught_up || negative == Negative::Denied).map(|()| negative)
    }

    async fn look_for_stranger(
        &self,
        claim_key: ClaimKey,
        Subject { namespaces, ids }: Subject<'_>,
        terms: &DropTerms,
    ) -> Result<Negative> {
        let (_turn, mut answer) = (self.query_turn().await, Negative::Absent);
        for namespace in namespaces.iter().filter(|namespace| !namespace.is_concealed(terms)) {
            let mailbox = namespace.mailbox(claim_key, self.engine.keys());
            let past = self.read_past(mailbox).await?.past_of(&mailbox)?;
            if self.holds_anything(mailbox).await? {
                return Ok(Negative::Denied);
            }
            answer = answer.max(past);
        }
        if ids.is_empty() {
            return Ok(answer);
        }
        // The claim key holds nothing, so the answer is about the ids alone.
        let ids: Vec<_> = ids.iter().copied().filter(|id| !NamespaceTag::of(id).is_concealed(terms)).collect();
        let id_keys = self.read_id_keys().await?;
        if !self.engine.store().deposits(&ids, now()).await?.is_empty() {
            return Ok(Negative::Denied);
        }
        Ok(ids.iter().map(|id| negative_for(id, false, None, &id_keys, terms)).fold(Negative::Absent, Negative::max))
    }
}

#[cfg(test)]
mod tests {
    use Negative::{Absent, Denied, Expired};
    use switchyard_drop_protocol::Hex;

    use super::*;

    #[test]
    fn only_its_holder_learns_of_a_concealed_id() {
        let (keys, owner, other) = ([IdKey::new([1; 16]), IdKey::new([2; 16])], Hex([3; 32]), Hex([4; 32]));
        let answers = |issuer: &IdKey, namespace| {
            let id = issuer.issue(uuid::Uuid::nil(), NamespaceTag::named(namespace), owner);
            [(false, Some(owner)), (false, Some(other)), (true, Some(other)), (true, None)]
                .map(|(is_here, holder)| negative_for(&id, is_here, holder, &keys, &DropTerms::default()))
        };
        assert_eq!(answers(&keys[1], "default"), [Expired, Expired, Denied, Denied]);
        assert_eq!(answers(&keys[0], "concealed"), [Expired, Absent, Absent, Absent]);
        assert_eq!(answers(&keys[0], "since-removed"), [Expired, Absent, Absent, Absent]);
        assert_eq!(answers(&IdKey::new([9; 16]), "default")[..2], [Absent, Absent]);
    }
}
