//! Signed requests to a device's own station.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result};
use hyper::Method;
use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};
use switchyard_client::{Address, Client, Events, Failure, Request, Target};
use switchyard_dial::Remote;
use switchyard_ephemeral_protocol::{Call, Code, CoreId, Headers, Operation, header};

use crate::mls::Identity;

/// How long a read is tried again. Nothing else ever is.
const PATIENCE: Duration = Duration::from_secs(2);

/// The code of the station's refusal, if that is what `error` is.
pub(crate) fn code_of(error: &anyhow::Error) -> Option<&str> {
    if let Some(Failure::Refused(problem)) = error.downcast_ref() { Some(&problem.code) } else { None }
}

/// The station will not say why, so this says what it usually is.
fn explained(failure: Failure) -> anyhow::Error {
    let error = anyhow::Error::from(failure);
    if code_of(&error) == Some(Code::SignatureInvalid.as_str()) {
        return error.context("this device is not authorised; its station's operator adds it, with its card");
    }
    error
}

#[derive(Clone, Copy)]
struct Asking<'a> {
    method: &'a Method,
    target: &'a str,
    operation: Option<Operation>,
}

impl Asking<'_> {
    fn signed(self, me: &Identity, body: String) -> Result<Request> {
        let (account, mut headers) = (&me.leaf.account_id, Headers::default());
        self.operation.iter().for_each(|operation| headers.add(header::OPERATION, operation.id));
        headers.add_digest(body.as_bytes());
        headers.add(header::DESTINATION, &account.station_id);
        let call = Call { method: self.method.as_str(), base_url: "", target: self.target, headers };
        let signer = (&account.principal_id.url(me.leaf.device_id.as_str()), &me.key);
        let headers = call.sign(Call::DEVICE_COVERS, signer, Timestamp::now(), Call::DEVICE_LIFETIME);
        let request = Request::json(self.method.clone(), self.target, body);
        headers.0.iter().try_fold(request, |request, (name, value)| request.header(name, value))
    }
}

pub(crate) struct Station {
    target: Target,
    client: Client,
}

impl Station {
    pub(crate) fn new(urls: &[String], ca_file: Option<&Path>) -> Result<Self> {
        let remote = |url: &String| Remote::new(url, ca_file).map(|remote| Address::Remote(Box::new(remote)));
        let target = Target::new(urls.iter().map(remote).collect::<Result<_, _>>()?, None)?;
        Ok(Self { client: Client::new(target.clone()), target })
    }

    pub(crate) async fn id(&mut self) -> Result<CoreId> {
        let request = Request::get(Operation::DESCRIBE.path).header(header::OPERATION, Operation::DESCRIBE.id)?;
        let answer =
            self.client.call(&request).await.context("this must be the public listener of a relay for signals")?;
        let id = answer.parse::<serde_json::Value>().ok().and_then(|it| it["service_id"].as_str()?.parse().ok());
        id.context("what answers there is no relay for signals")
    }

    pub(crate) async fn read<T: DeserializeOwned>(&mut self, me: &Identity, target: &str) -> Result<T> {
        let request = Asking { method: &Method::GET, target, operation: None }.signed(me, String::new())?;
        self.client.persist(&request, PATIENCE, |_| {}).await.map_err(explained)?.parse()
    }

    /// One attempt.
    pub(crate) async fn post<T: DeserializeOwned>(
        &mut self,
        me: &Identity,
        (target, operation): (&str, Option<Operation>),
        body: &impl Serialize,
    ) -> Result<T> {
        let request =
            Asking { method: &Method::POST, target, operation }.signed(me, switchyard_canonical::to_string(body))?;
        self.client.call(&request).await.map_err(explained)?.parse()
    }

    pub(crate) async fn delete(&mut self, me: &Identity, target: &str) -> Result<()> {
        let request = Asking { method: &Method::DELETE, target, operation: None }.signed(me, String::new())?;
        self.client.call(&request).await.map(drop).map_err(explained)
    }

    /// It returns once the station has the subscription.
    pub(crate) async fn subscribe(&mut self, me: &Identity, span: Duration) -> Result<Events> {
        let target = format!("{}?max_duration_ms={}", Operation::SUBSCRIBE.path, span.as_millis());
        let asking = Asking { method: &Method::GET, target: &target, operation: Some(Operation::SUBSCRIBE) };
        let opened = Client::new(self.target.clone()).listen(&asking.signed(me, String::new())?).await;
        opened.inspect_err(|_| self.target.rotate()).map_err(explained)
    }
}
