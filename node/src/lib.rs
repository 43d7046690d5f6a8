//! A tryst node: the kernel that runs processes, the executor, and the API for actors.

mod annotator;
mod api;
mod distribution;
mod executor;
mod interrupt;
mod island;
pub mod kernel;
mod memory;
mod node;
mod random;
mod registry;
mod script;

pub use annotator::{CostEvaluator, NewCostEvaluator};
pub use api::{
    Actor, Coroutine, Exchange, Finish, Fire, Firing, Firings, FromValue, Interface, Kind, Modal, ParamError,
    Params, PortRule, Signal, Task,
};
pub use distribution::{Distribution, weighted_index};
pub use interrupt::{Interrupt, SIGNAL, Subscription};
pub use kernel::{
    Choice, Chosen, Claim, Connection, Interrupted, Notified, Port, PortName, Proposal, SharedKernel,
};
pub use memory::{MemoryWatch, memory_ceiling};
pub use node::Node;
pub use random::Random;
pub use registry::Registry;
pub use script::{Interpreter, Language, Returned, ScriptBody, ScriptError};
