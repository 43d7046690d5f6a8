//! Reads single settings, from a config's tables or from the environment.

use std::net::{SocketAddr, ToSocketAddrs};
use std::ops::RangeInclusive;
use std::path::Path;

use tryst_common::mistake::Location;
use tryst_formats::document::{Data, Item};
use tryst_formats::source::{Loaded, Source};

/// A table's items, each replaced by the variable `TRYST_TABLE_KEY` if that is set.
pub fn section<const N: usize>(
    table: Option<&Item>,
    name: &str,
    keys: [&str; N],
) -> Loaded<[Option<Item>; N]> {
    let items = table.map_or(Ok([None; N]), |table| table.fields(&format!("[{name}]"), keys))?;
    Ok(std::array::from_fn(|n| variable(name, keys[n]).or_else(|| items[n].cloned())))
}

/// The variable `TRYST_TABLE_KEY` as an item, unless it is unset or empty.
pub fn variable(table: &str, key: &str) -> Option<Item> {
    let name = format!("TRYST_{table}_{key}").to_uppercase();
    let text = std::env::var(&name).ok().filter(|text| !text.is_empty())?;
    Some(Item {
        key: key.to_owned(),
        at: Location { file: name.into(), line: 0 },
        data: Data::Plain(text.into()),
    })
}

pub fn number(item: Option<Item>, default: u32, range: RangeInclusive<u32>) -> Loaded<u32> {
    let Some(item) = item else { return Ok(default) };
    let given = item.plain().and_then(|value| value.as_int().or_else(|| value.as_str()?.trim().parse().ok()));
    let fitting = given.and_then(|given| given.try_into().ok()).filter(|given| range.contains(given));
    fitting.ok_or_else(|| item.expected(&format!("a whole number from {} to {}", range.start(), range.end())))
}

/// A setting that is false unless it is given.
pub fn truth(item: Option<Item>) -> Loaded<bool> {
    let Some(item) = item else { return Ok(false) };
    let words = [("true", true), ("1", true), ("false", false), ("0", false)];
    item.plain().and_then(|value| value.as_bool()).map_or_else(|| item.word(&words), Ok)
}

pub fn socket_address(item: Option<&Item>) -> Loaded<SocketAddr> {
    let Some(item) = item else { return Ok(([127, 0, 0, 1], 0).into()) };
    let found = item.text()?.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    found.ok_or_else(|| item.expected("an address and a port, such as \"127.0.0.1:7400\""))
}

/// Reads the file that `item` names. An error leaves the path out, in case the user wrote the secret itself
/// there.
pub fn read_named_file(folder: &Path, item: &Item) -> Loaded<String> {
    let path = item
        .plain()
        .and_then(|value| value.as_str())
        .ok_or_else(|| item.mistake(format!("`{}` must be a path", item.key)))?;
    let read = Source::read(folder, path, &item.at).map(|file| file.text);
    read.map_err(|_| {
        item.mistake(format!(
            "`{}` must be the path of a text file that can be read, from the config's folder",
            item.key
        ))
    })
}

/// A secret, and the item to blame if it is wrong. It comes from the variable `direct` or else from `file`,
/// and never from the config's own text.
pub fn secret(folder: &Path, direct: Option<Item>, file: Option<Item>) -> Loaded<Option<(String, Item)>> {
    let text = match (&direct, &file) {
        (Some(item), _) => item.text()?.to_owned(),
        (_, Some(item)) => read_named_file(folder, item)?,
        _ => return Ok(None),
    };
    Ok(direct.or(file).map(|item| (text.trim().to_owned(), item)))
}
