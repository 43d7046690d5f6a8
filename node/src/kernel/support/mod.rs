//! Data structures that several parts use, and that know nothing of processes or channels.

mod agenda;
mod packed;
mod sparse;

pub use self::agenda::Agenda;
pub use self::packed::PackedValue;
pub use self::sparse::SparseTable;
