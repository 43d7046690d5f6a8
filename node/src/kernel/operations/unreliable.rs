//! Links that lose, duplicate or reorder values, or whose latency is a range. The sender draws each value's fate.

use tryst_common::model::{LinkFlaws, Side};
use tryst_common::value::Value;

use super::Kernel;
use crate::kernel::channels::Lateness;
use crate::kernel::ids::ChannelIndex;
use crate::kernel::support::PackedValue;

impl Kernel {
    /// Puts a value on a link that has these flaws.
    #[cold]
    pub(super) fn put_unreliably(
        &mut self,
        index: ChannelIndex,
        flaws: LinkFlaws,
        senders_stamp: u64,
        value: Value,
    ) {
        let sender = self.channels[index].pid(Side::Send);
        let is_lost = self.happens(sender, flaws.loss);
        let copies = if is_lost { 0 } else { 1 + u8::from(self.happens(sender, flaws.duplicate)) };
        if is_lost {
            self.tell_send(index, senders_stamp, &value, "which the link loses");
        }
        for copy in 0..copies {
            let is_held_back = self.happens(sender, flaws.reorder);
            let lateness = if is_held_back {
                Lateness::HeldBack { spread: flaws.spread }
            } else {
                Lateness::InTurn { by: self.draw_ticks(sender, flaws.spread) }
            };
            let fate = match (copy > 0, is_held_back) {
                (false, false) => "",
                (false, true) => "which the link holds back",
                (true, false) => "which the link repeats",
                (true, true) => "which the link repeats and holds back",
            };
            self.tell_send(index, senders_stamp, &value, fate);
            let (now, carry) = (self.instant.key(), self.processes[sender].carry);
            let link = self.channels[index].queue_mut().expect("only a link has flaws");
            let transit = link.send_late(now, carry, lateness);
            self.carry_value(index, transit, senders_stamp + 1, PackedValue::from(value.clone()));
        }
    }
}
