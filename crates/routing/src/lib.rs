//! Pure routing decisions: plan, expiry, backoff and rendering.
