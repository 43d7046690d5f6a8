//! What Linux shows of a process.

use std::fs;

pub fn children(process: u32) -> Vec<u32> {
    let found = std::process::Command::new("pgrep").args(["-P", &process.to_string()]).output().unwrap();
    String::from_utf8(found.stdout).unwrap().lines().map(|line| line.parse().unwrap()).collect()
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// The memory that is resident and not mapped from a file.
    pub kibibytes: u64,
    pub descriptors: usize,
}

impl Usage {
    /// `None` once the process has ended.
    pub fn of(process: u32) -> Option<Self> {
        let descriptors = fs::read_dir(format!("/proc/{process}/fd")).ok()?.count();
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        let kibibytes = status.split_once("RssAnon:")?.1.split_whitespace().next()?.parse().ok()?;
        Some(Self { kibibytes, descriptors })
    }
}
