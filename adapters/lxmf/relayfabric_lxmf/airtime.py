"""An estimate of what messages cost on a radio, from its bit rate."""

import math
from dataclasses import dataclass

from relayfabric_lxmf.frames import Frame
from relayfabric_lxmf.settings import Settings

#: How often a copy is transmitted in one of the node's attempts, before any propagation node.
TRANSMISSIONS = 2
# Addresses, signature, encryption, a stamp, a reply's subject, and a path request or a link's handshake.
_OVERHEAD_BYTES = 400
# A transfer's packets have headers of their own.
_FRAMING = 1.15


@dataclass(frozen=True)
class Air:
    bit_rate: int

    def milliseconds(self, content_bytes: int) -> int:
        return math.ceil((_OVERHEAD_BYTES + content_bytes * _FRAMING) * 8000 / self.bit_rate)

    def tariffs(self, settings: Settings) -> Frame:
        def tariff(recipients: int) -> Frame:
            copies = recipients * (TRANSMISSIONS + bool(settings.propagation_node))
            # Each copy's charge is rounded up by itself.
            least, per_byte = (self.milliseconds(0) + 1) * copies, math.ceil(_FRAMING * 8e6 / self.bit_rate) * copies
            return {"steps": [[0, min(least, 2**32 - 1)]], "us_per_byte": min(per_byte, 2**32 - 1)}

        channels = {name: tariff(len(channel.members)) for name, channel in settings.channels.items()}
        return {"tariff": tariff(1), "endpoints": channels}
