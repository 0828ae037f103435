//! What the borrowed files need of their own programs, which would bring too much with them.

pub(crate) enum Closed {
    Oversized { declared: usize, limit: usize },
}

pub(crate) mod config {
    pub(crate) struct Settings {
        pub(crate) groups: std::collections::BTreeMap<String, String>,
        pub(crate) allowed_users: Option<Vec<String>>,
    }
}

pub(crate) mod problem {
    pub(crate) struct Problem(pub(crate) String);

    pub(crate) type Result<T> = std::result::Result<T, Problem>;

    impl Problem {
        pub(crate) fn bad_request(detail: String) -> Self {
            Self(detail)
        }

        pub(crate) fn too_large(detail: String) -> Self {
            Self(detail)
        }

        pub(crate) fn misfit(detail: String) -> Self {
            Self(detail)
        }
    }
}
