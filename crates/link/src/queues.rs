//! Frames that wait, by class, in one direction.

use std::collections::VecDeque;

use bytes::Bytes;

/// How urgent a frame is, the most urgent first. The number is the first byte of the class's QUIC stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Class {
    Control = 0,
    Urgent = 1,
    Normal = 2,
    Bulk = 3,
}

impl Class {
    pub const ALL: [Self; 4] = [Self::Control, Self::Urgent, Self::Normal, Self::Bulk];
}

/// Charged on top of a frame's length, so that a bound in bytes also bounds empty frames.
const FRAME_OVERHEAD_BYTES: usize = 48;

/// An emptied queue with more places than this gives its memory back.
const IDLE_PLACES: usize = 32;

#[derive(Default)]
pub(crate) struct Queues {
    frames: [VecDeque<Bytes>; 4],
    bytes: [usize; 4],
}

impl Queues {
    pub(crate) fn bytes(&self, class: Class) -> usize {
        self.bytes[class as usize]
    }

    /// The first of `classes` that has a frame.
    pub(crate) fn first_waiting(&self, classes: &[Class]) -> Option<Class> {
        classes.iter().copied().find(|&class| self.bytes(class) > 0)
    }

    pub(crate) fn push(&mut self, class: Class, frame: Bytes) {
        self.bytes[class as usize] += frame.len() + FRAME_OVERHEAD_BYTES;
        self.frames[class as usize].push_back(frame);
    }

    pub(crate) fn pop(&mut self, class: Class) -> Option<Bytes> {
        let frames = &mut self.frames[class as usize];
        let frame = frames.pop_front()?;
        if frames.is_empty() {
            frames.shrink_to(IDLE_PLACES);
        }
        self.bytes[class as usize] -= frame.len() + FRAME_OVERHEAD_BYTES;
        Some(frame)
    }
}
