//! A stock, as part of a state that the explorer can recognise. The times that it keeps are only for statistics.

use anyhow::Result;
use tryst_common::fingerprint::Fingerprint;

use super::{Progress, Stock, Turn};

impl Stock {
    /// Whether [`Self::fingerprint`] covers all that decides what it grants.
    pub fn has_plain_state(&self) -> bool {
        self.shifts.is_none() && self.preempted.is_empty()
    }

    /// Adds its contents and its queues. It must be an actor's own, so that its tickets are that actor's serials.
    pub fn fingerprint(&self, print: &mut Fingerprint) -> Result<()> {
        // Its own serial numbers are ranked together with the actor's, which are all above them.
        let add_turn = |print: &mut Fingerprint, (rank, serial): Turn| {
            print.part(rank.0 as u128);
            print.ranked(serial);
        };
        let add_progress = |print: &mut Fingerprint, progress: Progress| {
            add_turn(print, progress.turn);
            print.ranked(progress.seen);
        };
        print.whole(&(self.spec, self.count, self.is_resized, self.examiner.is_some()))?;
        print.ranked(self.examiner.map_or(0, |(_, ticket)| ticket));
        for queue in &self.queues {
            print.size(queue.len());
            for ticket in queue.values() {
                let waiting = &self.asks[ticket];
                print.ranked(ticket.1);
                print.whole(&(waiting.ask.verb, waiting.ask.priority))?;
                print.value(&waiting.ask.value);
                add_progress(print, waiting.progress);
            }
        }
        print.size(self.holders.len());
        for ticket in self.holders.values() {
            let hold = &self.holds[ticket];
            print.ranked(ticket.1);
            print.whole(&(hold.slots, hold.job.is_some()))?;
            add_turn(print, hold.place);
            hold.job.into_iter().for_each(|job| add_progress(print, job));
        }
        print.size(self.items.len());
        for (&serial, (rank, item)) in &self.items {
            add_turn(print, (*rank, serial));
            print.value(item);
        }
        Ok(())
    }
}
