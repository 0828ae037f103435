//! The relays that phones use for a place: the five in a list that are nearest to the centre of its cell.

use std::{collections::BTreeSet, fs::File, path::Path};

use switchyard_nostr::RelayUrl;
use switchyard_text::{lenient_text_of, read_at_most};

const NEAREST: usize = 5;
const MAX_ROWS: usize = 100_000;
const MAX_FILE_BYTES: usize = 32 << 20;

/// Degrees of latitude and longitude.
pub(crate) type Place = (f64, f64);

pub(crate) struct RelayList(Vec<(RelayUrl, Place)>);

/// It grows with the distance on a sphere.
fn haversine(one: Place, other: Place) -> f64 {
    let half = |from: f64, to: f64| ((to - from).to_radians() / 2.0).sin().powi(2);
    half(one.0, other.0) + one.0.to_radians().cos() * other.0.to_radians().cos() * half(one.1, other.1)
}

fn row(record: &csv::StringRecord, columns: [usize; 3]) -> Option<(RelayUrl, Place)> {
    let [host, latitude, longitude] = columns.map(|column| record.get(column).unwrap_or_default());
    let url = RelayUrl::parse(&if host.contains("://") { host.to_owned() } else { format!("wss://{host}") })?;
    let degrees = |text: &str, most: f64| text.replace(',', ".").parse().ok().filter(|it: &f64| it.abs() <= most);
    Some((url, (degrees(latitude, 90.0)?, degrees(longitude, 180.0)?)))
}

impl RelayList {
    pub(crate) fn read(path: &Path) -> Result<Self, String> {
        let bytes = File::open(path).and_then(|file| read_at_most(file, MAX_FILE_BYTES));
        let list = bytes.map_err(|error| error.to_string()).and_then(|bytes| Self::parse(&bytes));
        list.map_err(|problem| format!("{}: {problem}", path.display()))
    }

    fn parse(saved: &[u8]) -> Result<Self, String> {
        let text = lenient_text_of(saved);
        let header = text.lines().find(|line| line.to_lowercase().contains("latitude")).unwrap_or_default();
        let delimiter = [b';', b'\t'].into_iter().find(|it| header.as_bytes().contains(it)).unwrap_or(b',');
        let mut reader = csv::ReaderBuilder::new();
        reader.has_headers(false).flexible(true).delimiter(delimiter).trim(csv::Trim::All).comment(Some(b'#'));
        let mut records = reader.from_reader(text.as_bytes()).into_records().flatten();
        let columns = records.by_ref().find_map(|record| {
            let column = |name| record.iter().position(|it| it.to_lowercase().starts_with(name));
            Some([column("relay")?, column("latitude")?, column("longitude")?])
        });
        let columns = columns.ok_or("it has no header `Relay URL,Latitude,Longitude`")?;
        let mut rows = Vec::new();
        for record in records.filter(|record| record.iter().any(|field| !field.is_empty())) {
            let line = record.position().map_or(0, csv::Position::line);
            rows.push(
                row(&record, columns)
                    .ok_or_else(|| format!("line {line} is not a host, a latitude and a longitude"))?,
            );
        }
        if (1..=MAX_ROWS).contains(&rows.len()) {
            Ok(Self(rows))
        } else {
            Err(format!("it must list 1 to {MAX_ROWS} relays"))
        }
    }

    /// Android breaks ties by the list's order and iOS by name, so this has both choices.
    pub(crate) fn nearest(&self, centre: Place) -> BTreeSet<RelayUrl> {
        let mut listed = BTreeSet::new();
        let distinct = self.0.iter().filter(|(url, _)| listed.insert(url));
        let mut in_order: Vec<_> = distinct.map(|(url, place)| (haversine(centre, *place), url)).collect();
        in_order.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut by_name = in_order.clone();
        by_name.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(b.1)));
        [in_order, by_name]
            .iter()
            .flat_map(|sorted| sorted.iter().take(NEAREST))
            .map(|(_, url)| (*url).clone())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nearest(list: impl AsRef<[u8]>, centre: Place) -> String {
        let relays = RelayList::parse(list.as_ref()).unwrap().nearest(centre);
        relays.iter().filter_map(|relay| relay.url().host_str()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn the_nearest_are_on_a_sphere_and_a_tie_keeps_both_phones_choices() {
        let list =
            "Relay URL,Latitude,Longitude\nfar,0,0\na,0,-179\nb,1,179\nc,2,179\nd,3,179\nz,9,179\ny,9,179\nx,9,179\n";
        assert_eq!(nearest(list, (0.0, 179.5)), "a b c d x z");
    }

    #[test]
    fn a_list_as_a_spreadsheet_saves_it_reads_the_same() {
        assert_eq!(
            nearest(
                "\u{feff}My relays;;\r\n\r\nLongitude;Relay URL;Latitude\r\n\"8,5\"; wss://a/ ;47,3\r\n;;\r\n",
                (0.0, 0.0)
            ),
            "a"
        );
        let wide = "\u{feff}Relay URL\tLatitude\tLongitude\r\na\t1\t2\r\n".encode_utf16().flat_map(u16::to_le_bytes);
        assert_eq!(nearest(wide.collect::<Vec<_>>(), (0.0, 0.0)), "a");
        assert_eq!(nearest(b"Relay URL,Latitude,Longitude,Town\na,1,2,Z\xfcrich\n", (0.0, 0.0)), "a");
        for row in [b"b,91,2".as_slice(), b"z\xfcrich,1,2"] {
            let error = RelayList::parse(&[b"Relay URL,Latitude,Longitude\na,1,2\n", row].concat()).err().unwrap();
            assert!(error.starts_with("line 3"), "{error}");
        }
    }
}
