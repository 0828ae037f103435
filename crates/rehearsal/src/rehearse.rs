//! One message's way, step by step.

use std::collections::BTreeMap;

use jiff::Timestamp;
use switchyard_api::{
    Omission, PolicyTest, QuotaDraw, Rehearsal, RehearsedContent, RehearsedCopy, RehearsedRefusal, RehearsedRoute,
    TestAttachment, Verdict,
};
use switchyard_model::{
    Endpoint, Envelope, IdentityMode, PolicyRules, Presentation, Priority, Reason, Refusal, RouteSpec, SourcePattern,
};
use switchyard_routing::{
    Bypass, Charge, Cost, Fit, Limit, Meter, Names, Outlet, PlannedDelivery, Rendered, RouteEntry, Subject, Turned,
    Waiting, Withheld, World, check_limits, check_plan, fit_for_peer, render, shed_large_attachments,
};

use crate::{Backbone, Fault, MAX_COPIES, MAX_SHOWN_BYTES, faults, message, stage::Stage};

/// What would become of a message that arrived `now`, or at the time that it names, with every quota unspent.
pub fn rehearse(backbone: &impl Backbone, test: &PolicyTest, now: Timestamp) -> Result<Rehearsal, Fault> {
    if let Some(fault) = faults(&test.message).into_iter().next().or_else(|| unknown_adapter(backbone, test)) {
        return Err(fault);
    }
    let (table, stage, time) = (backbone.table(), Stage::new(backbone, test), message::time_of(&test.message, now));
    let mut envelope = message::envelope(table, &test.message, time);
    let mut outcome =
        Rehearsal { time, refusal: None, routes: Vec::new(), policies: BTreeMap::new(), assumptions: Vec::new() };
    let refused = |(reason, detail): Turned| RehearsedRefusal { reason, detail };
    shed_large_attachments(&mut envelope, backbone.settings().max_attachment_bytes);
    if let Err(turned) = check_limits(&envelope) {
        return Ok(Rehearsal { refusal: Some(refused(turned)), ..outcome });
    }
    let planned = table.plan(&envelope, &stage);
    let earlier = test.message.reply.as_ref().map(|reply| {
        let earlier = message::plain(table, &reply.source, reply.sender.as_deref(), time);
        (table.plan(&earlier, &stage), earlier)
    });
    let mut run = Run { stage: &stage, envelope: &envelope, earlier, policies: BTreeMap::new(), shown: (0, 0) };

    let command = planned.first().filter(|copy| *copy.destination == Endpoint::commands());
    let mut routes: Vec<_> = table.routes_from(&envelope.source).map(|(route, from)| (route, Some(from))).collect();
    let from_elsewhere = command.filter(|copy| routes.iter().all(|(route, _)| route.name != copy.route.name));
    routes.extend(from_elsewhere.map(|copy| (copy.route, None)));
    let mut remaining = planned.as_slice();
    for (route, source) in routes {
        // A plan keeps each route's copies together, in the order of the routes.
        let (own, rest) = remaining.split_at(remaining.iter().take_while(|copy| copy.route.name == route.name).count());
        remaining = rest;
        outcome.routes.push(run.route(route, source, own, command.is_some())?);
    }
    for route in backbone.routes() {
        let Some((source, problems)) = table.left_out(route, &envelope.source) else { continue };
        let mut described = run.heading(&route.metadata.name, &route.spec, Some(source));
        described.problems.extend(problems.iter().map(|problem| format!("not in force: {}", problem.message)));
        if route.spec.links_identities() && !backbone.settings().identity_linking {
            described.problems.push("not in force: the node's privacy.identity_linking is false".to_owned());
        }
        let floor = backbone.settings().federation.minimum_security;
        if route.spec.mode() < floor {
            described.problems.push(format!("not in force: the node's privacy.minimum_security is {floor}"));
        }
        for destination in &route.spec.destinations {
            described.copies.push(run.counted(skipped(destination, Omission::NotInForce))?);
        }
        outcome.routes.push(described);
    }
    outcome.routes.sort_by(|one, other| one.name.cmp(&other.name));
    outcome.refusal = check_plan(&planned).and_then(|()| check_quotas(&planned, &envelope)).err().map(refused);
    Ok(Rehearsal { policies: run.policies, assumptions: stage.assumptions(), ..outcome })
}

/// A misspelt name would otherwise suppose nothing, in silence.
fn unknown_adapter(backbone: &impl Backbone, test: &PolicyTest) -> Option<Fault> {
    let name = test.adapters.keys().find(|name| backbone.adapter(name).is_none())?;
    let shown: String = name.chars().take(64).collect();
    Some(Fault::new("adapters", format!("there is no adapter {shown:?}"), "name only adapters that are configured"))
}

/// The first allowance that would have no room for this, even unspent.
fn too_small<'a>(charges: impl IntoIterator<Item = &'a Charge>, cost: Cost) -> Option<&'a Limit> {
    let never_fits = |limit: &&Limit| Meter::default().fit(&limit.rates, cost, Timestamp::UNIX_EPOCH) == Fit::Never;
    charges.into_iter().map(|charge| &*charge.limit).find(never_fits)
}

fn over_quota<'a>(copy: &'a PlannedDelivery<'_>, envelope: &Envelope) -> Option<&'a Limit> {
    too_small(&copy.charges, Cost { messages: 1, bytes: envelope.size() })
}

fn check_quotas(planned: &[PlannedDelivery<'_>], envelope: &Envelope) -> Result<(), Turned> {
    let none_goes = planned.iter().all(|copy| copy.refused.is_some() || over_quota(copy, envelope).is_some());
    match planned.iter().find_map(|copy| over_quota(copy, envelope)).filter(|_| none_goes) {
        Some(limit) => Err((Refusal::RateLimited, format!("it is more than {} ever allows", limit.name))),
        None => Ok(()),
    }
}

fn waiting<'a>(copy: &'a PlannedDelivery<'_>, envelope: &'a Envelope) -> Waiting<'a> {
    let (route, recorded) = (&*copy.route.name, copy.treatment.recorded.as_deref());
    Waiting { envelope, route, destination: copy.destination, priority: copy.priority, recorded }
}

fn skipped(destination: &Endpoint, why: Omission) -> RehearsedCopy {
    RehearsedCopy {
        destination: destination.clone(),
        verdict: Verdict::Skip,
        reason: Some(why.to_string()),
        held_until: None,
        priority: None,
        expires_at: None,
        redirected_by: None,
        mirrored_by: None,
        policies: Vec::new(),
        quotas: Vec::new(),
        content: None,
    }
}

/// One Quota can count a copy in three ways.
fn draw_on<'a>(draws: &'a mut BTreeMap<String, QuotaDraw>, name: &str) -> &'a mut QuotaDraw {
    let unused = || QuotaDraw { name: name.to_owned(), ingress: Vec::new(), egress: Vec::new(), max_queued: None };
    draws.entry(name.to_owned()).or_insert_with(unused)
}

struct Run<'a, B> {
    stage: &'a Stage<'a, B>,
    envelope: &'a Envelope,
    /// The message that this one answers, with its copies.
    earlier: Option<(Vec<PlannedDelivery<'a>>, Envelope)>,
    policies: BTreeMap<String, PolicyRules>,
    /// Copies and bytes so far.
    shown: (usize, usize),
}

impl<B: Backbone> Run<'_, B> {
    fn heading(&self, name: &str, spec: &RouteSpec, source: Option<&SourcePattern>) -> RehearsedRoute {
        RehearsedRoute {
            name: name.to_owned(),
            source: source.cloned(),
            matched: None,
            security_mode: spec.mode(),
            alias: self.stage.alias(self.envelope, name),
            problems: Vec::new(),
            copies: Vec::new(),
        }
    }

    fn route(
        &mut self,
        route: &RouteEntry,
        source: Option<&SourcePattern>,
        planned: &[PlannedDelivery<'_>],
        is_command: bool,
    ) -> Result<RehearsedRoute, Fault> {
        let mut described = self.heading(&route.name, &route.spec, source);
        let waits = route.missing_policies.iter().map(|name| format!("held: the Policy {name} is not in force"));
        described.problems.extend(waits);
        let mut matches = Vec::new();
        for (index, destination) in route.spec.destinations.iter().enumerate() {
            if route.spec.destinations.iter().take(index).any(|earlier| earlier == destination) {
                continue;
            }
            let copy = match planned.iter().find(|copy| copy.destination == destination && copy.diverted_by.is_none()) {
                Some(copy) => self.copy(copy),
                None if is_command => skipped(destination, Omission::Command),
                None => self.bypassed(route, destination),
            };
            let is = |omission: Omission| copy.reason.as_deref() == Some(omission.as_str());
            matches.extend((!is(Omission::Echo) && !is_command).then(|| !is(Omission::NotMatched)));
            described.copies.push(self.counted(copy)?);
        }
        for copy in planned.iter().filter(|copy| is_command || copy.diverted_by.is_some()) {
            let copy = self.copy(copy);
            described.copies.push(self.counted(copy)?);
        }
        described.matched = matches.into_iter().max().filter(|_| route.spec.r#match.is_some());
        Ok(described)
    }

    fn counted(&mut self, copy: RehearsedCopy) -> Result<RehearsedCopy, Fault> {
        let bytes = serde_json::to_vec(&copy).map_or(0, |json| json.len());
        self.shown = (self.shown.0 + 1, self.shown.1 + bytes);
        if self.shown.0 > MAX_COPIES || self.shown.1 > MAX_SHOWN_BYTES {
            let limit = format!("one test shows at most {MAX_COPIES} copies and {MAX_SHOWN_BYTES} bytes");
            return Err(Fault::new("message", limit, "use a shorter text, or a source with fewer routes"));
        }
        Ok(copy)
    }

    fn bypassed(&mut self, route: &RouteEntry, destination: &Endpoint) -> RehearsedCopy {
        match self.stage.backbone.table().bypass(self.envelope, self.stage, route, destination) {
            Some(Bypass::Redirected(copy)) => RehearsedCopy {
                policies: self.noted(&copy.treatment.presentation.policies),
                ..skipped(destination, Omission::Redirected)
            },
            Some(Bypass::Echo) => skipped(destination, Omission::Echo),
            Some(Bypass::Unmatched) | None => skipped(destination, Omission::NotMatched),
        }
    }

    /// Adds the rules of these policies to the outcome.
    fn noted(&mut self, names: &[String]) -> Vec<String> {
        for name in names {
            if let (false, Some(rules)) = (self.policies.contains_key(name), self.stage.backbone.table().rules_of(name))
            {
                self.policies.insert(name.clone(), rules.clone());
            }
        }
        names.to_vec()
    }

    fn copy(&mut self, planned: &PlannedDelivery<'_>) -> RehearsedCopy {
        let (table, destination) = (self.stage.backbone.table(), planned.destination);
        let redirects = |name: &&str| table.rules_of(name).is_some_and(|rules| rules.redirect.contains(destination));
        let mut copy = RehearsedCopy {
            verdict: Verdict::Deliver,
            reason: None,
            priority: Some(planned.priority),
            expires_at: Some(planned.expires_at),
            redirected_by: planned.diverted_by.filter(redirects).map(str::to_owned),
            mirrored_by: planned.diverted_by.filter(|name| !redirects(name)).map(str::to_owned),
            policies: self.noted(&planned.treatment.presentation.policies),
            ..skipped(destination, Omission::NotMatched)
        };
        let mut draws = BTreeMap::new();
        match self.send(planned, &mut draws) {
            Ok(None) => copy.verdict = Verdict::Answer,
            Ok(content) => copy.content = content,
            Err(Withheld::Held { until }) => {
                (copy.verdict, copy.reason, copy.held_until) = (Verdict::Hold, Some(Reason::Held.to_string()), until);
            }
            Err(Withheld::Refused(reason)) => {
                copy.verdict = if Reason::DISCARDS.contains(&reason) { Verdict::Discard } else { Verdict::DeadLetter };
                (copy.reason, copy.expires_at) = (Some(reason.to_string()), None);
            }
        }
        RehearsedCopy { quotas: draws.into_values().collect(), ..copy }
    }

    /// From the commit to the adapter. A command has no content.
    fn send(
        &self,
        planned: &PlannedDelivery<'_>,
        draws: &mut BTreeMap<String, QuotaDraw>,
    ) -> Result<Option<RehearsedContent>, Withheld> {
        let (table, envelope, destination) = (self.stage.backbone.table(), self.envelope, planned.destination);
        for Charge { limit, .. } in &planned.charges {
            draw_on(draws, &limit.name).ingress.clone_from(&limit.rates);
        }
        if let Some(reason) = planned.refused.or_else(|| over_quota(planned, envelope).map(|_| Reason::RateLimited)) {
            return Err(Withheld::Refused(reason));
        }
        for cap in table.caps(&planned.route.name, destination.as_str()) {
            draw_on(draws, cap.scope.lines().next().unwrap_or_default()).max_queued = Some(cap.max);
        }
        let cleared = table.review(waiting(planned, envelope), self.stage, envelope.received_at)?;
        if *destination == Endpoint::commands() {
            return Ok(None);
        }
        for Charge { limit, .. } in &cleared.charges {
            draw_on(draws, &limit.name).egress.clone_from(&limit.rates);
        }

        let presentation = &cleared.treatment.presentation;
        let names = self.names(planned, presentation);
        let rendered = match destination.is_fed() {
            true => self.for_peer(destination, presentation),
            false => render(envelope.clone(), presentation, self.stage.outlet(destination), &names),
        };
        let Rendered { sender, kind, parts, attachments, native, location, created_at, answers_natively, .. } =
            rendered.map_err(Withheld::Refused)?;
        let bytes = parts.iter().map(|part| part.len() as u64).chain(attachments.iter().map(|file| file.size)).sum();
        let binds = |charge: &&Charge| !(charge.limit.exempts_emergency && planned.priority == Priority::Emergency);
        if too_small(cleared.charges.iter().filter(binds), Cost { messages: parts.len() as u64, bytes }).is_some() {
            return Err(Withheld::Refused(Reason::PayloadTooLarge));
        }
        if self.stage.backbone.adapter(destination.adapter()).is_some() && !self.stage.is_up(destination.adapter()) {
            self.stage.assume(format!("{} is not up, so what is for it would wait until it is", destination.adapter()));
        }
        let attachments = attachments.into_iter().map(|file| TestAttachment {
            filename: file.filename,
            mime: file.mime,
            size: file.size,
        });
        Ok(Some(RehearsedContent {
            parts,
            kind,
            sender,
            reply_alias: names.subject.and_then(|subject| subject.alias),
            answers_natively,
            attachments: attachments.collect(),
            location,
            native,
            created_at,
        }))
    }

    /// It has no tag, which the far node adds.
    fn for_peer(&self, destination: &Endpoint, presentation: &Presentation) -> Result<Rendered, Reason> {
        self.stage.assume(format!("{destination} is taken to be reachable, and to take all that it is sent"));
        let mut envelope = self.envelope.clone();
        fit_for_peer(&mut envelope, presentation, Outlet::PROGRAM)?;
        let Envelope { kind, body, attachments, native, location, created_at, reply_to, .. } = envelope;
        let answers_natively = reply_to.is_some();
        Ok(Rendered {
            kind,
            parts: vec![body],
            attachments,
            native,
            location,
            created_at,
            answers_natively,
            ..Rendered::default()
        })
    }

    fn names<'a>(&self, planned: &'a PlannedDelivery<'_>, presentation: &Presentation) -> Names<'a> {
        let (route, mut linked) = (&*planned.route.name, None);
        if presentation.identity_mode == IdentityMode::Linked {
            match &self.stage.test.message.linked {
                None => self.stage.assume("the sender is taken to have no verified link"),
                Some(_) if !self.envelope.vouched.authenticated => {
                    self.stage.assume("the message is not authenticated, so its sender's link does not count");
                }
                name => linked.clone_from(name),
            }
        }
        Names { route, alias: self.stage.alias(self.envelope, route), linked, subject: self.subject(planned) }
    }

    /// What a node would find in its store about the message that is answered.
    fn subject(&self, &PlannedDelivery { route, destination, .. }: &PlannedDelivery<'_>) -> Option<Subject> {
        let (copies, earlier) = self.earlier.as_ref()?;
        let is_own = earlier.source == self.envelope.source;
        if destination.is_api() || destination.is_drop() || destination.is_fed() {
            return Some(Subject { has_native_id: true, is_own, ..Subject::default() });
        }
        self.stage.assume("the message that is answered is taken to be plain text that went out on its routes");
        let review = |copy| self.stage.backbone.table().review(waiting(copy, earlier), self.stage, earlier.received_at);
        let sent = || copies.iter().filter(|copy| copy.refused.is_none() && review(copy).is_ok());
        let shown = || sent().filter(|copy| copy.treatment.presentation.names_sender());
        let is_home = earlier.source == *destination;
        let own = || shown().find(|copy| is_home && copy.route.name == route.name);
        let seen = shown().find(|copy| copy.destination == destination).or_else(own);
        Some(Subject {
            adapter: earlier.source.adapter().to_owned(),
            alias: seen.map(|copy| self.stage.alias(earlier, &copy.route.name)),
            has_native_id: is_home || sent().any(|copy| copy.destination == destination),
            is_own,
        })
    }
}
