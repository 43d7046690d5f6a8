//! The files of `--profile` and `--save-profile`.

use std::path::Path;

use anyhow::{Context, Result};
use tryst_common::mistake::Location;
use tryst_coordinator::Profile;

use crate::load::source::Source;

pub fn read(path: &str) -> Result<Profile, String> {
    let file = Source::read(Path::new(""), path, &Location { file: path.into(), line: 0 })
        .map_err(|mistake| mistake.to_string())?;
    match serde_json::from_str::<Profile>(&file.text) {
        Ok(profile) if profile.format <= Profile::FORMAT => Ok(profile),
        Ok(_) => Err("a later version of tryst wrote it; make another with --save-profile".to_owned()),
        Err(error) => Err(format!("{error}; it must be a file that --save-profile wrote")),
    }
}

pub fn write(path: &Path, profile: &Profile) -> Result<()> {
    std::fs::write(path, serde_json::to_string_pretty(profile)? + "\n")
        .with_context(|| format!("`{}`", path.display()))
}
