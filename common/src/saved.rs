//! The state of a run between two model times, in a form that does not depend on where its actors ran.
//!
//! The state is a list of *pieces*, each of which belongs to an actor. So joining the states of several nodes, and
//! sharing them out again under another placement, needs no knowledge of what is in them.

use anyhow::Result;
use bincode::config::standard;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::edit::Edit;
use crate::mapping::Name;
use crate::model::ActorId;
use crate::results::Tally;
use crate::time::Ticks;
use crate::totals::Total;

/// All that a run needs to go on. Only the build of tryst that made it can read its pieces.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SavedRun {
    /// All work up to this time is done, and none is left at it.
    pub time: Ticks,
    /// The topology changes so far, in order.
    pub edits: Vec<Edit>,
    /// How many iterations there have been.
    pub iterations: u64,
    /// How many events those have notified.
    pub events: u64,
    /// The hash of the records so far.
    pub output_hash: u64,
    /// What has been published, and how the model's properties stand. It is empty if there are none.
    pub monitor: Vec<u8>,
    /// What the nodes and the ladder held.
    pub share: SavedShare,
    /// Whether every random stream goes on afresh from the model's seed, as in a branch of a sweep.
    pub has_fresh_streams: bool,
}

/// What one node holds of a run's state, or several nodes together.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SavedShare {
    /// The state of actors, channels and solvers.
    pub pieces: Pieces,
    /// The totals of levels, by name.
    pub totals: Vec<(Name, Total)>,
    /// The counts of operations.
    pub tally: Tally,
}

impl SavedShare {
    /// Takes in the share of other nodes.
    pub fn join(&mut self, other: Self) {
        self.pieces.append(other.pieces);
        self.totals.extend(other.totals);
        self.tally += other.tally;
    }
}

/// What a piece is about. Each is written and read by one part of the kernel, the executor or the ladder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each is named after the part that keeps it")]
pub enum Subject {
    Process,
    ChannelEnd,
    UnmappedEvent,
    Warning,
    FinishError,
    Proposal,
    HeldBack,
    MappedEvent,
    ProposedNames,
    Resource,
    Requests,
    Expiry,
    Firing,
    FiringCounts,
    Accesses,
    RaisedJob,
    WholeJob,
    Lock,
    Outranked,
    Composite,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Entry {
    subject: Subject,
    /// Its actor, and another whose node needs it too.
    actors: [ActorId; 2],
    length: usize,
}

/// Encoded pieces, one after another.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pieces {
    entries: Vec<Entry>,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

impl Pieces {
    /// Adds a piece that is one value.
    pub fn add(&mut self, subject: Subject, actor: ActorId, value: &impl Serialize) -> Result<()> {
        self.write(subject, [actor; 2], |writer| writer.put(value))
    }

    /// Adds a piece of several values, which goes to the nodes of both actors.
    pub fn write(
        &mut self,
        subject: Subject,
        actors: [ActorId; 2],
        write: impl FnOnce(&mut Writer) -> Result<()>,
    ) -> Result<()> {
        let start = self.bytes.len();
        write(&mut Writer(&mut self.bytes))?;
        self.entries.push(Entry { subject, actors, length: self.bytes.len() - start });
        Ok(())
    }

    fn iter(&self) -> impl Iterator<Item = (&Entry, &[u8])> {
        let mut rest = &self.bytes[..];
        self.entries.iter().map_while(move |entry| Some((entry, rest.split_off(..entry.length)?)))
    }

    /// The pieces about a subject, each with its actor.
    pub fn about(&self, subject: Subject) -> impl Iterator<Item = (ActorId, Reader<'_>)> {
        let wanted = self.iter().filter(move |(entry, _)| entry.subject == subject);
        wanted.map(|(entry, bytes)| (entry.actors[0], Reader(bytes)))
    }

    /// Calls `restore` for each piece about a subject, all of which are one value.
    pub fn each<T: DeserializeOwned>(
        &self,
        subject: Subject,
        mut restore: impl FnMut(ActorId, T),
    ) -> Result<()> {
        for (actor, mut reader) in self.about(subject) {
            restore(actor, reader.get()?);
        }
        Ok(())
    }

    /// Roughly the bytes that they take.
    pub fn weight(&self) -> usize {
        self.bytes.capacity() + self.entries.capacity() * size_of::<Entry>()
    }

    /// Copies the pieces that the node with these actors needs.
    pub fn of_actors(&self, is_own: impl Fn(ActorId) -> bool) -> Self {
        let mut own = Self::default();
        for (entry, bytes) in self.iter().filter(|(entry, _)| entry.actors.into_iter().any(&is_own)) {
            own.entries.push(*entry);
            own.bytes.extend_from_slice(bytes);
        }
        own
    }

    fn append(&mut self, mut other: Self) {
        // The larger list stays where it is.
        if other.bytes.len() > self.bytes.len() {
            std::mem::swap(self, &mut other);
        }
        self.entries.extend(other.entries);
        self.bytes.extend(other.bytes);
    }
}

/// Appends values to a piece.
pub struct Writer<'a>(pub &'a mut Vec<u8>);

impl Writer<'_> {
    /// Appends one value.
    pub fn put(&mut self, value: &impl Serialize) -> Result<()> {
        bincode::serde::encode_into_std_write(value, self.0, standard())?;
        Ok(())
    }
}

/// Takes the values out of a piece, in the order in which they were put.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

impl Reader<'_> {
    /// Takes the next value.
    pub fn get<T: DeserializeOwned>(&mut self) -> Result<T> {
        let (value, length) = bincode::serde::decode_from_slice(self.0, standard())?;
        self.0 = &self.0[length..];
        Ok(value)
    }
}
