//! The dead drop.
