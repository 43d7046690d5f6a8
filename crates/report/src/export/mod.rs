//! A run's results in the formats of other tools.

mod clock;
mod perfetto;
pub mod sheet;
mod sorter;
mod waves;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::folder::{Folder, TIMELINE};
use super::guard::OwnFile;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// trace.json, for ui.perfetto.dev
    Perfetto,
    /// waves.vcd, for waveform viewers
    Vcd,
    /// records.csv and stats.csv, for spreadsheets
    Csv,
}

#[derive(Default)]
pub struct Exported {
    pub files: Vec<PathBuf>,
    /// How times were scaled or rounded, if they were.
    pub remarks: Vec<String>,
}

/// Writes into the folder.
pub fn write(folder: &Folder, format: Format) -> Result<Exported> {
    /// It returns its remarks.
    type Writer = fn(&Folder, &mut dyn Write) -> Result<Vec<String>>;
    let files: &[(_, Writer)] = match format {
        Format::Perfetto => &[(OwnFile::Perfetto, perfetto::write)],
        Format::Vcd => &[(OwnFile::Waves, waves::write)],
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
    files.iter().try_for_each(|(file, _)| file.check(&folder.path))?;
    let mut exported = Exported::default();
    for (file, write) in files {
        exported.remarks.extend(file.write_with(&folder.path, |out| write(folder, out))?);
        exported.files.push(folder.path.join(file.name()));
    }
    Ok(exported)
}
