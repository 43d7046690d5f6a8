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

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use tryst_common::model::Model;
use tryst_node::Registry;

use self::builder::Builder;
use self::hierarchy::TOP;
use self::sections::{Contents, NamedFiles};
use crate::design::Buffer;
use crate::document::{Item, entries};
use crate::source::{Files, Loaded, Mistake, Source};
use crate::space::Space;

/// The settings that the command line puts in place of the tables' own.
#[derive(Default)]
pub struct Overrides<'a> {
    pub seed: Option<u64>,
    /// The name and the new value of each parameter given with `--set`.
    pub params: &'a [(String, String)],
    /// The path of a mapping file.
    pub mapping: Option<&'a str>,
    /// Whether [`Built::buffers`] is wanted.
    pub lists_buffers: bool,
}

pub struct Built {
    pub model: Model,
    /// The text of each file that is known, by its path.
    pub texts: BTreeMap<String, String>,
    /// The paths of the files that the tables have led to.
    pub read: BTreeSet<String>,
    pub buffers: Vec<Buffer>,
}

/// Builds the model whose main `file` holds `tables`.
pub fn model<'a>(
    tables: &Item,
    file: &Source,
    mut files: Files<'a>,
    kinds: &'a Registry,
    overrides: Overrides,
) -> Loaded<Built> {
    let keys = [
        "model",
        "params",
        "composites",
        "actors",
        "channels",
        "statistics",
        "chains",
        "requirements",
        "properties",
        "search",
        "design",
        "files",
    ];
    let [
        settings,
        params,
        composites,
        actors,
        channels,
        statistics,
        chains,
        requirements,
        properties,
        search,
        design,
        texts,
    ] = tables.fields("the model", keys)?;
    // A run has no use for `[search]`, but should not pass over a mistake in it.
    search.map_or(Ok(()), |search| Space::default().add(search))?;
    for text in entries(texts)? {
        files.add(&text.key, text.text()?);
    }
    files.take_read();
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

    if let Some(design) = design {
        builder.apply_design(design)?;
    }
    let buffers = if overrides.lists_buffers {
        builder.buffers().into_iter().map(|(_, buffer)| buffer).collect()
    } else {
        Vec::new()
    };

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
    for property in entries(properties)? {
        builder.add_property(property)?;
    }
    builder.scope.warn_of_late_rows(&mut builder.model);
    checks::warn_of_unmapped_costs(&mut builder.model);
    checks::warn_of_unmapped_tasks(&mut builder.model);
    let read = builder.scope.files.take_read();
    Ok(Built { model: builder.model, texts: builder.scope.files.into_texts(), read, buffers })
}
