//! Lays out an imported model as TOML for people to read.
//!
//! The `toml` crate gives every table a header of its own, which would spread a task's steps over pages. Here what
//! is inside an actor's `params` stays on its line.

use toml::{Table, Value};

/// A list that is longer than this, in characters, gets a line for each item.
const LONGEST_LIST: usize = 80;

pub fn to_text(model: &Value) -> String {
    let mut text = String::new();
    if let Some(root) = model.as_table() {
        write_table(&mut text, "", root, false);
    }
    text.trim_start().to_owned()
}

fn key(name: &str) -> String {
    let is_bare =
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_bare { name.to_owned() } else { Value::from(name).to_string() }
}

/// Whether a value is written under one header or more, unless it is a parameter.
fn is_section(value: &Value) -> bool {
    value.is_table()
        || value.as_array().is_some_and(|items| !items.is_empty() && items.iter().all(Value::is_table))
}

/// Writes a table's entries. `prefix` is its dotted name with a final dot.
fn write_table(text: &mut String, prefix: &str, table: &Table, is_params: bool) {
    let (sections, entries): (Vec<_>, Vec<_>) =
        table.iter().partition(|(_, value)| !is_params && is_section(value));
    for (name, value) in entries {
        let mut written = value.to_string();
        if let Some(items) =
            value.as_array().filter(|items| written.len() > LONGEST_LIST && !items[0].is_integer())
        {
            written = format!("[\n{}]", items.iter().map(|item| format!("  {item},\n")).collect::<String>());
        }
        *text += &format!("{} = {written}\n", key(name));
    }
    for (name, value) in sections {
        let path = format!("{prefix}{}", key(name));
        // An actor may itself be called `params`.
        let is_params = name == "params" && !prefix.ends_with("actors.");
        let inner = format!("{path}.");
        if let Some(table) = value.as_table() {
            if is_params || table.is_empty() || !table.values().all(is_section) {
                *text += &format!("{}[{path}]\n", if is_params && !prefix.is_empty() { "" } else { "\n" });
            }
            write_table(text, &inner, table, is_params);
        }
        for table in value.as_array().into_iter().flatten().filter_map(Value::as_table) {
            *text += &format!("\n[[{path}]]\n");
            write_table(text, &inner, table, false);
        }
    }
}
