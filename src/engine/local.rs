//! A run in one process: the director and one node, on the calling thread.

use anyhow::Result;
use tryst_common::wire::Address;
use tryst_coordinator::{Director, Observer, Outcome, Placement};
use tryst_node::{Interrupt, Node};

use crate::Model;

/// One run of a model, in this process.
pub struct Simulation {
    director: Director,
    node: Node,
    interrupt: Interrupt,
}

impl Simulation {
    pub fn new(model: &Model) -> Result<Self> {
        Self::interrupted_by(model, Interrupt::default())
    }

    pub(crate) fn interrupted_by(model: &Model, interrupt: Interrupt) -> Result<Self> {
        let setup = Placement::Auto.place(model.spec.clone(), 1);
        let node = Node::new(0, &setup, &model.kinds, interrupt.clone())?;
        Ok(Self { director: Director::new(setup), node, interrupt })
    }

    /// A handle with which any thread can end the run early.
    pub fn interrupt(&self) -> Interrupt {
        self.interrupt.clone()
    }

    /// Runs to the end. An actor's failure is an outcome; the errors are the observer's.
    pub fn run(mut self, observer: &mut dyn Observer) -> Result<Outcome> {
        while !self.director.is_over() {
            self.turn(observer)?;
        }
        Ok(self.director.finish(observer)?)
    }

    #[inline]
    fn turn(&mut self, observer: &mut dyn Observer) -> std::io::Result<()> {
        if self.interrupt.is_raised() {
            self.director.interrupt();
        }
        while let Some((_, message)) = self.director.poll_message() {
            self.node.handle(Address::Coordinator, message);
        }
        if self.node.has_work() {
            self.node.work(usize::MAX);
        }
        while let Some((_, message)) = self.node.poll_message() {
            self.director.handle(Address::Node(0), message, observer)?;
        }
        Ok(())
    }
}
