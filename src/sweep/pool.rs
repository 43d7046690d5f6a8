//! Makes a round's runs on this machine, several at a time, and enters each in the journal.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use super::journal::{Entry, Journal};

pub fn lock(journal: &Mutex<Journal>) -> MutexGuard<'_, Journal> {
    journal.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Gives `false` if it was interrupted. `make` is also given a check of whether to give up its run, and `show_progress` how
/// many runs have been made.
pub fn make_all<T: Sync>(
    missing: &[T],
    jobs: usize,
    journal: &Mutex<Journal>,
    is_interrupted: &AtomicBool,
    make: impl Fn(&T, &dyn Fn() -> bool) -> Result<Entry> + Sync,
    show_progress: impl Fn(usize) + Sync,
) -> Result<bool> {
    let (begun, made) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let has_failed = AtomicBool::new(false);
    let is_stopping = || is_interrupted.load(Ordering::Relaxed) || has_failed.load(Ordering::Relaxed);
    let make_runs = || {
        while !is_stopping()
            && let Some(run) = missing.get(begun.fetch_add(1, Ordering::Relaxed))
        {
            let entry = make(run, &is_stopping)?;
            // A run that fails while all is stopping was interrupted, which is no result to keep.
            if entry.outcome.is_ok() || !is_stopping() {
                lock(journal).add(entry)?;
            }
            show_progress(made.fetch_add(1, Ordering::Relaxed) + 1);
        }
        anyhow::Ok(())
    };
    let work = || make_runs().inspect_err(|_| has_failed.store(true, Ordering::Relaxed));
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..jobs.min(missing.len())).map(|_| scope.spawn(work)).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("a job does not panic"))
    })?;
    Ok(!is_interrupted.load(Ordering::Relaxed))
}
