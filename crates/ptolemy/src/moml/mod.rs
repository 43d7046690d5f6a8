//! Reads MoML, Ptolemy II's XML, as the tables of a tryst model. Running it and importing it both begin here, so the two
//! give one result.

mod absence;
mod actors;
mod classes;
mod dataflow;
mod graph;
mod lua;
mod mapping;
mod metro;
mod nets;
mod problems;
mod roles;
mod scope;
mod seeds;
mod settings;
mod spelling;
mod tables;
mod tree;
mod types;
mod wiring;
mod xml;

use std::collections::BTreeSet;
use std::path::Path;

use tryst_formats::document::{Data, Item};
use tryst_formats::source::{Files, Loaded, Source};
use tryst_formats::{Importer, Options};

use self::actors::Translation;
use self::classes::Director;
use self::nets::Nets;
use self::problems::{Checked, Problems};
use self::roles::{Role, Roles};
use self::scope::Scope;
use self::tables::{At, Tables};
use self::tree::{Id, ROOT, Tree};
use self::xml::Tag;

/// The reader of MoML.
pub const MOML: Importer = Importer { handles: is_moml, read };

fn is_moml(name: &str) -> bool {
    Path::new(name)
        .extension()
        .is_some_and(|end| end.eq_ignore_ascii_case("xml") || end.eq_ignore_ascii_case("moml"))
}

fn read(file: &Source, files: &mut Files, options: Options) -> Loaded<Item> {
    let in_file = |problem: problems::Problem| problem.in_file(file);
    let (root, mut problems) = (Tag::parse(file).map_err(in_file)?, Problems::default());
    let mut tree = Tree::read(&root, &mut problems).map_err(in_file)?;
    options
        .overrides
        .iter()
        .try_for_each(|(name, value)| settings::set(&mut tree, name, value))
        .map_err(in_file)?;
    let bound: Vec<_> = options.bindings.iter().map(|(name, _)| &**name).collect();
    let roles = Roles::survey(&tree, &bound, &mut problems);
    let scripts = options
        .bindings
        .iter()
        .map(|(_, script)| files.read(script, &file.line(0)))
        .collect::<Loaded<Vec<_>>>()?;
    let reading = Reading { file, tree: &tree, roles: &roles, scripts: &scripts, options };
    // A parameter stays one only if all that depends on it can follow it, which a first pass finds out.
    let (model, fixed) = reading.pass(files, problems, &|_| true)?;
    if fixed.is_empty() {
        return Ok(model);
    }
    match reading.pass(files, Problems::default(), &|id| !fixed.contains(&id))? {
        (model, more) if more.is_empty() => Ok(model),
        _ => reading.pass(files, Problems::default(), &|_| false).map(|(model, _)| model),
    }
}

#[derive(Clone, Copy)]
struct Reading<'a> {
    file: &'a Source,
    tree: &'a Tree<'a>,
    roles: &'a Roles,
    scripts: &'a [Source],
    options: Options<'a>,
}

impl Reading<'_> {
    /// Also gives the parameters that could not stay.
    fn pass(
        &self,
        files: &mut Files,
        mut problems: Problems,
        may_stay: &dyn Fn(Id) -> bool,
    ) -> Loaded<(Item, BTreeSet<Id>)> {
        let (Self { file, tree, roles, scripts, options }, in_file) =
            (*self, |problem: problems::Problem| problem.in_file(self.file));
        let director = if let Role::Composite(Some(director)) = roles.of(ROOT) {
            director
        } else {
            (ROOT, Director::Other)
        };
        let mut scope = Scope::new(tree, may_stay);
        let nets = Nets::solve(tree, roles, &mut scope, &mut problems).map_err(in_file)?;
        let (graphs, crossings) = Default::default();
        let mut translation =
            Translation { tree, roles, kinds: options.kinds, scope, nets, problems, graphs, crossings };
        let (graphs, settings) = (translation.graphs(director), translation.settings(director));
        let named = translation
            .scope
            .setting(director.0, "mappingFileName")
            .map(|name| name.filter(|_| options.mapping.is_none()));
        let (settings, named) =
            (translation.problems.keep(settings), translation.problems.keep(named).flatten());
        // A parameter also goes unread when an earlier problem cuts the reading short.
        if translation.problems.is_empty() {
            translation.check_spelling();
        }
        std::mem::take(&mut translation.problems).verdict(file, files.folder)?;

        let at = At(file, tree[ROOT].line);
        let named = named.map(|known| (known.line, translation.scope.fix(known)));
        let named = named.as_ref().and_then(|(line, name)| Some((name.as_str()?.trim(), line.unwrap_or(0))));
        let mapping = options
            .mapping
            .map(|name| (name, 0))
            .or(named)
            .map(|(name, line)| files.read(name, &file.line(line)))
            .transpose()?;
        let mapping = mapping.and_then(|mapping| at.list("mapping", mapping::lines(&mapping, tree, &graphs)));
        let mut tables = Tables { translation: &mut translation, graphs: &graphs, file, scripts };
        let setting = |(key, known): (&str, scope::Known)| {
            if key == "name" { Ok(at.plain(key, known.value)) } else { tables.known(key, &known, at.1) }
        };
        let settings = settings
            .into_iter()
            .flatten()
            .map(setting)
            .chain(mapping.map(Ok))
            .collect::<Checked<_>>()
            .map_err(in_file)?;
        let contents = tables.contents(&graphs[graphs.len() - 1]).map_err(in_file)?;
        let Scope { followed, fixed, .. } = translation.scope;
        let params =
            followed.iter().map(|(&id, value)| At(file, tree[id].line).value(tree[id].name, value)).collect();
        let model = at.table("model", settings).into_iter().chain(at.table("params", params)).chain(contents);
        Ok((at.item("the model", Data::Table(model.collect())), fixed))
    }
}

impl Translation<'_> {
    /// The model's own is the last.
    fn graphs(&mut self, director: (Id, Director)) -> Vec<graph::Graph> {
        self.add_graph(ROOT, director, None);
        let mut graphs = std::mem::take(&mut self.graphs);
        for graph in graphs.iter().filter(|graph| graph.director.1 != Director::Other) {
            let checked = self.check_clock(graph.director);
            self.problems.keep(checked);
        }
        if graphs.last().is_some_and(|model| model.nodes.is_empty()) && self.problems.is_empty() {
            self.problems.note(self.tree[ROOT].line, "the model has no actors");
        }
        // With an actor missing, what is said of the wiring would mislead.
        if self.problems.is_empty() {
            self.resolve_types(&mut graphs);
            self.check_time(&graphs);
            let seeded = self.seed_sources(&mut graphs);
            self.problems.keep(seeded);
            for graph in graphs.iter_mut().filter(|graph| graph.director.1.is_dataflow()) {
                let scheduled = self.schedule(graph, director.1);
                self.problems.keep(scheduled);
            }
            let checked = if director.1 == Director::Metro { self.check_metro(&graphs) } else { Ok(()) };
            self.problems.keep(checked);
            graphs.iter_mut().for_each(|graph| self.wire(graph));
        }
        graphs
    }
}
