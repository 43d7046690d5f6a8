//! Reads the parameters of actors, directors and devices.

use tryst_common::mistake;

use super::formulas::Site;
use super::layout::{Device, PortId};
use super::planner::Planner;
use crate::actors::java_hash;
use crate::classes::{self, ActorClass, Domain};
use crate::domains::description::{Host, OF_DIRECTOR, OF_THROTTLE, PartId, Role};
use crate::expression::Expression;
use crate::problem::{Checked, Problem};

/// Says whether a director's parameter may have a value.
type Holds<'a> = &'a dyn Fn(f64) -> bool;

impl Planner<'_> {
    pub fn read_settings(&mut self) {
        // A refinement sees the parameters of its state, so that link comes before any expression is read.
        self.for_each_part(Self::link_refinements);
        self.for_each_part(|planner, part| {
            planner.read_parameter_ports(part)?;
            if let Some(class) = planner.plan.parts[part].class {
                planner.read_actor(part, class)?;
            }
            if let Some(domain) = planner.plan.domain(part) {
                planner.read_director(part, domain)?;
            }
            if planner.plan.outer_domain(part) == Some(Domain::Ptides) {
                planner.read_throttle(part)?;
            }
            Ok(())
        });
    }

    fn read_parameter_ports(&mut self, part: PartId) -> Checked<()> {
        for written in self.description.parts[part].ports.iter().filter(|port| port.sets_parameter) {
            let Some(port) = self.plan.port(part, &written.name) else { continue };
            let variable = self.variable(part, &written.name)?;
            let variable =
                variable.ok_or_else(|| self.refuse(part, format!("has no parameter `{}`", written.name)))?;
            self.plan.ports[port].variable = Some(variable);
            self.plan.variables[variable].is_assigned |= !self.plan.ports[port].takes.is_empty();
        }
        Ok(())
    }

    fn read_actor(&mut self, part: PartId, class: &ActorClass) -> Checked<()> {
        let line = self.plan.parts[part].line;
        for name in class.defaults.keys().chain(class.texts.keys()) {
            self.variable(part, name)?;
        }
        for condition in &class.requires {
            if self.constant_of(condition, part, line)?.value != true.into() {
                let class = &self.description.parts[part].class;
                return Err(Problem::at(
                    line,
                    format!("the class `{class}` is supported only with `{condition}`"),
                ));
            }
        }
        let ports = class.same_width.iter().filter_map(|name| self.plan.port(part, name));
        let widths: Vec<_> =
            ports.map(|port| self.plan.ports[port].width()).filter(|&width| width > 0).collect();
        if widths.iter().any(|&width| width != widths[0]) {
            let problem = "has multiports of different widths, which is not supported by tryst; give their relations a `width`";
            return Err(self.refuse(part, problem));
        }
        if class.defaults.contains_key("privateSeed") {
            self.plan.parts[part].seed = self.read_seed(part)?;
        }
        let site = Site { part, line, parameter: None, sees_inputs: true };
        match class.behaviour() {
            "expression" => {
                let (text, line) = self.expression_text(part, class)?;
                self.plan.parts[part].formula = Some(self.compile_text(&text, Site { line, ..site })?);
            }
            "record_assembler" => {
                let inputs = self.plan.parts[part].inputs.iter().map(|&port| &self.plan.ports[port]);
                let connected = inputs.filter(|port| !port.takes.is_empty());
                let fields = connected.map(|port| (port.name.clone(), Expression::Name(port.name.clone())));
                self.plan.parts[part].formula =
                    Some(self.compile(Expression::Record(fields.collect()), site)?);
            }
            "set_variable" => self.read_target(part)?,
            _ => {}
        }
        Ok(())
    }

    /// The expression that an actor computes, and its line.
    fn expression_text(&mut self, part: PartId, class: &ActorClass) -> Checked<(String, u32)> {
        let line = self.plan.parts[part].line;
        let Some(parameter) = &class.formula else {
            return Ok((self.constant_of(&class.params["expression"], part, line)?.to_text(), line));
        };
        let text = self.text(part, parameter)?;
        let line = self.parameter(part, parameter).map_or(line, |written| written.line);
        if class.formulas.is_empty() {
            return Ok((text, line));
        }
        let formula = class.formulas.get(&text.to_lowercase()).ok_or_else(|| {
            let hint = mistake::hint(&text, class.formulas.keys().map(String::as_str));
            Problem::at(line, format!("unknown {parameter} `{text:.40}`; {hint}"))
        })?;
        Ok((formula.clone(), line))
    }

    /// A shared seed of 0 means "no seed". The source then draws from the run's own.
    fn read_seed(&mut self, part: PartId) -> Checked<Option<i64>> {
        let [private, shared] = ["privateSeed", "seed"].map(|name| self.constant(part, name));
        if let Some(private) = private? {
            return Ok(private.value.as_int());
        }
        let shared = shared?.and_then(|seed| seed.value.as_int()).filter(|&seed| seed != 0);
        Ok(shared.map(|seed| seed.wrapping_add(java_hash(&self.plan.full_name(part)).into())))
    }

    fn read_target(&mut self, part: PartId) -> Checked<()> {
        let name = self.text(part, "variableName")?;
        let owner = self.plan.parts[part].parent.and_then(|parent| self.owner_of(parent, &name));
        let owner =
            owner.ok_or_else(|| self.refuse(part, format!("sets `{name}`, which is no parameter")))?;
        self.plan.parts[part].target = self.assigned_variable(owner, &name, self.plan.parts[part].line)?;
        Ok(())
    }

    /// Evaluates a parameter that the model sets as it runs.
    pub fn assigned_variable(&mut self, owner: PartId, name: &str, line: u32) -> Checked<Option<usize>> {
        if owner < self.plan.root {
            let problem =
                format!("setting `{name}`, which is outside this composite, is not supported by tryst");
            return Err(Problem::at(line, problem));
        }
        let variable = self.variable(owner, name)?;
        if let Some(variable) = variable {
            self.plan.variables[variable].is_assigned = true;
        }
        Ok(variable)
    }

    fn read_director(&mut self, part: PartId, domain: Domain) -> Checked<()> {
        let setting = |name: &str| format!("{OF_DIRECTOR}{name}");
        let line = self.plan.inside(part).line;
        for name in domain.parameters().into_iter().chain(["clockRate"]) {
            self.variable(part, &setting(name))?;
        }
        let first_value =
            |name: &str| self.plan.initial(part, &setting(name)).map(|token| token.value.as_float());
        let is_root = part == self.plan.root;
        let rules: [(&str, &str, Holds); 5] = [
            ("stopTime", "a number", &|time| !time.is_nan()),
            ("iterations", "a whole number", &|count| count.fract() == 0.0),
            ("period", "0 or more", &|period| period >= 0.0 && period.is_finite()),
            ("startTime", "a time that is not negative", &|time| {
                time.is_finite() && (time >= 0.0 || !is_root)
            }),
            ("clockRate", "above 0, and 1 in the outermost director", &|rate| {
                rate == 1.0 || rate > 0.0 && !is_root
            }),
        ];
        for (name, wanted, holds) in rules {
            if first_value(name).is_some_and(|value| !value.is_some_and(holds)) {
                let line = self.parameter(part, &setting(name)).map_or(line, |written| written.line);
                return Err(Problem::at(line, format!("`{name}` is supported only as {wanted}")));
            }
        }
        // The outermost clock is the model's, which cannot be set back.
        if is_root {
            self.constant(part, &setting("startTime"))?;
        }
        match domain {
            Domain::Modal => {
                let name = self.text(part, &setting("controllerName"))?;
                let name = if name.is_empty() { classes::CONTROLLER } else { &name };
                let controller = self.children.get(&(part, name)).copied();
                let controller = controller.filter(|&id| self.plan.parts[id].role == Role::Machine);
                if controller.is_none() {
                    return Err(self.refuse(part, format!("has no state machine `{name}`")));
                }
                self.inside_mut(part).controller = controller;
            }
            Domain::Ptides => {
                for port in Vec::from_iter(self.plan.parts[part].ports()) {
                    if self.plan.ports[port].variable.is_none() {
                        self.plan.ports[port].device = Some(self.read_device(port)?);
                    }
                }
                if part == self.plan.root && self.plan.host != Host::None {
                    return Err(
                        self.refuse(part, "is supported only under a director that keeps time, such as DE")
                    );
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn read_device(&mut self, port: PortId) -> Checked<Device> {
        let (owner, is_input) = (self.plan.ports[port].owner, self.plan.ports[port].is_input);
        let prefix = self.plan.ports[port].name.clone();
        let mut seconds = |name: &str| match self.number(owner, &format!("{prefix}.{name}"))? {
            Some(..0.0) => Err(self.refuse(owner, format!("has a negative `{prefix}.{name}`"))),
            seconds => Ok(seconds.unwrap_or(0.0)),
        };
        let (delay, delay_bound) = (seconds("deviceDelay")?, seconds("deviceDelayBound")?);
        let lateness_bound = match is_input {
            true => seconds("networkDelayBound")? + seconds("sourcePlatformDelayBound")?,
            false => seconds("platformDelayBound")?,
        };
        let is_network = self.flag(owner, &format!("{prefix}.isNetworkPort"))?.unwrap_or(false);
        // The Metro II form has this parameter too, but takes no notice of it.
        let waits_for_timestamp =
            self.flag(owner, &format!("{prefix}.actuateAtEventTimestamp"))?.unwrap_or(true)
                && !self.plan.inside(owner).is_metro_form;
        Ok(Device { is_network, delay, delay_bound, lateness_bound, waits_for_timestamp })
    }

    fn read_throttle(&mut self, part: PartId) -> Checked<()> {
        for name in [
            "useMaximumLookaheadTime",
            "maximumLookaheadTime",
            "useMaximumFutureEvents",
            "maximumFutureEvents",
        ] {
            self.constant(part, &format!("{OF_THROTTLE}{name}"))?;
        }
        self.number(part, "maxFutureEvents").map(drop)
    }
}
