"""Seeded faults under traffic, judged by a ledger that is outside the product. See docs/faults.md."""
