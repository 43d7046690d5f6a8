//! The kinds that come from Ptolemy II's library. Each reads its inputs one after another, in a fixed order,
//! and an output that has no channel drops what is sent.

mod arithmetic;
mod arrays;
mod contention;
mod csp;
mod random;
mod sinks;
mod sources;
mod streams;
mod typed;

use anyhow::{Result, ensure};
use tryst_common::mapping::{FIRE_BEGIN, FIRE_END};
use tryst_common::model::DISPATCH;
use tryst_node::{Actor, Firings, Kind, ParamError, Params};

use self::typed::{TypedFirings, Types};

pub fn kinds() -> impl Iterator<Item = Kind> {
    let parts = [sources::kinds, arithmetic::kinds, arrays::kinds, streams::kinds, sinks::kinds];
    parts.into_iter().chain([csp::kinds as fn() -> _, contention::kinds]).flat_map(|kinds| kinds())
}

/// A kind that works in firings, which a mapping can put on a processor.
fn firing<S: 'static, F>(name: &str, read: fn(&Params) -> Result<S>, run: fn(TypedFirings, S) -> F) -> Kind
where
    F: Future<Output = Result<()>> + 'static,
{
    let read = move |params: &Params| {
        let params = params.own();
        Ok((read(&params)?, Types::read(&params)?, params.get("absent")?.unwrap_or(false)))
    };
    let body = move |actor: Actor, (settings, types, has_absence)| async move {
        ensure!(
            actor.width(DISPATCH) == 0,
            "a built-in kind cannot be on a Ptides platform; write a script with `fire`"
        );
        run(TypedFirings::new(Firings::new(actor), types, has_absence), settings).await
    };
    Kind::configured(name, read, body).events(&[FIRE_BEGIN, FIRE_END]).params(&["types", "absent"])
}

fn no_settings(_: &Params) -> Result<()> {
    Ok(())
}

fn at_least_one(params: &Params, name: &str, default: u64) -> Result<u64> {
    let number = params.get(name)?.unwrap_or(default);
    ensure!(number > 0, ParamError::new(name, "it must be at least 1"));
    Ok(number)
}
