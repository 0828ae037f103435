//! This station's accounts and devices, which only its operators write.

use std::time::Duration;

use jiff::Timestamp;
use switchyard_api::Action;
use switchyard_engine::{Deed, Error, Result};
use switchyard_ephemeral_protocol::{
    Account, AccountId, Card, CoreId, Device, DeviceId, DeviceSummary, Devices, NewDevice, Time,
};

use crate::{
    Relay,
    books::{Holder, Spent},
    edits::ensure,
};

pub(crate) const MAX_DEVICES: usize = 8192;
const MAX_PER_ACCOUNT: usize = 32;
const MAX_LABEL_BYTES: usize = 200;
const YEAR: Duration = Duration::from_secs(365 * 86_400);

fn only_card(text: &str) -> Result<Card> {
    let cards = Card::find_all(text).map_err(|why| Error::BadRequest(why.to_owned()))?;
    <[_; 1]>::try_from(cards).map(|[card]| card).map_err(|_| Error::BadRequest("give one card at a time".to_owned()))
}

impl Holder {
    /// A device that is authorised already is renewed. `is_confirmed` is whether the operator has named the account.
    fn authorize(&mut self, card: &Card, until: Time, is_confirmed: bool, now: Timestamp) -> Result<()> {
        let (account, leaf) = (&mut self.account, card.leaf());
        // A dead one is listed for as long as it would have lived, and then until its place is needed.
        if account.devices.len() == MAX_PER_ACCOUNT {
            account.devices.retain(|it| now < it.valid_until.get() || it.device_id == card.device_id);
        }
        if let Some(known) = account.device(&card.device_id) {
            ensure(known.key == card.key, "another device has this id")?;
        } else {
            let principal = &card.account_id.principal_id;
            // Anybody can make a card that names any account.
            let is_founder = account.devices.is_empty() && *principal == CoreId::of_key(&card.key);
            ensure(
                is_confirmed || is_founder,
                format!("the card would join the account {principal}; name it if that is meant"),
            )?;
            ensure(account.devices.len() < MAX_PER_ACCOUNT, format!("an account may have {MAX_PER_ACCOUNT} devices"))?;
        }
        account.devices.retain(|device| device.device_id != card.device_id);
        account.devices.push(Device {
            device_id: leaf.device_id,
            key: leaf.key,
            authorization_ref: leaf.authorization_ref,
            generation: account.generation,
            valid_until: until,
            revoked: false,
        });
        self.labels.retain(|id, _| account.device(id).is_some());
        Ok(())
    }
}

impl Relay {
    fn summaries(&self, holder: &Holder) -> Vec<DeviceSummary> {
        let summary = |device: &Device| DeviceSummary {
            device_id: device.device_id.clone(),
            account_id: holder.account.account_id.clone(),
            state: holder.account.state_of(device, Timestamp::now()),
            valid_until: device.valid_until,
            label: holder.labels.get(&device.device_id).cloned(),
            reference: self.reference(&device.device_id),
        };
        holder.account.devices.iter().map(summary).collect()
    }

    pub(crate) async fn audit(&self, actor: &str, what: &str, id: &(impl ToString + Sync), detail: impl ToString) {
        let deed = Deed::new(actor, Action::SignalsChanged, format!("{what} {}", self.reference(id)), detail);
        self.engine.audit([deed]).await;
    }

    pub async fn devices(&self) -> Result<Devices> {
        let holders = self.list::<Holder>(Some(self.parent_key(&self.terms()?.own.id))).await?;
        let mut devices: Vec<_> = holders.iter().flat_map(|holder| self.summaries(holder)).collect();
        devices.sort_by(|one, other| one.device_id.cmp(&other.device_id));
        Ok(Devices { devices })
    }

    pub async fn authorize_device(&self, new: NewDevice, actor: &str) -> Result<DeviceSummary> {
        let (terms, card, now) = (self.terms()?, only_card(&new.card)?, Timestamp::now());
        let (id, life) = (&card.account_id, new.valid_for.map_or(YEAR, |period| period.get()));
        let faults = [
            (id.station_id != terms.own.id, format!("the card is for the station {}", id.station_id)),
            (
                new.principal_id.as_ref().is_some_and(|it| *it != id.principal_id),
                "the card names another account".into(),
            ),
            (life.is_zero() || life > 10 * YEAR, "a device is valid for over 0 and up to 3650d".into()),
            (
                new.label.as_ref().is_some_and(|it| it.len() > MAX_LABEL_BYTES),
                format!("a label may have {MAX_LABEL_BYTES} bytes"),
            ),
        ];
        if let Some((_, why)) = faults.into_iter().find(|(is_so, _)| *is_so) {
            return Err(Error::BadRequest(why));
        }
        let mut books = self.change().await?;
        let is_spent = books.get::<Spent>(&card.device_id).await?.is_some();
        ensure(!is_spent, "this device was revoked or fenced off; set it up anew")?;
        let mut others = books.list::<Holder>(&terms.own.id).await?;
        let known = others.extract_if(.., |it| it.account.account_id == *id).next();
        let account = Account { account_id: id.clone(), generation: 0, devices: Vec::new() };
        let mut holder = known.unwrap_or(Holder { account, labels: Default::default() });
        ensure(
            others.iter().all(|it| it.account.device(&card.device_id).is_none()),
            "another account has this device",
        )?;
        holder.authorize(&card, Time::of(now).plus(life), new.principal_id.is_some(), now)?;
        holder.labels.extend(new.label.map(|label| (card.device_id.clone(), label)));
        let count: usize = others.iter().chain([&holder]).map(|it| it.account.devices.len()).sum();
        ensure(count <= MAX_DEVICES, format!("a station may have {MAX_DEVICES} devices; erase an account"))?;
        books.put(&holder).await?;
        books.commit().await?;
        self.audit(actor, "device", &card.device_id, "authorised").await;
        self.summaries(&holder).pop().ok_or_else(|| Error::Internal("the device has gone".to_owned()))
    }

    /// For good. It takes effect here at once, and at each peer when that hears of it or stops believing this station.
    pub async fn revoke_device(&self, id: &DeviceId, actor: &str) -> Result<()> {
        let (terms, mut books) = (self.terms()?, self.change().await?);
        let holder = books.list::<Holder>(&terms.own.id).await?.into_iter().find(|it| it.account.device(id).is_some());
        let mut holder = holder.ok_or_else(|| Error::NotFound("this station has no such device".to_owned()))?;
        holder.account.devices.iter_mut().for_each(|device| device.revoked |= device.device_id == *id);
        books.put(&Spent(id.clone())).await?;
        books.put(&holder).await?;
        books.commit().await?;
        self.audit(actor, "device", id, "revoked").await;
        Ok(())
    }

    /// Fences off all its devices. With `erase` it forgets their labels too, and the account itself once it is in no scope.
    /// Until then, owners must be able to see that its devices are dead.
    pub async fn reset_account(&self, principal_id: CoreId, erase: bool, actor: &str) -> Result<()> {
        let id = AccountId { principal_id, station_id: self.terms()?.own.id.clone() };
        let is_member = self.atlas().await?.scopes.values().any(|(_, cut)| cut.member(&id).is_some());
        let mut books = self.change().await?;
        let holder = books.get::<Holder>(&id).await?;
        let mut holder = holder.ok_or_else(|| Error::NotFound("this station has no such account".to_owned()))?;
        for device in &holder.account.devices {
            books.put(&Spent(device.device_id.clone())).await?;
        }
        holder.account.generation += 1;
        holder.labels.retain(|_, _| !erase);
        if erase && !is_member {
            books.delete::<Holder>(&id).await?;
        } else {
            books.put(&holder).await?;
        }
        books.commit().await?;
        let done = if erase { "erased with its account" } else { "fenced by a reset of its account" };
        for device in &holder.account.devices {
            self.audit(actor, "device", &device.device_id, done).await;
        }
        Ok(())
    }
}
