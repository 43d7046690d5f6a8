//! An external merge sort: it sorts any number of items in little memory, through temporary files.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{BufReader, BufWriter, Seek};
use std::path::Path;

use anyhow::Result;
use bincode::config::standard;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// How many items are sorted in memory at a time.
const BATCH: usize = if cfg!(test) { 7 } else { 1 << 14 };
/// How many files are merged into a longer one at a time.
const FAN_IN: usize = if cfg!(test) { 3 } else { 32 };

pub struct Sorter<'a, T> {
    /// Where the temporary files go. They have no names, so not even a crash leaves them behind.
    folder: &'a Path,
    batch: Vec<T>,
    /// The sorted files, by length. One in tier 0 holds a batch, and one in a later tier was merged from
    /// `FAN_IN` files of the tier before. This keeps few files open.
    tiers: Vec<Vec<SortedFile>>,
}

struct SortedFile {
    reader: BufReader<File>,
    items_left: u64,
}

impl SortedFile {
    fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        if self.items_left == 0 {
            return Ok(None);
        }
        self.items_left -= 1;
        Ok(Some(bincode::serde::decode_from_std_read(&mut self.reader, standard())?))
    }
}

/// The items of several sorted files, least first.
pub struct Merge<T> {
    files: Vec<SortedFile>,
    /// The next item of each file, with the file's index in `files`.
    heads: BinaryHeap<Reverse<(T, usize)>>,
}

impl<T: Ord + DeserializeOwned> Merge<T> {
    fn new(mut files: Vec<SortedFile>) -> Result<Self> {
        let mut heads = BinaryHeap::new();
        for (position, file) in files.iter_mut().enumerate() {
            heads.extend(file.next()?.map(|item| Reverse((item, position))));
        }
        Ok(Self { files, heads })
    }
}

impl<T: Ord + DeserializeOwned> Iterator for Merge<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        let Reverse((item, position)) = self.heads.pop()?;
        match self.files[position].next() {
            Ok(Some(following)) => self.heads.push(Reverse((following, position))),
            Ok(None) => {}
            Err(error) => return Some(Err(error)),
        }
        Some(Ok(item))
    }
}

impl<'a, T: Ord + Serialize + DeserializeOwned> Sorter<'a, T> {
    pub fn new(folder: &'a Path) -> Self {
        Self { folder, batch: Vec::new(), tiers: Vec::new() }
    }

    pub fn push(&mut self, item: T) -> Result<()> {
        self.batch.push(item);
        if self.batch.len() == BATCH { self.store_batch() } else { Ok(()) }
    }

    pub fn sorted(mut self) -> Result<Merge<T>> {
        self.store_batch()?;
        Merge::new(self.tiers.into_iter().flatten().collect())
    }

    fn store_batch(&mut self) -> Result<()> {
        self.batch.sort_unstable();
        let mut file = store(self.folder, self.batch.drain(..).map(Ok))?;
        for tier in &mut self.tiers {
            tier.push(file);
            if tier.len() < FAN_IN {
                return Ok(());
            }
            file = store(self.folder, Merge::<T>::new(std::mem::take(tier))?)?;
        }
        self.tiers.push(vec![file]);
        Ok(())
    }
}

/// Writes sorted items to a temporary file, ready to be read back.
fn store<T: Serialize>(folder: &Path, items: impl Iterator<Item = Result<T>>) -> Result<SortedFile> {
    let mut writer = BufWriter::new(tempfile::tempfile_in(folder)?);
    let mut count = 0;
    for item in items {
        bincode::serde::encode_into_std_write(item?, &mut writer, standard())?;
        count += 1;
    }
    let mut file = writer.into_inner()?;
    file.rewind()?;
    Ok(SortedFile { reader: BufReader::new(file), items_left: count })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_sorts_as_memory_does_through_any_number_of_tiers() {
        let folder = tempfile::tempdir().unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        for count in [0, 1, BATCH, BATCH * FAN_IN, 1000] {
            let mut items: Vec<_> = (0..count).map(|_| random.u32(..300)).collect();
            let mut sorter = Sorter::new(folder.path());
            items.iter().for_each(|&item| sorter.push(item).unwrap());
            items.sort_unstable();
            assert_eq!(sorter.sorted().unwrap().collect::<Result<Vec<_>>>().unwrap(), items);
        }
    }
}
