//! Dijkstra–Scholten termination detection. Each rung is a diffusing computation rooted at the
//! coordinator, and it is over when every message in it has been acknowledged.

use tryst_common::wire::Address;

/// A node's place in the tree of the current rung.
#[derive(Debug, Default)]
pub struct Engagement {
    parent: Option<Address>,
    deficit: usize,
}

impl Engagement {
    /// Notes a message that brings work, and says whether to acknowledge it at once. The one that
    /// engages an idle node is acknowledged last, by [`Self::release`].
    pub fn received(&mut self, from: Address) -> bool {
        let engaged = self.parent.is_some();
        self.parent.get_or_insert(from);
        engaged
    }

    pub fn sent(&mut self) {
        self.deficit += 1;
    }

    pub fn acknowledged(&mut self) {
        self.deficit -= 1;
    }

    /// Messages sent and not yet acknowledged.
    pub fn deficit(&self) -> usize {
        self.deficit
    }

    /// For a node with nothing to run: the parent to acknowledge, once all that it caused is done.
    pub fn release(&mut self) -> Option<Address> {
        if self.deficit == 0 { self.parent.take() } else { None }
    }
}
