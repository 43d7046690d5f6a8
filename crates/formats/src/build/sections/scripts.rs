//! Reads Lua scripts and the modules that they `require`. Modules are read while loading, so that they travel
//! with the model.

use rustc_hash::FxHashSet;
use tryst_common::mistake::Location;
use tryst_common::model::{Behaviour, Script, is_name};

use crate::build::builder::Builder;
use crate::build::hierarchy::LevelId;
use crate::document::Item;
use crate::source::{Loaded, Mistake, Source};

impl Builder<'_> {
    /// The script in the file whose path an item gives.
    pub fn script_from_path(&mut self, level: LevelId, item: &Item) -> Loaded<Script> {
        let path = self.path(level, item)?;
        if let Some(script) = self.scripts.get(&path) {
            return Ok(script.clone());
        }
        let file = self.read(level, item)?;
        let script = self.script_from_file(&file)?;
        self.scripts.insert(path, script.clone());
        Ok(script)
    }

    fn script_from_file(&mut self, file: &Source) -> Loaded<Script> {
        // Lua's own loader skips a first line such as `#!/usr/bin/lua`. Making it a comment keeps the line
        // numbers.
        let comment = if file.text.starts_with("#!") { "--" } else { "" };
        self.checked_script(&format!("{comment}{}", file.text), file.line(1))
    }

    /// A script whose text begins at `start`, once its syntax has been checked.
    pub fn checked_script(&mut self, source: &str, start: Location) -> Loaded<Script> {
        let script = Script { source: source.into(), start };
        match self.scope.evaluator.check_syntax(&script) {
            Ok(()) => Ok(script),
            Err((line, problem)) => Err(Mistake::at(&Location { line, ..script.start }, problem)),
        }
    }

    /// Adds a module that `modules` in `[model]` lists. Its file must exist.
    pub fn add_listed_module(&mut self, item: &Item) -> Loaded<()> {
        let name = item.text()?;
        let path = self.find_module(name).unwrap_or_else(|| name.replace('.', "/") + ".lua");
        self.add_module(name, &path, &item.at)?;
        Ok(())
    }

    /// Adds the modules that scripts and other modules `require`.
    ///
    /// The search is textual and also finds a `require` in a comment, so a name that has no file is not a
    /// mistake here.
    pub fn add_required_modules(&mut self) -> Loaded<()> {
        let scripts = self.model.groups.iter().filter_map(|group| match &group.behaviour {
            Behaviour::Script(script) => Some(script),
            _ => None,
        });
        let mut seen = FxHashSet::default();
        let mut unsearched: Vec<_> = scripts
            .chain(self.model.modules.values())
            .filter(|script| seen.insert(*script))
            .cloned()
            .collect();
        while let Some(script) = unsearched.pop() {
            for name in required_names(&script.source) {
                if !self.model.modules.contains_key(name)
                    && let Some(path) = self.find_module(name)
                {
                    unsearched.push(self.add_module(name, &path, &script.start)?);
                }
            }
        }
        Ok(())
    }

    /// The path of a module's file. The module `a.b` is in `a/b.lua` or `a/b/init.lua`.
    fn find_module(&self, name: &str) -> Option<String> {
        if !name.split(['.', '/']).all(is_name) {
            return None;
        }
        let stem = name.replace('.', "/");
        [format!("{stem}.lua"), format!("{stem}/init.lua")]
            .into_iter()
            .find(|path| self.scope.files.has(path))
    }

    fn add_module(&mut self, name: &str, path: &str, wanted_at: &Location) -> Loaded<Script> {
        let file = self.scope.files.read(path, wanted_at)?;
        let script = self.script_from_file(&file)?;
        self.model.modules.insert(name.to_owned(), script.clone());
        Ok(script)
    }
}

/// The names in `require "a"`, `require("a")` and `pcall(require, "a")`.
fn required_names(source: &str) -> impl Iterator<Item = &str> {
    source.split("require").skip(1).filter_map(|rest| {
        let rest = rest.trim_start_matches(|c: char| c.is_whitespace() || "(,".contains(c));
        rest.strip_prefix(['"', '\''])?.split(['"', '\'']).next()
    })
}
