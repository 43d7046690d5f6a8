//! The seeds of random sources. With one, Ptolemy II draws the same numbers in every run, and so must tryst.

use super::actors::Translation;
use super::graph::Graph;
use super::problems::{Checked, Problem};
use super::tree::{Id, ROOT};

impl Translation<'_> {
    pub fn seed_sources(&mut self, graphs: &mut [Graph]) -> Checked<()> {
        let sources = graphs.iter_mut().flat_map(|graph| &mut graph.nodes).filter(|node| node.is("uniform"));
        let sources: Vec<_> = sources.filter_map(|node| Some((node.entity?, node))).collect();
        // All the sources of a model share one `seed`.
        let mut shared = None;
        for &(entity, _) in &sources {
            let Some((seed, line)) = self.seed(entity, "seed")? else { continue };
            if shared.replace(seed).is_some_and(|other| other != seed) {
                let problem = "sources that differ in their shared `seed` are not supported by tryst; use `privateSeed`";
                return Err(Problem::at(line, problem));
            }
        }
        for (entity, node) in sources {
            let full_name = format!(".{}.{}", self.tree[ROOT].name, self.tree.path(entity));
            let derived =
                shared.filter(|&seed| seed != 0).map(|seed| seed.wrapping_add(java_hash(&full_name).into()));
            if let Some(seed) = self.seed(entity, "privateSeed")?.map(|(seed, _)| seed).or(derived) {
                node.set("java_seed", seed);
            }
        }
        Ok(())
    }

    /// With its line, if the file gives it.
    fn seed(&mut self, entity: Id, name: &str) -> Checked<Option<(i64, u32)>> {
        let Some(known) = self.scope.setting(entity, name)? else { return Ok(None) };
        let Some(line) = known.line else { return Ok(None) };
        let seed = self.scope.fix(known).as_int();
        seed.map(|seed| Some((seed, line)))
            .ok_or_else(|| Problem::at(line, format!("`{name}` must be a whole number")))
    }
}

/// Java's `String.hashCode`.
fn java_hash(text: &str) -> i32 {
    text.encode_utf16().fold(0, |hash: i32, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
}
