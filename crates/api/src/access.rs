//! Roles, tokens and sign-in.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use switchyard_model::{Endpoint, Kind, Period, named_enum};
use utoipa::ToSchema;

/// Lets secret scanners recognise a token, and the node refuse anything else without asking the store.
pub const TOKEN_PREFIX: &str = "swy_";

named_enum! {
    /// Specification §78. Every role may do what a viewer may, and only an administrator may read messages.
    Role as "role" {
        Viewer = "viewer",
        Operator = "operator",
        RouteAdmin = "route-admin",
        IdentityAdmin = "identity-admin",
        SecurityAdmin = "security-admin",
        Administrator = "administrator",
    }
}

impl Role {
    /// Those besides an administrator that may change a resource of this kind.
    pub const fn writers_of(kind: Kind) -> &'static [Self] {
        match kind {
            Kind::Route => &[Self::RouteAdmin],
            Kind::Policy | Kind::Quota => &[Self::RouteAdmin, Self::SecurityAdmin],
            Kind::PublicService | Kind::FederationPeer => &[Self::SecurityAdmin],
            Kind::Adapter => &[],
        }
    }
}

/// What a caller may do.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Rights {
    pub roles: BTreeSet<Role>,
    /// The `api:` endpoints that it may send into and read.
    pub endpoints: BTreeSet<Endpoint>,
    /// The adapter that it may attach as.
    pub adapter: Option<String>,
}

impl Rights {
    pub fn administrator() -> Self {
        Self { roles: [Role::Administrator].into(), ..Self::default() }
    }

    pub fn is_administrator(&self) -> bool {
        self.roles.contains(&Role::Administrator)
    }

    pub fn has_any(&self, roles: &[Role]) -> bool {
        let has = |role: &Role| self.roles.contains(role) || *role == Role::Viewer && !self.roles.is_empty();
        self.is_administrator() || roles.iter().any(has)
    }

    pub fn may_use(&self, endpoint: &Endpoint) -> bool {
        self.is_administrator() || self.endpoints.contains(endpoint)
    }

    /// Whether `other` allows nothing that these do not.
    pub fn cover(&self, other: &Self) -> bool {
        self.is_administrator()
            || other.roles.iter().all(|role| self.has_any(&[*role]))
                && other.endpoints.is_subset(&self.endpoints)
                && (other.adapter.is_none() || other.adapter == self.adapter)
    }
}

impl std::fmt::Display for Rights {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let words = self.roles.iter().map(Role::to_string).chain(self.endpoints.iter().map(Endpoint::to_string));
        let words: Vec<_> = words.chain(self.adapter.iter().map(|adapter| format!("adapter:{adapter}"))).collect();
        f.pad(&words.join(","))
    }
}

/// With none of `roles`, `endpoints` and `adapter`, it makes an administrator's token.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(min_items = 1)]
    pub roles: Option<Vec<Role>>,
    /// `api:` endpoints that it may send into and read. Up to 64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(min_items = 1, max_items = 64)]
    pub endpoints: Option<Vec<Endpoint>>,
    /// Makes a token that can attach as this adapter and do nothing else.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adapter: Option<String>,
    /// How long it lasts, such as `90d`. It never outlasts the token that makes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Period>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub name: String,
    #[serde(flatten)]
    pub rights: Rights,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
    /// Shown once, on creation. The node keeps only its hash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TokenList {
    pub tokens: Vec<Token>,
}

/// A caller, once identified.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Principal {
    /// As the audit log has it: `token:ci`, `user:root`, `cert:ops.example.org`, or `admin-token`.
    pub name: String,
    #[serde(flatten)]
    pub rights: Rights,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Session {
    #[serde(flatten)]
    pub principal: Principal,
    /// In a browser's session, every other request must have this as `X-CSRF-Token`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub csrf_token: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nobody_but_an_administrator_covers_more_than_their_own_roles_and_the_viewers() {
        let of = |role| Rights { roles: [role].into(), ..Rights::default() };
        let reader = Rights { endpoints: ["api:in".parse().unwrap()].into(), ..Rights::default() };
        for &own in Role::ALL {
            for &other in Role::ALL {
                assert_eq!(
                    of(own).cover(&of(other)),
                    [other, Role::Administrator].contains(&own) || other == Role::Viewer
                );
            }
            assert_eq!(of(own).cover(&reader), own == Role::Administrator);
            assert!(!reader.cover(&of(own)));
        }
    }
}
