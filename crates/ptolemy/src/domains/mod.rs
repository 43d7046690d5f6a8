//! The kind `ptolemy_composite`, which runs one composite of a MoML model under Ptolemy II's *inner directors*: DE, PN,
//! SDF, SR, Ptides and modal, with their Metro II forms.
//!
//! These directors share one clock, one order of firings and their parameters, so the composite is one actor. To the
//! rest of the model it is an actor like any other, with ports, events and records.
//!
//! | module | job |
//! |---|---|
//! | [`description`] | is the actor's parameter, which the importer writes |
//! | [`plan`] | checks a description, and works out all that stays the same in a run |
//! | `atoms` | has the actors of Ptolemy II's library |
//! | `run` | has the directors, and the actor's body |

mod atoms;
pub mod description;
pub mod plan;
mod run;
mod time;

use std::rc::Rc;

use anyhow::Result;
use tryst_node::api::{Kind, ParamError, Params, Value};

use self::description::Description;
use self::plan::Plan;
pub use self::run::event_names;

pub const KIND: &str = "ptolemy_composite";

pub fn kind() -> Kind {
    Kind::configured(KIND, read_plan, |actor, plan| run::run(actor, Rc::new(plan)))
        .params(&["description"])
        .saves_state()
        .keeps_order()
        .unlisted()
        .about("Runs a composite of a MoML model under Ptolemy II's own directors.")
}

fn read_plan(params: &Params) -> Result<Plan> {
    let refuse = |problem: String| ParamError::new("description", problem);
    let description = Description::from_value(&params.own().require::<Value>("description")?);
    let description = description.map_err(|error| refuse(format!("{error:#}")))?;
    let (plan, _) = plan::make(&description).map_err(|problems| refuse(problems[0].message.clone()))?;
    Ok(plan)
}

/// Declares states, which start from their defaults and can be saved.
macro_rules! states {
    ($($state:item)*) => {
        $(#[derive(Clone, Default, serde::Serialize, serde::Deserialize)] $state)*
    };
}
use states;
