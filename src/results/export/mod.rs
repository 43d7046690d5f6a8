//! A run's results in the formats of other tools.

mod perfetto;
pub mod sheet;
mod waves;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::folder::{Folder, TIMELINE};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// trace.json, for ui.perfetto.dev
    Perfetto,
    /// waves.vcd, for waveform viewers
    Vcd,
    /// records.csv and stats.csv, for spreadsheets
    Csv,
}

/// Writes into the folder, and returns the new files.
pub fn write(folder: &Folder, format: Format) -> Result<Vec<PathBuf>> {
    type Writer = fn(&Folder, &mut dyn Write) -> Result<()>;
    let files: &[(_, Writer)] = match format {
        Format::Perfetto => &[("trace.json", perfetto::write)],
        Format::Vcd => &[("waves.vcd", waves::write)],
        Format::Csv => &[("records.csv", sheet::records), ("stats.csv", sheet::statistics)],
    };
    ensure!(
        matches!(format, Format::Csv) || folder.has(TIMELINE),
        "`{}` has no timeline; run the model with --trace",
        folder.path.display()
    );
    let write = |(name, write): &(&str, Writer)| {
        let path = folder.path.join(name);
        let mut file = BufWriter::new(
            File::create(&path).with_context(|| format!("cannot write `{}`", path.display()))?,
        );
        write(folder, &mut file).and_then(|()| Ok(file.flush()?)).map(|()| path)
    };
    files.iter().map(write).collect()
}
