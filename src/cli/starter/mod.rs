//! The commands that help to write a model: `tryst new`, `kinds`, `schema` and `annotations`.

use std::fs;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value as Json, json};
use tryst_node::Kind;

use crate::Kinds;

/// The script calls, described for the Lua language server.
pub const ANNOTATIONS: &str = include_str!("tryst.lua");

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Template {
    /// Two scripts and a channel
    Hello,
    /// A queue and its server, from built-in kinds
    Queue,
    /// Customers as tasks, who wait for a resource
    Bank,
    /// A pipeline that is mapped onto processors, in two ways
    Pipeline,
}

/// Writes a template and the editors' files into `folder`, unless one of them exists. Returns the message for
/// the user.
pub fn new(folder: &Path, template: Template, kinds: &Kinds) -> Result<String> {
    let (model, others): (_, &[_]) = match template {
        Template::Hello => (include_str!("../../../configs/hello.toml"), &[]),
        Template::Queue => (include_str!("../../../configs/mm1.toml"), &[]),
        Template::Bank => (include_str!("../../../configs/gallery/bank.toml"), &[]),
        Template::Pipeline => (
            include_str!("../../../configs/pipeline/model.toml"),
            &[
                ("one.map", include_str!("../../../configs/pipeline/one.map")),
                ("two.map", include_str!("../../../configs/pipeline/two.map")),
            ],
        ),
    };
    let model = format!("#:schema ./tryst.schema.json\n{model}");
    let schema = schema(kinds);
    let files =
        [&[("model.toml", &*model), ("tryst.schema.json", &schema), ("tryst.lua", ANNOTATIONS)], others]
            .concat();
    let taken = files.iter().map(|(name, _)| folder.join(name)).find(|path| path.symlink_metadata().is_ok());
    ensure!(taken.is_none(), "`{}` exists already; name a new folder", taken.unwrap_or_default().display());
    let write = |(name, text): &(&str, &str)| File::create_new(folder.join(name))?.write_all(text.as_bytes());
    let written = fs::create_dir_all(folder).and_then(|()| files.iter().try_for_each(write));
    written.with_context(|| format!("cannot write to `{}`", folder.display()))?;
    Ok(format!("Now run it: tryst run {}\n", folder.join("model.toml").display()))
}

/// The JSON Schema of model files, extended with the name and parameters of each of `kinds`.
pub fn schema(kinds: &Kinds) -> String {
    let mut schema: Json = serde_json::from_str(include_str!("schema.json")).expect("the schema is JSON");
    let rules = kinds.iter().filter_map(|kind| {
        let params: serde_json::Map<_, _> =
            kind.interface().params.as_ref()?.iter().map(|name| (name.clone(), json!({}))).collect();
        Some(json!({
            "if": { "properties": { "kind": { "const": kind.name() } }, "required": ["kind"] },
            "then": { "properties": { "params": { "properties": params, "additionalProperties": false } } },
        }))
    });
    let actor = &mut schema["definitions"]["actor"];
    actor["allOf"] = rules.collect();
    actor["properties"]["kind"]["oneOf"] = kinds
        .iter()
        .map(|kind| json!({ "const": kind.name(), "description": kind.interface().about }))
        .collect();
    format!("{schema:#}\n")
}

/// A kind's entry in `tryst kinds`.
pub fn describe(kind: &Kind) -> String {
    let interface = kind.interface();
    let ports = |is_input| {
        let rules = interface.ports.iter().flatten().filter(move |rule| rule.is_input == is_input);
        rules.map(|rule| format!("{}{}", rule.name, if rule.required { "" } else { " (optional)" })).collect()
    };
    let [params, events] =
        [&interface.params, &interface.events].map(|names| names.clone().unwrap_or_default());
    let lists: [(_, Vec<_>); 4] =
        [("inputs", ports(true)), ("outputs", ports(false)), ("params", params), ("events", events)];
    let lines = lists
        .iter()
        .filter(|(_, names)| !names.is_empty())
        .map(|(what, names)| format!("  {what:8} {}\n", names.join(", ")));
    format!("{}: {}\n{}", kind.name(), interface.about, lines.collect::<String>())
}
