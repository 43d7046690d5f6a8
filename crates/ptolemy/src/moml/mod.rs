//! Imports MoML, Ptolemy II's XML, as the tables of a tryst model.
//!
//! It works like a small compiler. Each stage imports only from those above it:
//!
//! | module | job |
//! |---|---|
//! | [`read`] | turns the XML into a tree of elements, with local classes expanded |
//! | [`resolve`] | finds what each entity is, what each parameter comes to, and which ports are joined |
//! | [`graph`] | holds the actors under one director while they are translated |
//! | [`passes`] | builds the graphs, and changes them until tryst's actors behave as Ptolemy II's would |
//! | [`mod@write`] | turns the graphs into tables |
//!
//! A model that tryst cannot run as Ptolemy II does is refused, with all its [`problems`] in one message.

mod graph;
mod passes;
mod problems;
mod read;
mod resolve;
mod stand_in;
mod translation;
mod write;

use std::collections::BTreeSet;

use tryst_formats::document::Item;
use tryst_formats::source::{Files, Loaded, Source};
use tryst_formats::xml::Tag;
use tryst_formats::{ImportOptions, Importer};

use self::problems::{Problem, Problems};
use self::read::overrides;
use self::read::tree::{Director, ElementId, ROOT, Tree};
use self::resolve::connections::Connections;
use self::resolve::entities::{Category, Entities};
use self::resolve::evaluated::Evaluated;
use self::resolve::parameters::Parameters;
use self::stand_in::StandIn;
use self::translation::Translation;
use self::write::tables::TableWriter;
use self::write::{mapping, settings};
use crate::classes::Domain;

/// The importer of MoML. It reads files whose names end in `.xml` or `.moml`.
pub const MOML: Importer = Importer {
    name: "MoML",
    extension: "xml",
    takes_bindings: true,
    takes_platform: false,
    recognises: |file| file.has_extension("xml") || file.has_extension("moml"),
    read: import,
};

fn import(file: &Source, files: &mut Files, options: ImportOptions) -> Loaded<Item> {
    let in_file = |problem: Problem| problem.in_file(file);
    let mut problems = Problems::default();
    let root = Tag::parse(file)?;
    let mut tree = Tree::read(&root, &mut problems).map_err(in_file)?;
    let bound_names: Vec<_> = options.bindings.iter().map(|(name, _)| &**name).collect();
    for (name, value) in options.overrides {
        overrides::apply(&mut tree, name, value, &bound_names).map_err(in_file)?;
    }
    let entities = Entities::classify(&tree, &bound_names, &mut problems);
    let stand_ins = options.bindings.iter().map(|(_, path)| StandIn::read(path, file, files));
    let stand_ins = stand_ins.collect::<Loaded<Vec<_>>>()?;
    let input = Input { file, tree: &tree, entities: &entities, stand_ins: &stand_ins, options };

    // A parameter of the model can be kept in `[params]` only if no use of it had to be folded to a constant.
    // That shows only by translating, so the first attempt keeps all, the second keeps the rest, and the last
    // keeps none.
    let first = input.translate(files, problems, &|_| true)?;
    if first.folded.is_empty() {
        return Ok(first.tables);
    }
    let second = input.translate(files, Problems::default(), &|id| !first.folded.contains(&id))?;
    if second.folded.is_empty() {
        return Ok(second.tables);
    }
    Ok(input.translate(files, Problems::default(), &|_| false)?.tables)
}

/// What every attempt at a translation starts from.
struct Input<'a> {
    file: &'a Source,
    tree: &'a Tree<'a>,
    entities: &'a Entities,
    /// One for each binding.
    stand_ins: &'a [StandIn],
    options: ImportOptions<'a>,
}

struct Attempt {
    tables: Item,
    /// The parameters that were to be kept, but had to be folded somewhere. The tables are right only if
    /// there are none.
    folded: BTreeSet<ElementId>,
}

impl Input<'_> {
    /// `may_keep` says which of the model's parameters to try to keep in `[params]`.
    fn translate(
        &self,
        files: &mut Files,
        mut problems: Problems,
        may_keep: &dyn Fn(ElementId) -> bool,
    ) -> Loaded<Attempt> {
        let Self { file, tree, entities, stand_ins, options } = *self;
        let in_file = |problem: Problem| problem.in_file(file);
        let director = match entities.category(ROOT) {
            Category::Composite(Some(director)) => director,
            // That is a problem already. Going on finds any others, to report with it.
            _ => Director { element: ROOT, domain: Domain::Unsupported },
        };
        let mut parameters = Parameters::new(tree, may_keep);
        let connections =
            Connections::find(tree, entities, &mut parameters, &mut problems).map_err(in_file)?;
        let mut translation = Translation {
            tree,
            entities,
            stand_ins,
            kinds: options.kinds,
            parameters,
            connections,
            problems,
            names_read: Default::default(),
        };
        let graphs = passes::run(&mut translation, director);

        let settings = settings::of_model(&mut translation, &graphs[graphs.len() - 1]);
        let settings = translation.problems.ok_or_note(settings).unwrap_or_default();
        let mapping_name = translation.parameters.optional(director.element, "mappingFileName");
        let mapping_name = translation.problems.ok_or_note(mapping_name).flatten();
        // The check looks for parameters that nothing has read, and an earlier problem leaves some unread.
        if translation.problems.is_empty() {
            translation.check_spelling();
        }
        let Translation { mut parameters, problems, .. } = translation;
        problems.into_result(file, files.folder())?;

        let mapping = match self.read_mapping(files, &mut parameters, mapping_name)? {
            Some(mapping) => mapping::translate(&mapping, tree, &graphs, options.mapping.is_none())?,
            None => mapping::Mapping::default(),
        };
        let mut writer = TableWriter { file, tree, stand_ins, graphs: &graphs, parameters: &mut parameters };
        let tables = writer.model(&settings, mapping).map_err(in_file)?;
        Ok(Attempt { tables, folded: parameters.into_folded() })
    }

    /// Reads the mapping file that the command line names, or else the one that the director's parameter
    /// does.
    fn read_mapping(
        &self,
        files: &mut Files,
        parameters: &mut Parameters,
        named_by_director: Option<Evaluated>,
    ) -> Loaded<Option<Source>> {
        if let Some(path) = self.options.mapping {
            return files.read(path, &self.file.line(0)).map(Some);
        }
        let Some(name) = named_by_director else { return Ok(None) };
        let wanted_at = self.file.line(name.line.unwrap_or(0));
        parameters.fold(name).as_str().map(|path| files.read(path.trim(), &wanted_at)).transpose()
    }
}
