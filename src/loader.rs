//! [`Loader`], with which a Rust program and the command load a model. This is also where the importers are
//! listed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tryst_common::schedule::Schedule;
use tryst_formats::{Importer, Mistake, ModelSource, RunOptions};
use tryst_runtime::Model;
use tryst_runtime::model::ModelInternals;

use crate::kinds::Kinds;

/// The readers of other tools' formats. The first that recognises a file reads it, and if none does, it is TOML.
pub(crate) const IMPORTERS: &[Importer] =
    &[tryst_formats::AMALTHEA, tryst_formats::DBC, tryst_formats::SDF3, tryst_ptolemy::MOML];

/// Loads a model from the texts that were stored with a run.
#[cfg(feature = "report")]
pub(crate) fn load_stored(stored: &mut ModelSource, kinds: &Kinds) -> Result<Model, Mistake> {
    let spec = stored.build(None, kinds.registry(), IMPORTERS)?;
    Ok(Model::from_spec(spec, kinds.registry().clone()))
}

/// Fails if a model that is to run on a cluster's nodes needs a trust that it lacks. Only the nodes need Python itself.
#[cfg(feature = "report")]
pub(crate) fn check_trust(model: &Model) -> anyhow::Result<()> {
    for group in &model.spec().groups {
        model.kinds().check_trust(group).map_err(|error| error.context(group.declared.to_string()))?;
    }
    Ok(())
}

/// Loads a model from a file or a text, with the same overrides that `tryst run` offers.
///
/// ```
/// let text = "params.n = 2\nactors.worker = { code = '', count = 'n' }";
/// assert!(tryst::Loader::text(text).set("n", 8).seed(7).load().is_ok());
///
/// let mistake = tryst::Loader::text(text).set("n", -1).load().err().unwrap();
/// assert_eq!(mistake.line, Some(2));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Loader {
    path: PathBuf,
    /// Texts that stand in for files, by their paths from the model's folder.
    pub(crate) texts: BTreeMap<String, String>,
    kinds: Kinds,
    seed: Option<u64>,
    mapping: Option<PathBuf>,
    platform: Option<PathBuf>,
    overrides: Vec<(String, String)>,
    bindings: Vec<(String, PathBuf)>,
    pub(crate) run_options: RunOptions,
}

impl Loader {
    /// Loads a file of TOML, or by its name's ending one of Amalthea (`.amxmi`), DBC (`.dbc`), SDF3 (`.xml`) or
    /// Ptolemy II's MoML (`.xml` or `.moml`).
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            texts: BTreeMap::new(),
            kinds: Kinds::builtin(),
            seed: None,
            mapping: None,
            platform: None,
            overrides: Vec::new(),
            bindings: Vec::new(),
            run_options: RunOptions::default(),
        }
    }

    /// Loads TOML that is in no file. Paths in it are relative to the working directory.
    pub fn text(toml: impl Into<String>) -> Self {
        let name = "model.toml";
        Self { texts: [(name.to_owned(), toml.into())].into(), ..Self::file(name) }
    }

    /// Sets the kinds that the model may name. By default those are the built-in ones.
    pub fn kinds(self, kinds: Kinds) -> Self {
        Self { kinds, ..self }
    }

    /// Overrides the model's seed.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Overrides the model's mapping file. The path is relative to the working directory.
    pub fn mapping(self, path: impl Into<PathBuf>) -> Self {
        Self { mapping: Some(path.into()), ..self }
    }

    /// Maps an SDF3 graph onto the processors and buses in a TOML file, as `--platform` does.
    pub fn platform(self, path: impl Into<PathBuf>) -> Self {
        Self { platform: Some(path.into()), ..self }
    }

    /// Overrides a parameter, as `--set` does. The value is read as TOML.
    pub fn set(mut self, name: &str, value: impl ToString) -> Self {
        self.overrides.push((name.to_owned(), value.to_string()));
        self
    }

    /// Has a Lua script or an FMU stand in for a class or an actor of a MoML model, as `--bind` does.
    pub fn bind(mut self, name: &str, script: impl Into<PathBuf>) -> Self {
        self.bindings.push((name.to_owned(), script.into()));
        self
    }

    /// Makes the run follow a schedule that `tryst explore` has printed.
    pub fn schedule(mut self, schedule: Schedule) -> Self {
        self.run_options.schedule = Some(schedule);
        self
    }

    /// Reads and checks the model, and all the files that it names.
    pub fn load(self) -> Result<Model, Mistake> {
        self.load_with_source().map(|(model, _)| model)
    }

    /// Loads the model, and also returns all that it was loaded from, which can be sent to a cluster.
    pub(crate) fn load_with_source(self) -> Result<(Model, ModelSource), Mistake> {
        let (mut source, folder) = self.source();
        let kinds = self.kinds.registry();
        let spec =
            source.build(Some(folder), kinds, IMPORTERS).map_err(|mistake| in_folder(folder, mistake))?;
        Ok((Model::from_spec(spec, kinds.clone()), source))
    }

    /// Translates a model of another tool into TOML that needs no other file.
    #[cfg(feature = "report")]
    pub(crate) fn import(self) -> Result<String, Mistake> {
        let (mut source, folder) = self.source();
        source
            .import(Some(folder), self.kinds.registry(), IMPORTERS)
            .map_err(|mistake| in_folder(folder, mistake))
    }

    /// Reads the model so that designs can be built from it, with these further requirements, and hands it to `act`.
    #[cfg(feature = "report")]
    pub(crate) fn with_blueprint<T>(
        &self,
        requirements: &[String],
        act: impl FnOnce(tryst_formats::Blueprint) -> Result<T, Mistake>,
    ) -> Result<T, Mistake> {
        let (source, folder) = self.source();
        let kinds = self.kinds.registry().clone();
        let read = tryst_formats::Blueprint::new(
            source,
            Some(folder.to_owned()),
            requirements.to_vec(),
            kinds,
            IMPORTERS,
        );
        read.and_then(act).map_err(|mistake| in_folder(folder, mistake))
    }

    /// What to load, with every path made relative to the model's folder, and that folder.
    fn source(&self) -> (ModelSource, &Path) {
        let folder = self.path.parent().unwrap_or(Path::new(""));
        let name = self.path.strip_prefix(folder).unwrap_or(&self.path).to_string_lossy().into_owned();
        let source = ModelSource {
            files: self.texts.clone(),
            name,
            seed: self.seed,
            mapping: self.mapping.as_ref().map(|path| from_folder(folder, path)),
            platform: self.platform.as_ref().map(|path| from_folder(folder, path)),
            overrides: self.overrides.clone(),
            bindings: self
                .bindings
                .iter()
                .map(|(name, path)| (name.clone(), from_folder(folder, path)))
                .collect(),
            run_options: self.run_options.clone(),
        };
        (source, folder)
    }
}

/// Makes the path in a mistake relative to the working directory again, so that the user can open it.
fn in_folder(folder: &Path, mut mistake: Mistake) -> Mistake {
    // A mistake in a flag has the flag as its file.
    if !mistake.file.to_string_lossy().starts_with("--") {
        mistake.file = folder.join(&mistake.file);
    }
    mistake
}

/// Makes a path from the working directory relative to the model's folder, or absolute if it is not inside
/// that folder.
fn from_folder(folder: &Path, path: &Path) -> String {
    let path = path.strip_prefix(folder).map(Path::to_owned).or_else(|_| std::path::absolute(path));
    path.unwrap_or_default().to_string_lossy().into_owned()
}
