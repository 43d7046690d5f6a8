//! What an actor's tasks need of the process that they are part of.

use anyhow::Result;
use tryst_common::mapping::Name;
use tryst_common::rounding::{Carry, Exact};
use tryst_common::time::{InstantKey, Resolution};
use tryst_common::value::Value;
use tryst_common::wire::ProposedEvent;

use crate::kernel::channels::Request;
use crate::kernel::ids::{ChannelIndex, PortIndex};
use crate::kernel::resources::{Meters, Stock};

/// One process, as its tasks see it. No method waits.
pub trait Host {
    fn now(&self) -> InstantKey;

    fn resolution(&self) -> Resolution;

    /// What rounding has left over for the running task.
    fn carry(&self) -> Carry;

    /// A duration that starts now, in ticks before rounding.
    fn exact(&mut self, duration: f64) -> Result<Exact>;

    fn port_name(&self, port: PortIndex) -> Name;

    /// For a send to several channels, those channels. For any other request, none.
    fn channels_to_send_on<'a>(&'a self, request: &'a Request) -> &'a [ChannelIndex];

    /// Marks whether a task waits for this very channel of the port, and says whether that is a change.
    fn set_wanted(&mut self, port: PortIndex, channel: ChannelIndex, is_wanted: bool) -> bool;

    /// Sends on a port whose one channel is an unbounded buffer.
    fn post(&mut self, port: PortIndex, value: Value);

    /// One of the actor's events, with the cost table's terms.
    fn annotate(&mut self, event: &str, value: Value) -> Result<ProposedEvent>;

    /// The event that a task waits for once this one is notified, if the mapping names one.
    fn end_of(&self, event: &Name) -> Option<Name>;

    /// Whether the event can meet a resource with a scheduler.
    fn is_scheduled(&self, event: &Name) -> bool;

    /// Brings the statistics of one of the actor's own resources up to date.
    fn update_meters(&mut self, meters: &mut Meters, stock: &mut Stock);
}
