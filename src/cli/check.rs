//! `tryst check`: loads a model without running it, and prints its warnings and its size.

use std::collections::BTreeSet;
use std::io::{self, Write};

use tryst_common::text::counted;
use tryst_coordinator::Placement;
use tryst_runtime::model::ModelInternals;
use tryst_search::Catalogue;

use super::args::ModelArgs;
use super::status::Status;
use super::{lint, terminal};
use crate::{Kinds, Loader, Mistake, Model};

pub fn run(args: &ModelArgs, kinds: Kinds, prepare: impl FnOnce(Model) -> Model) -> Status {
    let loader = args.loader(kinds);
    let (model, files) =
        match loader.clone().load_with_source().and_then(|loaded| check_space(&loader).map(|()| loaded)) {
            Ok((model, files)) => (prepare(model), files),
            Err(mistake) => return Status::BadInput.because(mistake),
        };
    for warning in model.spec().warnings.iter().cloned().chain(lint::warnings(model.spec(), files.texts())) {
        terminal::warn(warning);
    }
    let unsaved: BTreeSet<_> =
        model.spec().groups.iter().filter_map(|group| model.kinds().unsaved(group)).collect();
    if !unsaved.is_empty() {
        let unsaved = Vec::from_iter(unsaved).join(", ");
        terminal::note(format_args!(
            "a checkpoint cannot hold {unsaved}, so the run would resume by replay from time 0"
        ));
    }
    let advice = model.advice(&Placement::Auto.homes(model.spec(), 2, None));
    let model = model.spec().clone();
    let parts = [
        (model.actors.len(), "actor"),
        (model.channels.len(), "channel"),
        (model.mapping.len(), "constraint"),
    ];
    let parts = parts.map(|(count, noun)| counted(count as u64, noun));
    writeln!(io::stdout(), "{} is sound: {}\nOn two nodes: {advice}", args.model.display(), parts.join(", "))
        .ok();
    Status::Orderly
}

/// Looks up the names in the model's `[search]`, and loads it with the values that are listed there.
fn check_space(loader: &Loader) -> Result<(), Mistake> {
    loader.with_blueprint(&[], |blueprint| {
        let space = blueprint.space("")?;
        if space.is_empty() { Ok(()) } else { Catalogue::new(blueprint, space, Vec::new())?.check() }
    })
}
