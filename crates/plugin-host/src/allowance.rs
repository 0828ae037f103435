//! What a plugin has sent and not yet had acknowledged, against its credit.

use switchyard_plugin_protocol::Credit;

/// Two full commits, so that one fills while the other syncs. It bounds a plugin that has no credit extension too.
pub(crate) const CREDIT: Credit = Credit { messages: 4096, bytes: 8 << 20 };

/// What one frame takes of the credit.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Cost {
    pub(crate) bytes: u64,
    pub(crate) emergency: bool,
}

#[derive(Debug, Default)]
struct Usage {
    frames: u32,
    bytes: u64,
    /// A plugin may send while it is under its credit, so its latest frame may reach beyond it.
    latest_bytes: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Allowance {
    ordinary: Usage,
    emergency: Usage,
}

impl Allowance {
    fn usage(&mut self, cost: Cost) -> &mut Usage {
        if cost.emergency { &mut self.emergency } else { &mut self.ordinary }
    }

    pub(crate) fn spend(&mut self, cost: Cost) {
        let usage = self.usage(cost);
        *usage = Usage { frames: usage.frames + 1, bytes: usage.bytes + cost.bytes, latest_bytes: cost.bytes };
    }

    pub(crate) fn refund(&mut self, cost: Cost) {
        let usage = self.usage(cost);
        usage.frames -= 1;
        usage.bytes -= cost.bytes;
    }

    /// Never true of a plugin that keeps to its credit.
    pub(crate) fn is_overdrawn(&self) -> bool {
        [&self.ordinary, &self.emergency].into_iter().any(|usage| {
            usage.frames > CREDIT.messages || usage.bytes.saturating_sub(usage.latest_bytes) >= CREDIT.bytes
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_frame_sent_with_no_credit_left_overdraws() {
        let (small, huge) = (Cost { bytes: 1, emergency: false }, Cost { bytes: 2 * CREDIT.bytes, emergency: true });
        let mut allowance = Allowance::default();
        (0..CREDIT.messages).for_each(|_| allowance.spend(small));
        allowance.spend(huge);
        assert!(!allowance.is_overdrawn());

        for cost in [small, huge] {
            allowance.spend(cost);
            assert!(allowance.is_overdrawn());
            allowance.refund(cost);
            assert!(!allowance.is_overdrawn());
        }
    }
}
