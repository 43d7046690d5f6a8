//! Turns a description into a [`Plan`], and refuses what could not run as it does in Ptolemy II.
//!
//! | module | job |
//! |---|---|
//! | `wiring` | lays out the parts, their ports and the receivers between them |
//! | `formulas` | evaluates parameters, and finds what the names in an expression stand for |
//! | `settings` | reads the parameters of actors, directors and devices |
//! | `machines` | reads states and transitions |
//! | `types` | finds what each port converts its tokens to |
//! | `causality` | finds which outputs depend on which inputs, and from that the order of firings |
//! | `rates` | solves the balance equations under each SDF director |
//! | `offsets` | finds when an event on a Ptides platform is safe to process |

mod causality;
mod formulas;
mod layout;
mod machines;
mod offsets;
mod planner;
mod rates;
mod settings;
mod types;
mod wiring;

use rustc_hash::FxHashSet;

pub use self::formulas::ERROR_VARIABLES;
pub use self::layout::*;
use self::planner::Planner;
use super::description::Description;
use crate::problem::Problem;

/// Gives the plan, and the names of all parameters that were read for it.
pub fn make(description: &Description) -> Result<(Plan, FxHashSet<String>), Vec<Problem>> {
    let mut planner = Planner::new(description);
    // Each stage relies on those before it, and would report problems that the file does not have.
    let stages: [fn(&mut Planner); 4] = [
        |planner| planner.lay_out(),
        |planner| {
            planner.read_settings();
            planner.read_machines();
        },
        |planner| {
            planner.resolve_types();
            planner.analyse_causality();
            planner.balance_rates();
        },
        |planner| {
            planner.find_delay_offsets();
            planner.check_fixed_variables();
        },
    ];
    for stage in stages {
        stage(&mut planner);
        if !planner.problems.is_empty() {
            return Err(planner.problems);
        }
    }
    Ok((planner.plan, planner.names_read))
}
