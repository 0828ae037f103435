//! The log of every Switchyard program: on standard error, an event to a line, as text or as JSON.

use std::{
    env,
    io::{self, IsTerminal, Write},
};

use tracing_subscriber::EnvFilter;

/// `text` or `json`. A node passes it on to the adapters that it starts.
pub const FORMAT_VARIABLE: &str = "SWITCHYARD_LOG_FORMAT";

/// `RUST_LOG` adds to `filter`. The error is for a format that does not exist, and the log is then text.
pub fn start(filter: &str) -> Result<(), String> {
    let filter = EnvFilter::new(format!("{filter},{}", env::var("RUST_LOG").unwrap_or_default()));
    // A log that cannot be written, as on a full disk, must not end the program.
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).log_internal_errors(false);
    let format = env::var(FORMAT_VARIABLE).unwrap_or_default().trim().to_ascii_lowercase();
    let is_coloured = format != "json" && io::stderr().is_terminal() && env::var_os("NO_COLOR").is_none();
    let log = log.with_ansi(is_coloured).with_writer(move || OneLine { is_coloured });
    let _already_started =
        if format == "json" { log.json().flatten_event(true).with_span_list(false).try_init() } else { log.try_init() };
    match format.as_str() {
        "" | "text" | "json" => Ok(()),
        _ => Err(format!("{FORMAT_VARIABLE} is {format:?}; set it to text or json")),
    }
}

/// Says something to a person at a terminal, on any number of lines. In a JSON log it is one more event.
pub fn tell(text: impl std::fmt::Display) {
    let text = text.to_string();
    if !env::var(FORMAT_VARIABLE).is_ok_and(|format| format.trim().eq_ignore_ascii_case("json")) {
        let _nobody_reads = writeln!(io::stderr(), "{text}");
    } else if let Some(warning) = text.strip_prefix("warning: ") {
        tracing::warn!("{warning}");
    } else {
        tracing::error!("{}", text.strip_prefix("error: ").unwrap_or(&text));
    }
}

/// Is given each event whole. Text from outside can then neither forge a second line nor act on a terminal.
struct OneLine {
    is_coloured: bool,
}

impl OneLine {
    /// The escapes are JSON's, which is all that can hold such a character there.
    fn escape(&self, event: &str) -> String {
        let (mut line, mut rest) =
            (String::with_capacity(event.len()), event.strip_suffix('\n').unwrap_or(event).chars());
        while let Some(character) = rest.next() {
            let code =
                rest.as_str().strip_prefix('[').map(|code| code.trim_start_matches(|it: char| it.is_ascii_digit()));
            let is_colour = self.is_coloured && character == '\u{1b}' && code.is_some_and(|end| end.starts_with('m'));
            if !is_colour
                && (character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'))
            {
                line.push_str(&format!("\\u{:04x}", u32::from(character)));
            } else {
                line.push(character);
            }
        }
        line + "\n"
    }
}

impl Write for OneLine {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(self.escape(&String::from_utf8_lossy(event)).as_bytes()).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_stays_one_line_and_keeps_only_our_own_colours() {
        let event = "\u{1b}[32mINFO\u{1b}[0m a\nb\u{1b}[2J\u{202e}\n";
        assert_eq!(OneLine { is_coloured: true }.escape(event), "\u{1b}[32mINFO\u{1b}[0m a\\u000ab\\u001b[2J\\u202e\n");
        assert!(!OneLine { is_coloured: false }.escape(event).contains('\u{1b}'));
    }
}
