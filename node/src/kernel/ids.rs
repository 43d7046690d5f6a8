//! The numbers by which the kernel's parts refer to one another's items.

/// A process's position on its node.
pub type Pid = u32;

/// Stands for no process, or for one on another node.
pub const NOBODY: Pid = Pid::MAX;

/// Numbers an actor's tasks, its signals and the branches of its tasks' waits, all in one sequence.
/// A task's serial is also that of the signal of its end.
pub type Serial = u64;

/// The serials of a run that has a schedule. Scripts keep serials as plain integers, and by this range the explorer
/// knows them there. Only their order is part of a state, so a loop that uses up serials can still come back to one.
pub const STEERED_SERIALS: std::ops::Range<Serial> = 0x1d_5a50_0000_0000..0x1d_5a60_0000_0000;

/// The task that is the actor's own body.
pub const MAIN: Serial = 0;

/// A channel's position on its node. Other nodes know the channel by its `ChannelId`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChannelIndex(pub u32);

/// A port's position on its node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PortIndex(pub u32);

impl From<PortIndex> for u32 {
    #[inline(always)]
    fn from(port: PortIndex) -> Self {
        port.0
    }
}
