"""Proofs of work. The library forks for them, which a sandbox may forbid, and hashes the whole block for each try."""

import hashlib
import itertools
import secrets

from LXMF import LXStamper

FOR_A_PERSON: int = LXStamper.WORKBLOCK_EXPAND_ROUNDS
FOR_A_PROPAGATION_NODE: int = LXStamper.WORKBLOCK_EXPAND_ROUNDS_PN


def make(subject: bytes, cost: int, rounds: int) -> bytes:
    block = hashlib.sha256(LXStamper.stamp_workblock(subject, expand_rounds=rounds))
    numbers = itertools.count(secrets.randbits(255))
    while True:
        stamp, attempt = next(numbers).to_bytes(32, "big"), block.copy()
        attempt.update(stamp)
        if int.from_bytes(attempt.digest(), "big") >> (256 - cost) == 0:
            return stamp
