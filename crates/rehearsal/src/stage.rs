//! A backbone as one test supposes it to be.

use std::{cell::RefCell, collections::BTreeSet};

use switchyard_api::PolicyTest;
use switchyard_model::{Endpoint, Envelope};
use switchyard_routing::{Outlet, World};

use crate::Backbone;

pub(crate) struct Stage<'a, B> {
    pub(crate) backbone: &'a B,
    pub(crate) test: &'a PolicyTest,
    assumptions: RefCell<BTreeSet<String>>,
}

impl<'a, B: Backbone> Stage<'a, B> {
    pub(crate) fn new(backbone: &'a B, test: &'a PolicyTest) -> Self {
        Self { backbone, test, assumptions: RefCell::default() }
    }

    pub(crate) fn assume(&self, assumption: impl Into<String>) {
        self.assumptions.borrow_mut().insert(assumption.into());
    }

    pub(crate) fn assumptions(&self) -> Vec<String> {
        self.assumptions.borrow().iter().cloned().collect()
    }

    pub(crate) fn outlet(&self, destination: &Endpoint) -> Outlet {
        let name = destination.adapter();
        let Some(spec) = self.backbone.adapter(name) else { return Outlet::PROGRAM };
        let given = self.test.adapters.get(name).copied().unwrap_or_default();
        let reported = self.backbone.outlet(name);
        let is_described = given.attachments.or(given.location).or(given.reactions).or(given.replies).is_some()
            || given.max_payload.is_some();
        if reported.is_none() && !is_described {
            self.assume(format!("{name} has reported no capabilities, so it is taken to carry text alone"));
        }
        let base = reported.unwrap_or(Outlet::TEXT);
        let outlet = Outlet {
            attachments: given.attachments.unwrap_or(base.attachments),
            location: given.location.unwrap_or(base.location),
            reactions: given.reactions.unwrap_or(base.reactions),
            replies: given.replies.unwrap_or(base.replies),
            max_bytes: given.max_payload.map_or(base.max_bytes, |bytes| (bytes > 0).then_some(bytes as usize)),
            ..base
        };
        outlet.within(spec.transport_limits(name))
    }
}

impl<B: Backbone> World for Stage<'_, B> {
    fn alias(&self, envelope: &Envelope, route: &str) -> String {
        // The message that is answered has the nil id.
        let given = self.test.message.alias.clone().filter(|_| !envelope.id.0.is_nil());
        given.unwrap_or_else(|| self.backbone.alias(envelope.source.adapter(), &envelope.sender, route))
    }

    fn is_up(&self, adapter: &str) -> bool {
        self.test.adapters.get(adapter).and_then(|given| given.up).unwrap_or_else(|| self.backbone.is_up(adapter))
    }
}
