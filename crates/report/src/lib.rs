//! Reads the folder that `tryst run --out` writes, and makes things of it for people and for other tools: the
//! HTML report, exports, and the comparison of two runs.
//!
//! Start with [`folder::Folder`], which opens a result folder and streams its lines. The rest builds on it.
//!
//! | module | serves |
//! |---|---|
//! | [`report`] | `tryst report`: one self-contained page about a run |
//! | [`export`] | `tryst export`: Perfetto traces, VCD waveforms, BTF and CSV |
//! | [`diff`] | `tryst diff`: where two runs first differ |
//! | [`graph`] | `tryst graph`, and the picture of the model in a report |
//! | [`charts`] | the plots and tables of a report and of a sweep's page |
//! | [`own_files`] | every command that writes a result: it keeps them from replacing a user's file |
//!
//! A trace can be far larger than memory, so the timeline and the records are read a line at a time.
//!
//! ```
//! use tryst_report::folder::Folder;
//!
//! let out = tempfile::tempdir()?;
//! let summary = r#"{"end": "finished", "time": 2.5, "run": {"format": 1, "model": "demo"}}"#;
//! std::fs::write(out.path().join("summary.json"), summary)?;
//!
//! let page = tryst_report::report::write(&Folder::open(out.path())?)?;
//! assert!(std::fs::read_to_string(page)?.contains("Finished at time 2.5"));
//! # anyhow::Ok(())
//! ```
#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod charts;
pub mod diff;
pub mod export;
pub mod folder;
pub mod graph;
pub mod own_files;
pub mod report;
