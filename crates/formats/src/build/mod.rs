//! Builds a model from its tables. [`model`] gives the order of the work.
//!
//! Each module of [`sections`] reads one section of the tables into the [`Builder`]. The builder's parts keep
//! what must wait until all sections are read: the names in each composite ([`hierarchy`]), the pieces of
//! channels ([`wiring`]), and the Ptides platforms ([`platforms`]).

mod balance;
mod builder;
mod ceilings;
mod checks;
mod events;
mod hierarchy;
mod notes;
mod platforms;
mod scope;
mod sections;
mod transit;
mod wiring;

use std::path::Path;

use tryst_common::model::Model;
use tryst_node::Registry;

use self::builder::Builder;
use self::hierarchy::TOP;
use self::sections::{Contents, NamedFiles};
use crate::document::{Item, entries};
use crate::source::{Files, Loaded, Mistake, Source};

/// The settings that the command line puts in place of the tables' own.
pub struct Overrides<'a> {
    pub seed: Option<u64>,
    /// The name and the new value of each parameter given with `--set`.
    pub params: &'a [(String, String)],
    /// The path of a mapping file.
    pub mapping: Option<&'a str>,
}

/// Builds the model whose main `file` holds `tables`. It gives `files` back, with the texts of all that it
/// has read.
pub fn model<'a>(
    tables: &Item,
    file: &Source,
    files: Files<'a>,
    kinds: &'a Registry,
    overrides: Overrides,
) -> Loaded<(Model, Files<'a>)> {
    let keys =
        ["model", "params", "composites", "actors", "channels", "statistics", "chains", "requirements"];
    let [settings, params, composites, actors, channels, statistics, chains, requirements] =
        tables.fields("the model", keys)?;
    let mut builder = Builder::new(files, kinds);
    builder.model.name =
        Path::new(&*file.name).file_stem().unwrap_or_default().to_string_lossy().into_owned();

    settings.map_or(Ok(()), |settings| builder.read_time_unit(settings))?;
    // Parameters come first, since any other value may be an expression over them.
    builder.model.params = builder.scope.define_model_params(entries(params)?, overrides.params, file)?;
    builder.hierarchy[TOP].context.shared = builder.model.params.clone();
    let named_files = match settings {
        Some(settings) => builder.read_settings(settings)?,
        None => NamedFiles::default(),
    };
    if let Some(seed) = overrides.seed {
        builder.model.seed = seed;
    }

    if entries(actors)?.is_empty() {
        return Err(Mistake::at(&file.line(1), "the model has no actors; add one under [actors.NAME]"));
    }
    builder.add_contents(TOP, Contents { composites, actors, channels })?;
    builder.wiring.join_segments(&mut builder.model, &builder.hierarchy, &mut builder.platforms)?;
    builder.platforms.finish(&mut builder.model)?;
    checks::check_required_ports(&builder)?;
    builder.connect_uses()?;
    builder.add_required_modules()?;
    for statistic in entries(statistics)? {
        builder.add_statistic(statistic)?;
    }

    // The mapping and the costs come last, since they name the actors.
    if let Some(path) = overrides.mapping {
        let mapping = builder.scope.files.read(path, &file.line(0))?;
        builder.add_mapping_file(TOP, &mapping)?;
    } else if let Some(mapping) = named_files.mapping {
        builder.add_mapping(TOP, mapping)?;
    }
    if let Some(costs) = named_files.costs {
        builder.add_costs(TOP, costs)?;
    }

    // These add actors, channels and lines of their own, and some depend on the mapping.
    builder.add_links()?;
    ceilings::fill_in(&mut builder.model);
    let notes = builder.take_channel_notes();
    builder.add_dataflow_graphs(&notes)?;
    builder.add_carriers(&notes)?;
    transit::add_links(&mut builder.model)?;
    builder.add_chains(entries(chains)?)?;
    for requirement in entries(requirements)? {
        builder.add_requirement(requirement)?;
    }
    builder.scope.warn_of_late_rows(&mut builder.model);
    checks::warn_of_unmapped_costs(&mut builder.model);
    checks::warn_of_unmapped_tasks(&mut builder.model);
    Ok((builder.model, builder.scope.files))
}
