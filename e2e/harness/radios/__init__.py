"""Radios and the networks behind them, all on loopback. See docs/testing.md."""
