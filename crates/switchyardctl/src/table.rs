//! Columns that line up.

use std::fmt::{self, Display};

use jiff::Timestamp;
use unicode_width::UnicodeWidthStr;

use crate::output::escape;

const GAP: usize = 2;
/// One very long cell pushes its own row out, and not every other.
const MAX_COLUMN_WIDTH: usize = 60;

pub(crate) struct Table<const COLUMNS: usize> {
    rows: Vec<[String; COLUMNS]>,
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub(crate) fn new(header: [&str; COLUMNS]) -> Self {
        Self { rows: vec![header.map(str::to_owned)] }
    }

    pub(crate) fn headless() -> Self {
        Self { rows: Vec::new() }
    }

    /// An empty cell shows as `-`, so that the columns can still be counted.
    pub(crate) fn row(&mut self, cells: [&dyn Display; COLUMNS]) -> &mut Self {
        let cells = cells.map(|cell| escape(&cell.to_string()));
        self.rows.push(cells.map(|cell| if cell.is_empty() { "-".to_owned() } else { cell }));
        self
    }
}

impl<const COLUMNS: usize> Display for Table<COLUMNS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
            self.rows.iter().map(|row| row[column].width().min(MAX_COLUMN_WIDTH)).max().unwrap_or(0)
        });
        for row in &self.rows {
            let mut padding = 0;
            for (cell, width) in row.iter().zip(widths) {
                write!(f, "{:padding$}{cell}", "")?;
                padding = width.saturating_sub(cell.width()) + GAP;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

pub(crate) fn optional(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub(crate) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}

pub(crate) fn time(timestamp: Timestamp) -> String {
    format!("{timestamp:.0}")
}

/// An enum as the API spells it.
pub(crate) fn word(value: impl serde::Serialize) -> String {
    optional(serde_json::to_value(value).unwrap_or_default().as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_line_up_and_a_cell_cannot_forge_a_row() {
        let mut table = Table::new(["NAME", "STATE"]);
        table.row([&"東京駅", &""]).row([&"a\nb", &"up"]);
        assert_eq!(table.to_string(), "NAME    STATE\n東京駅  -\na\\nb    up\n");
    }
}
