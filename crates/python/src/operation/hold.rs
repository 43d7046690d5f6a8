//! What `acquire` gives.

use anyhow::Result;
use pyo3::prelude::*;
use tryst_common::model::ActorId;
use tryst_node::binding::Serial;

use crate::state::running;

/// Slots of a resource. In a `with` statement they are released at the end of the block.
#[pyclass(frozen, module = "tryst")]
pub struct Hold {
    pub(super) owner: ActorId,
    pub(super) supply: u32,
    pub(super) ticket: Option<Serial>,
}

#[pymethods]
impl Hold {
    /// Gives the slots back, unless they have been preempted or released.
    fn release(&self) -> Result<()> {
        running(self.owner, |state| state.kernel().release(state.pid, self.supply, self.ticket))
    }

    fn __enter__(this: Bound<Self>) -> Bound<Self> {
        this
    }

    fn __exit__(&self, _kind: &Bound<PyAny>, _error: &Bound<PyAny>, _trace: &Bound<PyAny>) -> Result<()> {
        self.release()
    }
}
