#![cfg(test)]

mod inbound;
mod lifecycle;
mod outbound;
mod rig;
