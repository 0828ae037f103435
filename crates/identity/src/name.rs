//! Display names. A stranger chooses one, and the node then sends it to a person of that stranger's choice and puts it in
//! senders' tags. So it has no room for an address, and cannot be read as an alias, the anonymous form or the node.

use serde::{Deserialize, Serialize};

const MAX_CHARS: usize = 24;
const MAX_WORDS: usize = 3;
/// Too few for a phone number or a code.
const MAX_DIGITS: usize = 4;
const RESERVED: [&str; 5] = ["admin", "gateway", "operator", "relayfabric", "switchyard"];

/// The accented letters that a name may have, by the plain ones that they could be taken for.
const ACCENTED: [(&str, &str); 18] = [
    ("a", "àáâãäåāăą"),
    ("ae", "æ"),
    ("c", "çćč"),
    ("d", "ďđ"),
    ("e", "èéêëēėęě"),
    ("g", "ğģ"),
    ("i", "ìíîïīįı"),
    ("k", "ķ"),
    ("l", "ĺļľł"),
    ("n", "ñńņň"),
    ("o", "òóôõöøő"),
    ("oe", "œ"),
    ("r", "ŕř"),
    ("s", "śşšș"),
    ("t", "ţťț"),
    ("u", "ùúûüūůűų"),
    ("y", "ýÿ"),
    ("z", "źżž"),
];

/// It never quotes the name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub(crate) enum NameError {
    #[error("a name has 2 to {MAX_CHARS} characters, in at most {MAX_WORDS} words")]
    Length,
    #[error("a name starts with a letter, and has only Latin letters, spaces and up to {MAX_DIGITS} digits")]
    Characters,
    #[error("that name could be taken for an alias, an anonymous sender or the node")]
    Misleading,
}

fn unaccented(letter: char) -> Option<&'static str> {
    let is_among = |accented: &str| letter.to_lowercase().all(|lower| accented.contains(lower));
    ACCENTED.iter().find(|(_, accented)| is_among(accented)).map(|(plain, _)| *plain)
}

/// What a name looks like. No two links have the same.
pub(crate) fn skeleton(name: &str) -> String {
    let mut plain = String::new();
    for letter in name.chars().filter(|letter| *letter != ' ') {
        match unaccented(letter) {
            Some(letters) => plain.push_str(letters),
            None => plain.push(letter.to_ascii_lowercase()),
        }
    }
    let lookalikes = [("0", "o"), ("1", "l"), ("i", "l"), ("5", "s"), ("rn", "m"), ("vv", "w")];
    lookalikes.iter().fold(plain, |plain, (lookalike, letter)| plain.replace(lookalike, letter))
}

/// Whether it reads as hex digits rather than as a word such as `Ada`.
fn reads_as_hex(letters: &[char]) -> bool {
    let has = |is: fn(&char) -> bool| letters.iter().any(is);
    letters.iter().all(|letter| letter.is_ascii_hexdigit() || "OoIl".contains(*letter))
        && (has(char::is_ascii_digit) || (letters.len() >= 4 && !has(char::is_ascii_lowercase)))
}

/// `MESH 7F21` or `MESH7F21`. A call sign such as `KK6ABC` is too short to be either.
fn imitates_an_alias(words: &[&str]) -> bool {
    words.iter().enumerate().any(|(position, word)| {
        let letters: Vec<char> = word.chars().collect();
        let has_hex_tail = letters.len() >= 7 && letters.last_chunk::<4>().is_some_and(|tail| reads_as_hex(tail));
        has_hex_tail || (position > 0 && reads_as_hex(&letters))
    })
}

/// The name with single spaces, if it is allowed.
pub(crate) fn check(text: &str) -> Result<String, NameError> {
    let words: Vec<_> = text.split(' ').filter(|word| !word.is_empty()).take(MAX_WORDS + 1).collect();
    let name = words.join(" ");
    if words.len() > MAX_WORDS || !(2..=MAX_CHARS).contains(&name.chars().count()) {
        return Err(NameError::Length);
    }
    let is_letter = |letter: char| letter.is_ascii_alphabetic() || unaccented(letter).is_some();
    if !name.starts_with(is_letter)
        || !name.chars().all(|letter| is_letter(letter) || letter.is_ascii_digit() || letter == ' ')
        || name.chars().filter(char::is_ascii_digit).count() > MAX_DIGITS
    {
        return Err(NameError::Characters);
    }
    let looks = skeleton(&name);
    if imitates_an_alias(&words)
        || looks.ends_with("user")
        || RESERVED.iter().any(|word| looks.contains(&skeleton(word)))
    {
        return Err(NameError::Misleading);
    }
    Ok(name)
}

/// The name of a link whose requester chose none. [`check`] refuses its form, so nobody can choose it.
pub(crate) fn made_up(random: u64) -> String {
    format!("Member {:08}", random % 100_000_000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_names_and_call_signs_pass() {
        for name in ["Jascha", "Ada", "Mary Ann Lee", "José Núñez", "Łukasz", "KK6ABC", "Bob KK6ABC", "Lee Abe"] {
            assert_eq!(check(name).as_deref(), Ok(name));
        }
        assert_eq!(check("  Mary   Ann ").as_deref(), Ok("Mary Ann"));
    }

    #[test]
    fn a_name_cannot_carry_a_message_or_pass_for_another_kind_of_sender() {
        let refused =
            |error, names: &[&str]| names.iter().for_each(|name| assert_eq!(check(name), Err(error), "{name}"));
        refused(NameError::Length, &["", "J", "send me the code", "Abcdefghijklmnopqrstuvwxy"]);
        refused(NameError::Characters, &["MESH-7F21", "[Bob]", "Bob\nAl", "evil.example", "/link", "7even"]);
        refused(NameError::Characters, &["Call 5550100", "B\u{43e}b", "Bo\u{200b}b", "Bob\u{202e}", &made_up(7)]);
        refused(NameError::Misleading, &["MESH 7F21", "MESH7F21", "mesh 7f2l", "MESH FACE", "MESH 7F 21", "SRC17FA"]);
        refused(NameError::Misleading, &["Meshtastic User", "Signal U5er", "SignalÜser", "Adm1n", "Switch Yard"]);
    }

    #[test]
    fn names_that_look_alike_are_one_name() {
        for lookalike in ["William Moss", "WILLIAM MOSS", "VVi11iarn M0s5", "WìlliamMöss"] {
            assert_eq!(skeleton(lookalike), skeleton("william moss"));
        }
        assert_ne!(skeleton("William Moss"), skeleton("William Ross"));
    }
}
