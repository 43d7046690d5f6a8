//! Seeds random sources as Ptolemy II does, so that a seeded model draws the same numbers in tryst.

use crate::actors::java_hash;
use crate::moml::graph::Graph;
use crate::moml::problems::{Checked, Problem};
use crate::moml::read::tree::{ElementId, ROOT};
use crate::moml::translation::Translation;

impl Translation<'_> {
    pub fn seed_sources(&mut self, graphs: &mut [Graph]) -> Checked<()> {
        let vertices = graphs.iter_mut().flat_map(|graph| &mut graph.vertices);
        let sources = vertices.filter(|vertex| vertex.is_kind("uniform"));
        let sources: Vec<_> = sources.filter_map(|source| Some((source.entity?, source))).collect();

        // All the sources of a model share one `seed`.
        let mut shared = None;
        for &(entity, _) in &sources {
            let Some((seed, line)) = self.given_seed(entity, "seed")? else { continue };
            if shared.is_some_and(|other| other != seed) {
                let problem = "sources that differ in their shared `seed` are not supported by tryst; use `privateSeed`";
                return Err(Problem::at(line, problem));
            }
            shared = Some(seed);
        }

        for (entity, source) in sources {
            let seed = match (self.given_seed(entity, "privateSeed")?, shared) {
                (Some((private, _)), _) => private,
                // A shared seed of 0 means "no seed". The source then draws from tryst's own generator.
                (None, None | Some(0)) => continue,
                (None, Some(shared)) => {
                    let full_name = format!(".{}.{}", self.tree[ROOT].name, self.tree.path(entity));
                    shared.wrapping_add(java_hash(&full_name).into())
                }
            };
            source.set_param("java_seed", seed);
        }
        Ok(())
    }

    /// The value and the line of a seed parameter, if the file gives it.
    fn given_seed(&mut self, entity: ElementId, name: &str) -> Checked<Option<(i64, u32)>> {
        let Some(seed) = self.parameters.optional(entity, name)? else { return Ok(None) };
        let Some(line) = seed.line else { return Ok(None) };
        match self.parameters.fold(seed).as_int() {
            Some(seed) => Ok(Some((seed, line))),
            None => Err(Problem::at(line, format!("`{name}` must be a whole number"))),
        }
    }
}
