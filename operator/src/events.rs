//! Events for changes in readiness. They go out one at a time, so that they never hold up a status.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    Resource,
    runtime::events::{Event, EventType, Recorder, Reporter},
};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::{Context, OPERATOR, conditions::Condition, in_time, judge::Subject};

/// One more is dropped. The status still has what it would have said.
const WAITING_EVENTS: usize = 2048;

pub(crate) struct Events {
    waiting: mpsc::Sender<(ObjectReference, Event)>,
    _publisher: AbortOnDropHandle<()>,
}

impl Events {
    pub(crate) fn start(context: Arc<Context>) -> Self {
        let (waiting, mut events) = mpsc::channel::<(ObjectReference, Event)>(WAITING_EVENTS);
        let reporter = Reporter { controller: OPERATOR.to_owned(), instance: Some(context.identity.clone()) };
        let recorder = Recorder::new(context.client.clone(), reporter);
        let publisher = tokio::spawn(async move {
            while let Some((object, event)) = events.recv().await {
                let published = in_time(recorder.publish(&event, &object)).await;
                context.metrics.count_write("Event", &published);
                if let Err(error) = published {
                    tracing::debug!("cannot publish an Event: {error:#}");
                }
            }
        });
        Self { waiting, _publisher: AbortOnDropHandle::new(publisher) }
    }

    pub(crate) fn note(&self, subject: &Subject, before: Option<&Condition>, ready: &Condition) {
        if before.is_some_and(|before| before.reason == ready.reason) {
            return;
        }
        let event = Event {
            type_: if ready.is_benign() { EventType::Normal } else { EventType::Warning },
            reason: ready.reason.clone(),
            note: Some(ready.message.clone()),
            action: "Reconcile".to_owned(),
            secondary: None,
        };
        let _dropped = self.waiting.try_send((subject.object.object_ref(&subject.shelf.resource()), event));
    }
}
