//! Questions, for what the flags have left open.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, ensure};

use crate::output::{self, escape};

/// What was given; or on a terminal, what is typed, until `parse` takes it; or else `usual`.
pub(crate) fn settle<T, E: std::fmt::Display>(
    given: Option<T>,
    question: &str,
    usual: &str,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<T> {
    if let Some(given) = given {
        return Ok(given);
    }
    if !io::stdin().is_terminal() {
        return parse(usual).map_err(|error| crate::target::misuse(format!("{question}: {error}")));
    }
    loop {
        write!(io::stderr(), "{question} [{}]: ", escape(usual))?;
        let mut reply = String::new();
        ensure!(io::stdin().read_line(&mut reply)? > 0, "no answer came, so nothing was changed");
        match parse(Some(reply.trim()).filter(|reply| !reply.is_empty()).unwrap_or(usual)) {
            Ok(answer) => return Ok(answer),
            Err(error) => output::note(error),
        }
    }
}

/// Without a terminal, the answer is no.
pub(crate) fn confirms(question: &str) -> Result<bool> {
    if !io::stdin().is_terminal() {
        return Ok(false);
    }
    output::note(format_args!("{question} [y/N]"));
    let mut reply = String::new();
    io::stdin().read_line(&mut reply)?;
    Ok(matches!(reply.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Fails unless `--yes` was given, or the question is answered with yes.
pub(crate) fn confirm(yes: bool, question: &str) -> Result<()> {
    ensure!(yes || confirms(question)?, "nothing was changed; add --yes if you mean it");
    Ok(())
}

pub(crate) fn name(text: &str) -> Result<String, String> {
    switchyard_model::check_name(text).map(|()| text.to_owned())
}
