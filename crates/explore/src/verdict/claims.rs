//! Says how a model's properties and requirements have fared, in a search that has found no fault.

use std::io::Write;

use anyhow::Result;
use tryst_common::habits::Habit;
use tryst_common::model::Model as Spec;
use tryst_common::property::Claim;

use crate::findings::Findings;

/// Names the properties and requirements that were checked.
pub fn write(out: &mut Vec<u8>, model: &Spec, findings: &Findings) -> Result<()> {
    let demands_progress = model.demands_progress || findings.habits.has(Habit::MarksProgress);
    let properties =
        model.properties.iter().map(|property| &*property.name).chain(demands_progress.then_some("progress"));
    let requirements = model.requirements.iter().map(|requirement| &*requirement.name);
    let names: Vec<_> =
        properties.chain(requirements).map(|name| format!("`{}`", name.escape_debug())).collect();
    if !names.is_empty() {
        writeln!(out, "Checked: {}.", names.join(", "))?;
    }
    doubts(model, findings).iter().try_for_each(|doubt| writeln!(out, "  {doubt}"))?;
    Ok(())
}

/// Says which of them have passed without a full test.
pub fn doubts(model: &Spec, findings: &Findings) -> Vec<String> {
    let mut doubts = Vec::new();
    for (position, property) in model.properties.iter().enumerate() {
        let Claim::LeadsTo { within, .. } = property.claim else { continue };
        let name = property.name.escape_debug();
        let is_among = |bits: u64| bits >> position & 1 == 1;
        if is_among(findings.awaited_at_end) && within.is_none() {
            doubts.push(format!(
                "`{name}` is undecided: some runs are stopped while its `then` is awaited. Give it a `within`."
            ));
        } else if findings.is_proof() && !is_among(findings.awaited | findings.awaited_at_end) {
            doubts.push(format!("`{name}` asks for nothing: its `when` never holds without its `then`."));
        }
    }
    if !model.requirements.is_empty() && (findings.has_endless_runs || findings.cut_short > 0) {
        doubts.push(
            "A run that does not end was held only to limits on a `max` and on missed deadlines.".to_owned(),
        );
    }
    doubts
}
