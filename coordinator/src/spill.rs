//! Output that is too much to sort in memory.

use std::io;
use std::io::{BufReader, BufWriter, Seek};
use std::iter::Peekable;

use bincode::config::standard;
use itertools::Itertools;
use tryst_common::results::OutputItem;
use tryst_common::rungs::Instant;

/// Sorted lines in a file that has no name.
pub struct Spill {
    pub lines: Peekable<Box<dyn Iterator<Item = io::Result<OutputItem>>>>,
    pub merges: u32,
}

impl Spill {
    pub fn write(lines: impl Iterator<Item = io::Result<OutputItem>>, merges: u32) -> io::Result<Self> {
        let (mut file, mut count) = (BufWriter::new(tempfile::tempfile()?), 0u64);
        for line in lines {
            bincode::serde::encode_into_std_write(line?, &mut file, standard()).map_err(io::Error::other)?;
            count += 1;
        }
        let mut file = BufReader::new(file.into_inner()?);
        file.rewind()?;
        let next =
            move |_| bincode::serde::decode_from_std_read(&mut file, standard()).map_err(io::Error::other);
        let lines: Box<dyn Iterator<Item = _>> = Box::new((0..count).map(next));
        Ok(Self { lines: lines.peekable(), merges })
    }
}

/// An error sorts first, so it comes out at once.
pub fn is_before(a: &io::Result<OutputItem>, b: &io::Result<OutputItem>) -> bool {
    a.as_ref().ok().map(OutputItem::order) < b.as_ref().ok().map(OutputItem::order)
}

/// The lines before an instant.
pub fn merge(spills: &mut [Spill], instant: Instant) -> impl Iterator<Item = io::Result<OutputItem>> {
    let is_due =
        move |line: &io::Result<OutputItem>| line.as_ref().map_or(true, |line| line.instant < instant);
    spills.iter_mut().map(move |spill| spill.lines.peeking_take_while(is_due)).kmerge_by(is_before)
}
