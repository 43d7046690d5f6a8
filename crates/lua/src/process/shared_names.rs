//! What a script's snapshot may name and need not copy.

use rustc_hash::FxHashMap;

use crate::vm::snapshot::{Catalogue, Code, Liveness, Sources};
use crate::vm::state::Vm;

/// What the snapshots of a node's scripts have in common. A run without checkpoints makes none of it.
pub(super) struct SharedNames {
    /// The serial number of the first object that is not part of the libraries and the modules.
    pub end_of_shared: u64,
    pub catalogue: Option<Catalogue>,
    pub code_by_group: FxHashMap<u32, Code>,
    pub sources: Sources,
    pub liveness: Liveness,
}

impl SharedNames {
    /// Call this once the libraries and the modules are in the state, and nothing else is.
    pub fn new(vm: &Vm) -> Self {
        let end_of_shared = vm.heap().next_serial.get();
        Self {
            end_of_shared,
            catalogue: None,
            code_by_group: FxHashMap::default(),
            sources: Sources::default(),
            liveness: Liveness::default(),
        }
    }
}
