use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A length of time as people write it: `90s`, `1h 30m`, or a whole number of seconds. At most ten years.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, utoipa::ToSchema)]
#[schema(value_type = String, example = "30s")]
pub struct Period(Duration);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PeriodError {
    #[error("{0:?} is not a length of time; write it like 500ms, 30s, 10m, 24h or 7d")]
    Malformed(String),
    #[error("a length of time may be at most ten years")]
    TooLong,
}

impl Period {
    pub const MAX: Duration = Duration::from_secs(3653 * 86_400);

    pub const fn from_secs(secs: u32) -> Self {
        Self(Duration::from_secs(secs as u64))
    }

    pub const fn get(self) -> Duration {
        self.0
    }
}

impl TryFrom<Duration> for Period {
    type Error = PeriodError;

    fn try_from(duration: Duration) -> Result<Self, PeriodError> {
        if duration > Self::MAX { Err(PeriodError::TooLong) } else { Ok(Self(duration)) }
    }
}

impl FromStr for Period {
    type Err = PeriodError;

    fn from_str(text: &str) -> Result<Self, PeriodError> {
        let text = text.trim();
        let malformed = || PeriodError::Malformed(text.to_owned());
        // humantime reads `10M` as ten months, which nobody who types it means.
        if text.contains('M') {
            return Err(malformed());
        }
        // humantime panics on a sum that just fills its count of seconds, which takes a number or a text beyond these.
        let numbers = text.split(|it: char| !it.is_ascii_digit() && !it.is_whitespace() && it != '.');
        let digits = |number: &str| number.bytes().take_while(|it| *it != b'.').filter(u8::is_ascii_digit).count();
        match text.parse() {
            Ok(secs) => Duration::from_secs(secs),
            Err(_) if text.len() > 200 => return Err(malformed()),
            Err(_) if numbers.map(digits).any(|count| count > 10) => return Err(PeriodError::TooLong),
            Err(_) => humantime::parse_duration(text).map_err(|_| malformed())?,
        }
        .try_into()
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl Serialize for Period {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl de::Visitor<'_> for Visitor {
            type Value = Period;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a length of time such as 30s, 10m or 24h, or a whole number of seconds")
            }

            fn visit_u64<E: de::Error>(self, secs: u64) -> Result<Period, E> {
                Duration::from_secs(secs).try_into().map_err(E::custom)
            }

            fn visit_i64<E: de::Error>(self, secs: i64) -> Result<Period, E> {
                let secs = secs.try_into().map_err(|_| E::invalid_value(de::Unexpected::Signed(secs), &self))?;
                self.visit_u64(secs)
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Period, E> {
                text.parse().map_err(E::custom)
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_units_and_bare_seconds_and_prints_what_it_reads() {
        for (text, millis) in [("90", 90_000), ("250ms", 250), ("1h 30m", 5_400_000), ("45d", 3_888_000_000)] {
            let period: Period = text.parse().unwrap();
            assert_eq!(period.get(), Duration::from_millis(millis));
            assert_eq!(period.to_string().parse(), Ok(period));
        }
    }

    #[test]
    fn refuses_the_ambiguous_and_the_absurd() {
        assert!(matches!("10M".parse::<Period>(), Err(PeriodError::Malformed(_))));
        assert!(matches!("-5s".parse::<Period>(), Err(PeriodError::Malformed(_))));
        assert_eq!("11years".parse::<Period>(), Err(PeriodError::TooLong));
        for brim in ["18446744073709551615s 1000ms", "184467 44073709 551615s 1000ms"] {
            assert_eq!(brim.parse::<Period>(), Err(PeriodError::TooLong));
        }
    }
}
