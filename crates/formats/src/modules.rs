//! The Lua modules that scripts `require`. They are read now, so that they travel with the model.

use tryst_common::mistake::Location;
use tryst_common::model::{Behaviour, Script, is_name};

use super::builder::Builder;
use super::document::Item;
use super::source::Loaded;

/// The names in `require "a"`, `require("a")` and `pcall(require, "a")`.
fn required(source: &str) -> impl Iterator<Item = &str> {
    source.split("require").skip(1).filter_map(|rest| {
        let rest = rest.trim_start_matches(|c: char| c.is_whitespace() || "(,".contains(c));
        rest.strip_prefix(['"', '\''])?.split(['"', '\'']).next()
    })
}

impl Builder<'_> {
    pub fn add_listed_module(&mut self, item: &Item) -> Loaded<()> {
        let name = item.text()?;
        let path = self.find_module(name).unwrap_or_else(|| name.replace('.', "/") + ".lua");
        self.add_module(name, &path, &item.at).map(drop)
    }

    /// One that has no file is no mistake yet, since its name may be in a comment.
    pub fn add_required_modules(&mut self) -> Loaded<()> {
        let scripts = self.model.groups.iter().filter_map(|group| match &group.behaviour {
            Behaviour::Script(script) => Some(script),
            _ => None,
        });
        let mut seen = rustc_hash::FxHashSet::default();
        let mut unread: Vec<_> = scripts
            .chain(self.model.modules.values())
            .filter(|script| seen.insert(*script))
            .cloned()
            .collect();
        while let Some(script) = unread.pop() {
            for name in required(&script.source) {
                if let Some(path) = self.find_module(name).filter(|_| !self.model.modules.contains_key(name))
                {
                    unread.push(self.add_module(name, &path, &script.start)?);
                }
            }
        }
        Ok(())
    }

    fn find_module(&self, name: &str) -> Option<String> {
        let stem = name.split(['.', '/']).all(is_name).then(|| name.replace('.', "/"))?;
        [format!("{stem}.lua"), format!("{stem}/init.lua")].into_iter().find(|path| self.files.has(path))
    }

    fn add_module(&mut self, name: &str, path: &str, wanted_at: &Location) -> Loaded<Script> {
        let script = self.files.read(path, wanted_at).and_then(|file| self.whole_script(&file))?;
        self.model.modules.insert(name.to_owned(), script.clone());
        Ok(script)
    }
}
