//! The numbers by which a model, its mapping and messages refer to actors, channels, ports and nodes.

/// An actor's position in `Model::actors`. Comparing two gives *actor order*.
pub type ActorId = u32;
/// A channel's position in `Model::channels`.
pub type ChannelId = u32;
/// A node of a run, counted from 0.
pub type NodeId = u32;
/// The position of a port's name in `Model::port_names`.
pub type PortId = u32;
