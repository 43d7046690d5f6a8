//! What the binding of a script language needs beyond the actor API: the kernel itself, and the traits through
//! which the executor runs scripts. Only `tryst-lua` and `tryst-python` use this module. No kind does.
//!
//! Start at [`Language`].

pub use crate::api::distribution::weighted_position;
pub use crate::api::exchange::Exchange;
pub use crate::api::firing::exchange;
pub use crate::api::modal::steps::{ModalPhase, ModalStep, transition_event, unknown_state};
pub use crate::api::process::{Coroutine, KernelCell, SharedKernel};
pub use crate::api::resources::new_resource;
pub use crate::api::resources::occupation::Occupation;
pub use crate::api::resources::search::{Found, Search};
pub use crate::interrupt::{SIGNAL, Subscription};
pub use crate::kernel::{
    CostEvaluator, Kernel, NewCostEvaluator, Pass, Pid, STEERED_SERIALS, Serial, Turn, WaitError, add_claim,
    add_signal, claim_on, lost_ticket, only_claim, plain_interrupt, resources,
};
pub use crate::random::{named_stream, seeded_stream};
pub use crate::script::{
    Interpreter, Language, Python, PythonStarter, Returned, ScriptBody, ScriptError, ScriptPrint,
};
