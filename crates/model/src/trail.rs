use std::{fmt, str::FromStr};

/// Stands for a route or an endpoint, differently each time, and only to the node that made it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Mark {
    pub salt: u32,
    /// A chance match would dead-letter a message, so it is long enough that none ever happens.
    pub hash: u64,
}

/// Where a message has been: its hop count and its route history.
///
/// Adapters carry it across their network as opaque text, `<hops>.<mark>.<mark>…`, and hand it back if the message
/// returns. It is not authenticated: a forged trail can stop no message but the one that carries it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Trail {
    pub hops: u8,
    pub marks: Vec<Mark>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("not a trail")]
pub struct TrailError;

impl Trail {
    /// Older marks are forgotten; the hop limit still ends a longer loop.
    pub const MAX_MARKS: usize = 32;

    /// The trail after one more hop, through `marks`.
    #[must_use]
    pub fn extended(&self, marks: [Mark; 2]) -> Self {
        let kept = self.marks.iter().skip((self.marks.len() + marks.len()).saturating_sub(Self::MAX_MARKS));
        Self { hops: self.hops.saturating_add(1), marks: kept.copied().chain(marks).collect() }
    }
}

impl fmt::Display for Trail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.hops)?;
        self.marks.iter().try_for_each(|mark| write!(f, ".{:x}{:016x}", mark.salt, mark.hash))
    }
}

impl FromStr for Trail {
    type Err = TrailError;

    fn from_str(text: &str) -> Result<Self, TrailError> {
        let mut parts = text.split('.');
        let hops = parts.next().and_then(|hops| hops.parse().ok()).ok_or(TrailError)?;
        let marks = parts.take(Self::MAX_MARKS).map(|mark| {
            let both = u128::from_str_radix(mark, 16).ok()?;
            Some(Mark { salt: (both >> 64).try_into().ok()?, hash: both as u64 })
        });
        Ok(Self { hops, marks: marks.collect::<Option<_>>().ok_or(TrailError)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn survives_its_text_form_and_stays_bounded() {
        let mut trail = Trail::default();
        for hop in 0..300 {
            trail = trail.extended([Mark { salt: 1, hash: hop }, Mark { salt: u32::MAX, hash: u64::MAX - hop }]);
            assert_eq!(trail.to_string().parse(), Ok(trail.clone()));
        }
        assert_eq!((trail.hops, trail.marks.len()), (255, Trail::MAX_MARKS));
        assert_eq!(trail.marks.last(), Some(&Mark { salt: u32::MAX, hash: u64::MAX - 299 }));
        assert_eq!("1.xyz".parse::<Trail>(), Err(TrailError));
        assert_eq!(format!("1.{}", "f".repeat(25)).parse::<Trail>(), Err(TrailError));
    }
}
