//! Keeps output that is too much for memory in sorted files, and merges those again.

use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::iter::Peekable;

use bincode::config::standard;
use itertools::Itertools;
use tryst_common::results::OutputItem;
use tryst_common::rungs::Instant;

/// Somewhere to keep bytes for a while. It is written once, rewound, read once and dropped.
pub trait SpillFile: Read + Write + Seek {}

impl<F: Read + Write + Seek> SpillFile for F {}

/// Makes an empty [`SpillFile`], such as a temporary file without a name.
pub type SpillStore = fn() -> io::Result<Box<dyn SpillFile>>;

/// Items of output in a file, in output order.
pub struct Spill {
    /// Those that have not been read yet.
    pub items: Peekable<Box<dyn Iterator<Item = io::Result<OutputItem>>>>,
    /// How many merges its items have been through. Spills with the same number are of about the same size.
    pub merges: u32,
}

impl Spill {
    /// Writes items, which must be sorted, to a new file.
    pub fn write(
        store: SpillStore,
        items: impl Iterator<Item = io::Result<OutputItem>>,
        merges: u32,
    ) -> io::Result<Self> {
        let mut file = BufWriter::new(store()?);
        let mut count = 0u64;
        for item in items {
            bincode::serde::encode_into_std_write(item?, &mut file, standard()).map_err(io::Error::other)?;
            count += 1;
        }
        let mut file = BufReader::new(file.into_inner()?);
        file.rewind()?;
        let read_one =
            move |_| bincode::serde::decode_from_std_read(&mut file, standard()).map_err(io::Error::other);
        let items: Box<dyn Iterator<Item = _>> = Box::new((0..count).map(read_one));
        Ok(Self { items: items.peekable(), merges })
    }
}

/// Compares items in output order. An error sorts first, so that a merge gives it at once.
pub fn is_before(a: &io::Result<OutputItem>, b: &io::Result<OutputItem>) -> bool {
    a.as_ref().ok().map(OutputItem::order) < b.as_ref().ok().map(OutputItem::order)
}

/// Takes the items before an instant out of the spills, in output order.
pub fn merge(spills: &mut [Spill], before: Instant) -> impl Iterator<Item = io::Result<OutputItem>> {
    let is_due =
        move |item: &io::Result<OutputItem>| item.as_ref().map_or(true, |item| item.instant < before);
    spills.iter_mut().map(move |spill| spill.items.peeking_take_while(is_due)).kmerge_by(is_before)
}
