//! Adds the file of `--platform` to an imported application. It is a model of its own, whose mapping names the
//! application's actors.

use std::path::Path;

use super::draft::Draft;
use crate::document::{Data, Item, entries, items};
use crate::source::{Files, Loaded};

/// What the application may use of its platform.
#[derive(Default)]
pub struct Platform {
    /// The `type` of each processor, or else its name.
    pub processor_types: Vec<String>,
    pub buses: Vec<String>,
}

fn entry<'a>(table: &'a Item, key: &str) -> Option<&'a Item> {
    table.entries().ok()?.iter().find(|entry| entry.key == key)
}

/// Makes the paths of scripts, composites and cost tables start from the model's folder.
fn relocate(item: &mut Item, folder: &Path) {
    let key = item.key.as_str();
    match &mut item.data {
        Data::Table(entries) if key != "params" => {
            entries.iter_mut().for_each(|entry| relocate(entry, folder))
        }
        Data::Plain(value) => {
            let is_path = |path: &&str| {
                matches!(key, "script" | "costs" | "mapping") || key == "composite" && path.ends_with(".toml")
            };
            if let Some(path) = value.as_str().filter(is_path) {
                *value = folder.join(path).to_string_lossy().into_owned().into();
            }
        }
        _ => {}
    }
}

pub fn add_platform(draft: &mut Draft, files: &mut Files, path: &str) -> Loaded<Platform> {
    let mut tables = Item::parse(&files.read(path, &draft.file.line(0))?)?;
    relocate(&mut tables, Path::new(path).parent().unwrap_or(Path::new("")));
    let keys = ["model", "params", "composites", "actors", "channels", "requirements"];
    let [model, params, composites, actors, channels, requirements] = tables.fields("a platform", keys)?;
    for setting in entries(model)? {
        match (&*setting.key, setting.text()) {
            ("mapping", Ok(path)) => draft.read_mapping(files, path)?,
            ("mapping", _) => draft.mapping = setting.list()?.to_vec(),
            _ => {
                draft.model.retain(|own| own.key != setting.key);
                draft.model.push(setting.clone());
            }
        }
    }
    for param in entries(params)? {
        let given = match param.plain() {
            Some(default) => draft.setting(&param.key, default)?,
            None => None,
        };
        draft.params.push(
            given.map_or_else(|| param.clone(), |value| Item { data: Data::Plain(value), ..param.clone() }),
        );
    }
    draft.composites.extend_from_slice(entries(composites)?);
    draft.channels.extend_from_slice(items(channels)?);
    draft.requirements.extend_from_slice(entries(requirements)?);

    let mut platform = Platform::default();
    for actor in entries(actors)? {
        if draft.claim_name(&actor.key) != actor.key {
            return Err(actor.mistake(format!(
                "the application has an actor `{}` too; give this one another name",
                actor.key
            )));
        }
        let stated_type = entry(actor, "params").and_then(|params| entry(params, "type")?.text().ok());
        match entry(actor, "kind").and_then(|kind| kind.text().ok()) {
            Some("processor") => platform.processor_types.push(stated_type.unwrap_or(&actor.key).to_owned()),
            Some("bus") => platform.buses.push(actor.key.clone()),
            _ => {}
        }
        draft.actors.push(actor.clone());
    }
    Ok(platform)
}
