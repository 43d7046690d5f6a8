//! Output that is too much to sort in memory.

use std::io::{self, BufReader, BufWriter, Seek};
use std::iter::Peekable;

use bincode::config::standard;
use itertools::Itertools;
use tryst_common::ladder::Stage;
use tryst_common::results::Line;

/// Sorted lines in a file that has no name.
pub struct Spill {
    pub lines: Peekable<Box<dyn Iterator<Item = io::Result<Line>>>>,
    pub merges: u32,
}

impl Spill {
    pub fn write(lines: impl Iterator<Item = io::Result<Line>>, merges: u32) -> io::Result<Self> {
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
pub fn is_before(a: &io::Result<Line>, b: &io::Result<Line>) -> bool {
    a.as_ref().ok().map(Line::order) < b.as_ref().ok().map(Line::order)
}

/// The lines before a stage.
pub fn merge(spills: &mut [Spill], stage: Stage) -> impl Iterator<Item = io::Result<Line>> {
    let is_due = move |line: &io::Result<Line>| line.as_ref().map_or(true, |line| line.stage < stage);
    spills.iter_mut().map(move |spill| spill.lines.peeking_take_while(is_due)).kmerge_by(is_before)
}
