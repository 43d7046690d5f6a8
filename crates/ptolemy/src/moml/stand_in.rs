//! What `--bind` puts in the place of a class or an entity.

use tryst_formats::source::{Files, Loaded, Mistake, Source};

pub enum StandIn {
    Script(Source),
    /// An FMU's path, and the names of its parameters.
    Fmu(String, Vec<String>),
}

impl StandIn {
    /// `model` is the file in which a mistake is reported.
    pub fn read(path: &str, model: &Source, files: &mut Files) -> Loaded<Self> {
        if !path.to_lowercase().ends_with(".fmu") {
            return files.read(path, &model.line(0)).map(Self::Script);
        }
        let names = tryst_cosim::fmu_settable_names(files.read_bytes(path, &model.line(0))?);
        let names = names.map_err(|error| Mistake::at(&model.line(0), format!("`{path}`: {error:#}")))?;
        Ok(Self::Fmu(path.to_owned(), names))
    }

    pub fn is_fmu(&self) -> bool {
        matches!(self, Self::Fmu(..))
    }
}
