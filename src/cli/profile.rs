//! Reads the file of `--profile`, and writes that of `--save-profile`.

use std::path::Path;
use std::{fs, path};

use anyhow::{Context, Result, ensure};
use tryst_common::mistake::Location;
use tryst_coordinator::Profile;
use tryst_formats::source::Source;
use tryst_report::own_files::OwnFile;

pub fn read(path: &str) -> Result<Profile, String> {
    let file = Source::read(Path::new(""), path, &Location { file: path.into(), line: 0 })
        .map_err(|mistake| mistake.to_string())?;
    match serde_json::from_str::<Profile>(&file.text) {
        Ok(profile) if profile.format <= Profile::FORMAT => Ok(profile),
        Ok(_) => Err("a later version of tryst wrote it; make another with --save-profile".to_owned()),
        Err(error) => Err(format!("{error}; it must be a file that --save-profile wrote")),
    }
}

/// Fails if a profile at `path` would replace a file that is not a profile, or one that the run will write
/// into its result folder `out`.
pub fn check(path: &Path, out: Option<&Path>) -> Result<()> {
    if let Some(out) = out {
        let profile = path::absolute(path)?;
        let out = path::absolute(out)?;
        ensure!(
            OwnFile::OF_A_RUN.iter().all(|file| out.join(file.name()) != profile),
            "`{}` is one of the run's result files; give --save-profile another name",
            path.display()
        );
    }
    match fs::metadata(path) {
        Ok(found) if found.is_file() || found.is_dir() => OwnFile::Profile.check_found(path, &found),
        // A pipe or a device, such as /dev/stdout, holds nothing that could be lost.
        _ => Ok(()),
    }
}

pub fn write(path: &Path, profile: &Profile) -> Result<()> {
    check(path, None)?;
    fs::write(path, serde_json::to_string_pretty(profile)? + "\n")
        .with_context(|| format!("`{}`", path.display()))
}
