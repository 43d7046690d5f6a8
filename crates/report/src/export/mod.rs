//! Writes a run's results in the formats of other tools.

mod btf;
mod perfetto;
pub mod sheet;
mod sorter;
mod time_scale;
mod waves;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::folder::{Folder, TIMELINE};
use super::own_files::OwnFile;

/// A value of `tryst export --format`.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// trace.json, for ui.perfetto.dev
    Perfetto,
    /// waves.vcd, for waveform viewers
    Vcd,
    /// trace.btf, for viewers of real-time schedules
    Btf,
    /// records.csv and stats.csv, for spreadsheets
    Csv,
}

/// What an export has made.
#[derive(Default)]
pub struct Exported {
    /// The files that were written.
    pub files: Vec<PathBuf>,
    /// How times were scaled or rounded, if they were.
    pub remarks: Vec<String>,
}

/// Exports a run into its own folder. It writes nothing if one of the files would replace a user's.
pub fn write(folder: &Folder, format: Format) -> Result<Exported> {
    /// Writes one file, and returns its [`Exported::remarks`].
    type Writer = fn(&Folder, &mut dyn Write) -> Result<Vec<String>>;
    let files: &[(_, Writer)] = match format {
        Format::Perfetto => &[(OwnFile::Perfetto, perfetto::write)],
        Format::Vcd => &[(OwnFile::Waves, waves::write)],
        Format::Btf => &[(OwnFile::Btf, btf::write)],
        Format::Csv => &[
            (OwnFile::RecordsSheet, |folder, out| sheet::records(folder, out).map(|()| Vec::new())),
            (OwnFile::StatisticsSheet, |folder, out| sheet::statistics(folder, out).map(|()| Vec::new())),
        ],
    };
    ensure!(
        matches!(format, Format::Csv) || folder.has(TIMELINE),
        "`{}` has no timeline; run the model with --trace",
        folder.path.display()
    );
    for (file, _) in files {
        file.check(&folder.path)?;
    }
    let mut exported = Exported::default();
    for (file, write) in files {
        exported.remarks.extend(file.write_with(&folder.path, |out| write(folder, out))?);
        exported.files.push(folder.path.join(file.name()));
    }
    Ok(exported)
}
