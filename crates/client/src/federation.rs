//! The admin API's operations on federation. A refusal stays a [`Failure`](crate::Failure), for `downcast_ref`.

use anyhow::Result;
use hyper::Method;
use switchyard_api::{Discovery, Invited, NewInvite, PeerList, SealingKeys};

use crate::{Client, Request, segment};

impl Client {
    pub async fn federation(&mut self) -> Result<PeerList> {
        self.call(&Request::get("/v1/federation")).await?.parse()
    }

    pub async fn discovery(&mut self) -> Result<Discovery> {
        self.call(&Request::get("/v1/discovery")).await?.parse()
    }

    /// It replaces any earlier invite for `peer`.
    pub async fn invite(&mut self, peer: &str, request: &NewInvite) -> Result<Invited> {
        self.call(&Request::post(format!("/v1/federation/peers/{}/invites", segment(peer)), request)?).await?.parse()
    }

    pub async fn rotate_sealing_key(&mut self) -> Result<SealingKeys> {
        self.call(&Request::new(Method::POST, "/v1/federation/keys/rotate")).await?.parse()
    }
}
