"""Looking for a planted value in logs, answers and database files, however it may have been written down."""

import base64
import hashlib
import struct
from collections.abc import Iterable, Mapping

#: A float is a coordinate.
Marker = str | bytes | float


def spellings(marker: Marker) -> list[bytes]:
    """As it is, in hex, in base64 at each alignment, as Rust prints bytes, and as its unkeyed hash."""
    if isinstance(marker, float):
        # The digits that rounding removes, and both byte orders of the number.
        plain = [f"{abs(marker):.7f}"[:-2].encode(), struct.pack(">d", marker), struct.pack("<d", marker)]
    else:
        data = marker.encode() if isinstance(marker, str) else marker
        plain = [data, hashlib.sha256(data).digest()[:16]]
    forms = []
    for data in plain:
        forms += [data, data.hex().upper().encode(), str(list(data))[1:-1].encode()]
        for offset in range(3):
            # Only the characters that do not depend on its neighbours.
            encoded = base64.b64encode(bytes(offset) + data)[(offset * 8 + 5) // 6 : (offset + len(data)) * 8 // 6]
            forms += [encoded, encoded.replace(b"+", b"-").replace(b"/", b"_")]
    # A dump of Postgres has any of these in hex.
    return list(dict.fromkeys(forms + [form.hex().encode() for form in forms]))


def sightings(markers: Iterable[Marker], places: Mapping[str, bytes | str]) -> list[str]:
    """One line for each place that holds a marker, with its surroundings."""
    contents = {place: content.encode() if isinstance(content, str) else content for place, content in places.items()}
    found = []
    for marker in markers:
        forms = spellings(marker)
        for place, content in contents.items():
            if (at := max(map(content.find, forms))) >= 0:
                found.append(f"{place} holds {marker!r:.80}: {content[max(at - 120, 0) : at + 80]!r}")
    return found
