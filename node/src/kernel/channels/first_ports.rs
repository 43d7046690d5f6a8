//! The ports that an actor had when it started.
//!
//! A Rust actor that is restored from a checkpoint sets itself up anew. It must then see the ports that it saw the
//! first time, whatever changes of topology have come since.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::ports::{Ports, width_of_name};
use crate::kernel::ids::Pid;

/// A copy of what an actor can ask about its ports.
#[derive(Serialize, Deserialize)]
pub struct FirstPorts {
    widths: Vec<(Arc<str>, usize)>,
    input_names: Vec<Arc<str>>,
}

impl FirstPorts {
    pub fn copy(ports: &Ports, pid: Pid) -> Self {
        let with_width = |port| (ports.name(port).clone(), ports.channels(port).len());
        Self {
            widths: ports.of_process(pid).into_iter().map(with_width).collect(),
            input_names: ports.inputs(pid).map(|(name, ..)| name.clone()).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.widths.is_empty()
    }

    pub fn width(&self, text: &str) -> usize {
        width_of_name(text, |name| {
            self.widths.iter().find(|(own, _)| **own == *name).map_or(0, |port| port.1)
        })
    }

    pub fn input_names(&self) -> Vec<String> {
        self.input_names.iter().map(|name| name.to_string()).collect()
    }
}
