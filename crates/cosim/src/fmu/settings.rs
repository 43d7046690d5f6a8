//! Reads an `fmu` actor's parameters, and holds them against the FMU's description.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, ensure};
use tryst_common::mistake;
use tryst_node::api::{Outline, ParamError, Params, Value};

use super::archive::Archive;
use super::description::{Description, Dimension, Role, Variable};
use crate::child::Watch;

/// The parameters that are not variables of the FMU, beside those of [`Watch`].
pub const OWN_PARAMS: [&str; 4] = ["file", "step", "start", "record"];
/// The most items in an array.
const LONGEST_ARRAY: usize = 1_000_000;

pub struct Settings {
    pub archive: Archive,
    pub description: Description,
    /// In the model's unit of time.
    pub step: Option<f64>,
    pub watch: Watch,
    /// The variables that are set before the run, each with its value. A variable is its position in the description.
    pub starts: Vec<(usize, Value)>,
    /// The variables that are recorded at each step.
    pub recorded: Vec<usize>,
    /// The variable behind each port.
    pub ports: BTreeMap<String, usize>,
}

/// The name of a variable's port: `der(body.h)` becomes `der_body_h`.
pub fn port_name(variable: &str) -> String {
    let parts = variable.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-');
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("_")
}

impl Settings {
    pub fn read(params: &Params) -> Result<Self> {
        let params = params.own();
        let path: String = params.require("file")?;
        let open = || -> Result<_> {
            let mut archive = Archive::open(params.file(&path)?)?;
            Ok((Description::parse(archive.description()?)?, archive))
        };
        let (description, archive) =
            open().map_err(|error| ParamError::new("file", format!("`{path}`: {error:#}")))?;
        let step = params.get::<f64>("step")?;
        let is_usable = step.or(description.default_step).is_some_and(|step| step > 0.0 && step.is_finite());
        ensure!(is_usable, ParamError::new("step", "give the time between two outputs, above 0"));

        let mut ports = BTreeMap::new();
        // Of two variables whose ports would have one name, the input or output gets it.
        let variables = description.variables.iter().enumerate();
        let (outer, inner): (Vec<_>, Vec<_>) =
            variables.partition(|(_, own)| matches!(own.role, Role::Input | Role::Output));
        for (position, variable) in outer.into_iter().chain(inner) {
            for name in variable.names() {
                ports.entry(port_name(name)).or_insert(position);
            }
        }
        let watch = Watch::read(&params)?;
        let mut settings =
            Self { archive, description, step, watch, starts: Vec::new(), recorded: Vec::new(), ports };
        settings.recorded = settings.read_recorded(&params)?;
        settings.read_starts(&params)?;
        Ok(settings)
    }

    /// `record` is a list of variables, or `true` for all outputs.
    fn read_recorded(&self, params: &Params) -> Result<Vec<usize>> {
        if let Some(Value::Bool(is_wanted)) = params.get("record")? {
            let all = 0..self.description.variables.len();
            return Ok(all
                .filter(|&variable| is_wanted && self.variable(variable).role == Role::Output)
                .collect());
        }
        let names = params.get::<Vec<String>>("record")?.unwrap_or_default();
        let find = |name: &String| {
            self.find(name, |_| true, &[]).map_err(|error| ParamError::new("record", error).into())
        };
        names.iter().map(find).collect()
    }

    fn read_starts(&mut self, params: &Params) -> Result<()> {
        let own_params = [&OWN_PARAMS[..], &Watch::PARAMS].concat();
        // Each value with the parameter that gives it, and with the name of its variable.
        let mut given = Vec::new();
        for name in params.names().filter(|name| !own_params.contains(name)) {
            given.push((name, name, params.require::<Value>(name)?));
        }
        let table = params.get::<Value>("start")?;
        if let Some(table) = &table {
            let table = table.as_table().filter(|table| table.list().is_empty());
            let table = table
                .ok_or_else(|| ParamError::new("start", "expected a table of variables and their values"))?;
            given.extend(table.named().map(|(name, value)| ("start", name, value.clone())));
        }
        for (param, name, value) in &given {
            let variable = self
                .find(name, |own| own.start.is_some(), &own_params)
                .map_err(|error| ParamError::new(param, error))?;
            self.starts.push((variable, value.clone()));
        }
        // Only now are the sizes of the arrays known.
        for ((param, name, _), (variable, value)) in given.iter().zip(&self.starts) {
            let encoded =
                self.length(*variable).and_then(|length| self.variable(*variable).ty.encode(value, length));
            encoded.map_err(|error| ParamError::new(param, format!("for `{name}`, {error:#}")))?;
        }
        Ok(())
    }

    /// Finds a variable that `fits`, by its own name or its port's. `others` are further names for the hint.
    fn find(&self, name: &str, fits: fn(&Variable) -> bool, others: &[&str]) -> Result<usize> {
        let variables = &self.description.variables;
        let exact = variables.iter().position(|variable| variable.names().any(|own| own == name));
        let Some(found) = exact.or(self.ports.get(name).copied()) else {
            let known = variables
                .iter()
                .filter(|own| fits(own))
                .flat_map(Variable::names)
                .chain(others.iter().copied());
            return Err(anyhow!("the FMU has no variable `{name}`; {}", mistake::hint(name, known)));
        };
        ensure!(fits(&variables[found]), "the FMU computes `{name}` itself, so it cannot be set");
        Ok(found)
    }

    pub fn variable(&self, position: usize) -> &Variable {
        &self.description.variables[position]
    }

    /// The number of a variable's items, if it is an array.
    pub fn length(&self, variable: usize) -> Result<Option<usize>> {
        let Variable { name, dimensions, .. } = self.variable(variable);
        let size = |dimension: &Dimension| match *dimension {
            Dimension::Fixed(size) => Some(size),
            Dimension::Given(reference) => {
                let position =
                    self.description.variables.iter().position(|own| own.reference == reference)?;
                match self.starts.iter().rfind(|(set, _)| *set == position) {
                    Some((_, value)) => value.as_int()?.try_into().ok(),
                    None => self.variable(position).start.as_ref()?.trim().parse().ok(),
                }
            }
        };
        let length =
            dimensions.iter().try_fold(1usize, |length, dimension| length.checked_mul(size(dimension)?));
        let length = length.filter(|&length| length <= LONGEST_ARRAY);
        let length = length
            .with_context(|| format!("the array `{name}` needs a known size of at most {LONGEST_ARRAY}"))?;
        Ok((!dimensions.is_empty()).then_some(length))
    }

    /// The ports of one direction, each with its variable.
    pub fn ports(&self, are_inputs: bool) -> impl Iterator<Item = (&str, usize)> {
        let roles = if are_inputs { [Role::Input, Role::Tunable] } else { [Role::Output, Role::Local] };
        let ports = self.ports.iter().map(|(name, &variable)| (name.as_str(), variable));
        ports.filter(move |&(_, variable)| roles.contains(&self.variable(variable).role))
    }

    pub fn outline(&self) -> Outline {
        let names = |are_inputs| self.ports(are_inputs).map(|(name, _)| name.to_owned()).collect();
        Outline { inputs: names(true), outputs: names(false), cannot_save: !self.description.can_save }
    }
}
