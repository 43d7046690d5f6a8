//! Finds out when no process can run on any node, by the method of Dijkstra and Scholten.
//!
//! Every message that brings work is acknowledged. An idle node takes the sender of the first such message as
//! its parent, and acknowledges that one last: once it is idle again, and all its own messages have been
//! acknowledged. So the busy nodes form a tree, and a rung is over when the coordinator, at its root, has all
//! its acknowledgements.

use tryst_common::wire::Address;

/// A node's place in the tree of the current rung.
#[derive(Debug, Default)]
pub struct Engagement {
    /// The sender of the message that set the node to work, until that is acknowledged.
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

    /// Notes a message that the node has sent, and that must be acknowledged.
    pub fn sent(&mut self) {
        self.deficit += 1;
    }

    /// Notes an acknowledgement. If no message awaited one, this changes nothing and gives false.
    pub fn acknowledged(&mut self) -> bool {
        let was_awaited = self.deficit > 0;
        self.deficit -= usize::from(was_awaited);
        was_awaited
    }

    /// How many of the node's messages have not been acknowledged.
    pub fn deficit(&self) -> usize {
        self.deficit
    }

    /// For a node with nothing to run: gives the parent to acknowledge, if all its own messages have been
    /// acknowledged. The node then leaves the tree.
    pub fn release(&mut self) -> Option<Address> {
        if self.deficit == 0 { self.parent.take() } else { None }
    }
}
