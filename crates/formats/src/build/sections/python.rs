//! Reads the Python file of an actor, and the files beside it that it imports, so that they travel with the model. Nothing
//! in them is run.

use std::path::Path;

use tryst_common::mistake::Location;
use tryst_common::model::{PythonFunction, Script};

use crate::build::builder::Builder;
use crate::build::hierarchy::LevelId;
use crate::document::Item;
use crate::source::{Loaded, Mistake};

/// The file of a package.
const PACKAGE_FILE: &str = "__init__.py";

impl Builder<'_> {
    /// The function that an item such as `python = "bank.py:teller"` names.
    pub fn python_function(&mut self, level: LevelId, item: &Item) -> Loaded<PythonFunction> {
        let given = self.path(level, item)?;
        let (path, name) = given
            .rsplit_once(':')
            .filter(|(path, name)| path.ends_with(".py") && is_identifier(name))
            .ok_or_else(|| item.expected("a file and a function, such as \"bank.py:teller\""))?;
        let module = Path::new(path).file_stem().unwrap_or_default().to_string_lossy().replace('.', "_");
        let folder = Path::new(path).parent().unwrap_or(Path::new(""));
        let mut unread = vec![(module.clone(), path.to_owned())];
        while let Some((module, path)) = unread.pop() {
            let Some(script) = self.add_python_module(&module, &path, &item.at)? else { continue };
            let package = if path.ends_with(PACKAGE_FILE) { &module } else { parent_of(&module) };
            for imported in imported_names(&script.source, package) {
                let stem = folder.join(imported.replace('.', "/")).to_string_lossy().into_owned();
                let paths = [format!("{stem}/{PACKAGE_FILE}"), format!("{stem}.py")];
                unread.extend(
                    paths.into_iter().find(|path| self.scope.files.has(path)).map(|path| (imported, path)),
                );
            }
        }
        let script = &self.model.python_modules[&module];
        self.check_python(script, Some(name)).map_err(|mistake| match mistake.line {
            Some(_) => mistake,
            None => item.mistake(mistake.message),
        })?;
        Ok(PythonFunction { module, name: name.to_owned() })
    }

    /// Gives `None` if the module has been added before.
    fn add_python_module(
        &mut self,
        module: &str,
        path: &str,
        wanted_at: &Location,
    ) -> Loaded<Option<Script>> {
        let file = self.scope.files.read(path, wanted_at)?;
        let script = Script { source: (*file.text).into(), start: file.line(1) };
        if let Some(known) = self.model.python_modules.get(module) {
            let clash =
                || format!("`{}` and `{path}` are both the module `{module}`; rename one", known.start.file);
            return if known.source == script.source {
                Ok(None)
            } else {
                Err(Mistake::at(wanted_at, clash()))
            };
        }
        self.check_python(&script, None)?;
        self.model.python_modules.insert(module.to_owned(), script.clone());
        Ok(Some(script))
    }

    /// A program without Python can still load the model, to draw it or to submit it to a cluster.
    fn check_python(&self, script: &Script, function: Option<&str>) -> Loaded<()> {
        let Some(python) = self.kinds.python else { return Ok(()) };
        (python.check)(script, function)
            .map_err(|(line, problem)| Mistake::at(&Location { line, ..script.start.clone() }, problem))
    }
}

fn is_identifier(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || c == '_')
}

fn parent_of(module: &str) -> &str {
    module.rsplit_once('.').map_or("", |(parent, _)| parent)
}

/// Every dotted name that a file's imports could mean, with the packages around each. `package` is the one that the file is
/// in. The search is textual, so it may find more than the file imports.
fn imported_names(source: &str, package: &str) -> Vec<String> {
    let mut names = Vec::new();
    let mut lines =
        source.lines().flat_map(|line| line.split('#').take(1)).flat_map(|line| line.split([';', ':']));
    while let Some(line) = lines.next() {
        let mut statement = line.trim().to_owned();
        if !statement.starts_with("import ") && !statement.starts_with("from ") {
            continue;
        }
        while (statement.ends_with('\\') || (statement.contains('(') && !statement.contains(')')))
            && let Some(more) = lines.next()
        {
            statement = format!("{} {}", statement.trim_end_matches('\\'), more.trim());
        }
        let Some((from, listed)) = statement.split_once("import ") else { continue };
        let from = from.trim_start_matches("from ").trim();
        let dots = from.len() - from.trim_start_matches('.').len();
        let above = if dots == 0 { "" } else { (1..dots).fold(package, |package, _| parent_of(package)) };
        for item in listed.split([',', '(', ')']).filter_map(|item| item.split_whitespace().next()) {
            let parts = [above, from, item]
                .into_iter()
                .flat_map(|name| name.split('.'))
                .filter(|part| !part.is_empty());
            let parts: Vec<_> = parts.take_while(|part| is_identifier(part)).collect();
            names.extend((1..=parts.len()).map(|count| parts[..count].join(".")));
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_import_is_found() {
        let source = "import a.b as c, d\nfrom . import (e,  # why\n  f)\ntry: from ..g import *\n# import h";
        let mut names = imported_names(source, "p.q");
        names.sort();
        names.dedup();
        assert_eq!(names, ["a", "a.b", "d", "p", "p.g", "p.q", "p.q.e", "p.q.f"]);
    }
}
