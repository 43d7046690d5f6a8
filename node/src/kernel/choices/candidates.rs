//! The choosers that the next round must look at.

use std::mem::replace;

use crate::kernel::ids::Pid;

/// Every chooser that may have a possible branch, each once, in the order added.
#[derive(Default)]
pub struct Candidates {
    list: Vec<Pid>,
    /// By process, up to the last that has ever chosen.
    is_listed: Vec<bool>,
}

impl Candidates {
    /// Adds a process of this node that has just begun a choice.
    #[inline(always)]
    pub fn add_new(&mut self, pid: Pid) {
        if self.is_listed.len() <= pid as usize {
            self.is_listed.resize(pid as usize + 1, false);
        }
        self.add(pid);
    }

    /// One of a chooser's branches may have become possible. A chooser on another node is ignored.
    #[inline(always)]
    pub fn add(&mut self, pid: Pid) {
        if let Some(is_listed) = self.is_listed.get_mut(pid as usize)
            && !replace(is_listed, true)
        {
            self.list.push(pid);
        }
    }

    #[inline(always)]
    pub fn list(&self) -> &[Pid] {
        &self.list
    }

    /// For a pass through the list that keeps some: puts a candidate at the next place for those kept.
    #[inline(always)]
    pub fn keep_at(&mut self, place: usize, pid: Pid) {
        self.list[place] = pid;
    }

    /// For such a pass: lets a candidate that is not kept be added again.
    #[inline(always)]
    pub fn forget(&mut self, pid: Pid) {
        self.is_listed[pid as usize] = false;
    }

    /// Ends such a pass.
    #[inline(always)]
    pub fn truncate(&mut self, kept: usize) {
        self.list.truncate(kept);
    }
}
