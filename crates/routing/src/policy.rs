//! What the policies that match one copy decide together.

use std::sync::Arc;

use switchyard_model::{
    COMMAND_ADAPTER, DefaultAction, Endpoint, LocationRule, Policy, PolicyAction, PolicyRules, PresenceRule,
    Presentation, Reason,
};

use crate::{
    Limit, RouteEntry, RouteTable, Spoken, Stamp, StampOf,
    criteria::{Copy, Test},
};

#[derive(Debug)]
pub(crate) struct PolicyEntry {
    pub(crate) name: String,
    pub(crate) rules: PolicyRules,
    pub(crate) rate: Option<Arc<Limit>>,
    /// Those of `redirect` and `mirror`.
    pub(crate) targets: Vec<(Endpoint, Stamp)>,
    only_where_named: bool,
    test: Test,
    unless: Option<Test>,
}

impl PolicyEntry {
    /// `None` if this version cannot evaluate it.
    pub(crate) fn new(Policy { metadata, spec, .. }: &Policy, stamp: &impl Fn(StampOf<'_>) -> Stamp) -> Option<Self> {
        let targets = spec.rules.redirect.iter().chain(&spec.rules.mirror);
        Some(Self {
            name: metadata.name.clone(),
            rate: spec.rules.rate_limit.clone().map(|rate| Limit::of_policy(&metadata.name, rate)),
            targets: targets.map(|target| (target.clone(), stamp(StampOf::Source(target)))).collect(),
            only_where_named: spec.only_where_named,
            test: Test::new(spec.r#match.as_ref())?,
            unless: spec.unless.as_ref().map_or(Some(None), |unless| Test::new(Some(unless)).map(Some))?,
            rules: spec.rules.clone(),
        })
    }

    pub(crate) fn covers(&self, table: &RouteTable, route: &RouteEntry, destination: &Endpoint) -> bool {
        (!self.only_where_named || route.spec.policies.contains(&self.name))
            && self.test.covers(table, route, destination)
    }

    /// For a copy that this [`covers`](Self::covers).
    pub(crate) fn applies_to(&self, copy: Copy<'_>) -> bool {
        let excepts =
            |unless: &Test| unless.covers(copy.case.table, copy.route, copy.destination) && unless.holds(copy);
        self.test.holds(copy) && !self.unless.as_ref().is_some_and(excepts)
    }

    pub(crate) fn tests(&self) -> impl Iterator<Item = &Test> {
        std::iter::once(&self.test).chain(&self.unless)
    }

    pub(crate) fn is_volatile(&self) -> bool {
        self.tests().any(|test| test.is_volatile)
    }

    pub(crate) fn does(&self, action: PolicyAction) -> bool {
        self.rules.action == Some(action)
    }
}

/// A presentation, with the form in which a delivery records it.
#[derive(Debug, PartialEq, Eq)]
pub struct Treatment {
    pub presentation: Presentation,
    /// `None` for the default.
    pub recorded: Option<Arc<str>>,
}

impl Treatment {
    pub fn of(presentation: Presentation) -> Arc<Self> {
        let is_special = presentation != Presentation::default();
        let recorded = is_special.then(|| serde_json::json!(presentation).to_string().into());
        Arc::new(Self { presentation, recorded })
    }

    pub fn read(recorded: Option<&str>) -> Option<Presentation> {
        recorded.map_or(Some(Presentation::default()), |json| serde_json::from_str(json).ok())
    }
}

/// Why `matched` do not let a copy go, if they do not. `may_be_allowed` is set if a policy that was not asked could
/// allow it.
pub(crate) fn refusal(
    copy: Copy<'_>,
    matched: &[&PolicyEntry],
    presentation: &Presentation,
    may_be_allowed: bool,
) -> Option<Reason> {
    let envelope = copy.case.envelope;
    // Whoever is denied everything else may still have their link erased.
    if copy.destination.adapter() == COMMAND_ADAPTER && Spoken::of(&envelope.body).is_some_and(|it| it.is_unlink) {
        return None;
    }
    let any = |holds: &dyn Fn(&PolicyRules) -> bool| matched.iter().any(|policy| holds(&policy.rules));
    let denies = |rules: &PolicyRules| {
        rules.action == Some(PolicyAction::Deny)
            || rules.drop_types.iter().any(|kind| kind.eq_ignore_ascii_case(&envelope.kind))
            || (rules.require_signature && !envelope.vouched.signed)
            || (rules.require_encryption && !envelope.vouched.encrypted)
    };
    let lacks_permission = copy.route.spec.default_action == Some(DefaultAction::Deny)
        && !may_be_allowed
        && !any(&|rules| rules.action == Some(PolicyAction::Allow));
    let shows_presence = || {
        (may_be_allowed || any(&|rules| rules.presence == Some(PresenceRule::Allow)))
            && !any(&|rules| rules.presence == Some(PresenceRule::Drop))
    };
    if any(&|rules| rules.action == Some(PolicyAction::Drop)) {
        Some(Reason::PolicyDropped)
    } else if envelope.kind.eq_ignore_ascii_case("presence") && !shows_presence() {
        Some(Reason::PresenceOff)
    } else if envelope.kind.eq_ignore_ascii_case("location") && presentation.location == LocationRule::Strip {
        Some(Reason::LocationStripped)
    } else {
        let denial = (lacks_permission || any(&denies)).then_some(Reason::PolicyDenied);
        denial.or_else(|| copy.case.table.federation_refusal(copy, matched, presentation.location))
    }
}
