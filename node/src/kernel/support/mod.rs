//! Data structures that know nothing of processes or channels.

mod agenda;
mod packed;
mod ring;

pub use tryst_common::sparse::SparseTable;

pub use self::agenda::Agenda;
pub use self::packed::PackedValue;
pub use self::ring::Ring;

/// `&list[position]`, with a panic that reports no figures. That needs no register for the length, which
/// saves an instruction in each look-up.
#[inline(always)]
pub fn item<T>(list: &[T], position: u32) -> &T {
    list.get(position as usize).expect("the position is in its list")
}

/// As [`item`].
#[inline(always)]
pub fn item_mut<T>(list: &mut [T], position: u32) -> &mut T {
    list.get_mut(position as usize).expect("the position is in its list")
}
