//! Lays out the parts, their ports, and a receiver at the end of each channel.

use rustc_hash::FxHashMap;

use super::layout::{Inside, Part, Port, PortId, Receiver, ReceiverId};
use super::planner::Planner;
use crate::classes::{self, ActorClass, Domain};
use crate::domains::description::{self, Host, PartId, Role};
use crate::expression::Type;
use crate::problem::{Checked, Problem};

/// The receivers on each wire.
type Wires = FxHashMap<usize, Vec<ReceiverId>>;

impl Planner<'_> {
    pub fn lay_out(&mut self) {
        for id in 0..self.description.parts.len() {
            if let Err(problem) = self.add_part(id) {
                return self.problems.push(problem);
            }
        }
        let mut wires = Wires::default();
        let mut givers = Vec::new();
        for (owner, part) in self.description.parts.iter().enumerate().skip(self.plan.root) {
            for written in part.ports.iter().filter(|_| part.role != Role::Scope) {
                match self.add_port(owner, written, &mut wires) {
                    Ok(port) => givers.push((port, written)),
                    Err(problem) => self.problems.push(problem),
                }
            }
        }
        // Receivers get a token in the order of their links, which decides among events of one depth.
        for receivers in wires.values_mut() {
            receivers.sort_by_key(|&receiver| self.plan.ports[self.plan.receivers[receiver].port].line);
        }
        for (port, written) in givers {
            self.connect(port, written, &wires);
        }
        self.for_each_part(Self::check_nesting);
    }

    fn add_part(&mut self, id: PartId) -> Checked<()> {
        let written = &self.description.parts[id];
        let parent = written.parent.map(|parent| (parent, &self.plan.parts[parent]));
        let director = parent.and_then(|(id, parent)| parent.inside.as_ref().map(|_| id).or(parent.director));
        let path = match parent {
            None => String::new(),
            Some((0, _)) => written.name.clone(),
            Some((_, parent)) => format!("{}.{}", parent.path, written.name),
        };
        let refuse =
            |class: &str| Problem::at(written.line, format!("the class `{class}` is not supported here"));
        let inside = match (&written.director, written.role) {
            (Some(director), Role::Composite) => Some(Inside {
                domain: Domain::of_director(&director.class).ok_or_else(|| refuse(&director.class))?,
                director_name: director.name.clone(),
                line: director.line,
                is_metro_form: classes::is_metro_form(&director.class),
                members: Vec::new(),
                receivers: Vec::new(),
                controller: None,
                least_delays: FxHashMap::default(),
            }),
            (None, Role::Composite) => return Err(refuse(&written.class)),
            _ => None,
        };
        let class = match written.role {
            Role::Atom => Some(ActorClass::named(&written.class).ok_or_else(|| refuse(&written.class))?),
            _ => None,
        };
        self.plan.parts.push(Part {
            name: written.name.clone(),
            path,
            line: written.line,
            role: written.role,
            parent: written.parent,
            scope: written.parent,
            director,
            class,
            is_resumable: inside.is_some() && classes::is_metro_form(&written.class),
            is_modal_refinement: written.class.ends_with(".ModalRefinement"),
            trigger: written.trigger.clone(),
            inside,
            ..Part::default()
        });
        match (director, written.role) {
            (_, Role::Scope) => {}
            (Some(director), _) if id > self.plan.root => self.inside_mut(director).members.push(id),
            (None, _) if id == self.plan.root => {}
            _ => return Err(refuse(&written.class)),
        }
        Ok(())
    }

    fn add_port(&mut self, owner: PartId, written: &description::Port, wires: &mut Wires) -> Checked<PortId> {
        let id = self.plan.ports.len();
        let part = &mut self.plan.parts[owner];
        let of_class = part.class.and_then(|class| class.types.get(&written.name));
        let declared_type = written.declared_type.as_ref().or(of_class).map(|name| Type::parse(name));
        let declared_type = declared_type.transpose().map_err(|error| Problem::at(written.line, error))?;
        let is_machine = part.role == Role::Machine;
        if written.is_input == written.is_output && !(is_machine && written.is_input) {
            let problem = "is not either an input or an output, which is not supported by tryst";
            return Err(Problem::at(written.line, format!("`{}.{}` {problem}", part.path, written.name)));
        }
        part.inputs.extend(written.is_input.then_some(id));
        part.outputs.extend(written.is_output.then_some(id));

        // The channels that another actor feeds have no wire here.
        let unwired = vec![None; written.links.len()];
        let wired = |wires: &[usize]| wires.iter().copied().map(Some).collect();
        let (director, channels) = match (written.is_input, part.role) {
            (true, _) if part.director.is_none() => (None, unwired),
            (true, _) => (part.director, wired(&written.outside)),
            (false, Role::Composite) => (Some(owner), wired(&written.inside)),
            (false, _) => (None, unwired),
        };
        let mut takes = Vec::new();
        for wire in channels {
            let receiver = self.add_receiver(id, director);
            takes.push(receiver);
            if let Some(wire) = wire {
                wires.entry(wire).or_default().push(receiver);
            }
        }
        self.plan.ports.push(Port {
            name: written.name.clone(),
            line: written.line,
            owner,
            is_input: written.is_input,
            is_output: written.is_output,
            declared_type,
            takes,
            links: written.links.clone(),
            group: id,
            rate: 1,
            ..Port::default()
        });
        Ok(id)
    }

    fn add_receiver(&mut self, port: PortId, director: Option<PartId>) -> ReceiverId {
        let id = self.plan.receivers.len();
        self.plan.receivers.push(Receiver { port, director, sources: Vec::new() });
        if let Some(director) = director {
            self.inside_mut(director).receivers.push(id);
        }
        id
    }

    /// Finds the receivers that a port gives to.
    fn connect(&mut self, port: PortId, written: &description::Port, wires: &Wires) {
        let owner = self.plan.ports[port].owner;
        let (channels, director) = if written.is_output {
            (&written.outside, self.plan.parts[owner].director)
        } else {
            (&written.inside, Some(owner))
        };
        let mut gives: Vec<Vec<_>> = Vec::new();
        if director.is_none() {
            gives.extend(written.links.iter().map(|_| vec![self.add_receiver(port, None)]));
        } else {
            for wire in channels {
                let receivers = wires.get(wire).into_iter().flatten().copied();
                let is_other = |receiver: &Receiver| receiver.port != port && receiver.director == director;
                gives.push(receivers.filter(|&receiver| is_other(&self.plan.receivers[receiver])).collect());
            }
        }
        for &receiver in gives.iter().flatten() {
            self.plan.receivers[receiver].sources.push(port);
        }
        self.plan.ports[port].gives = gives;
    }

    /// Refuses a director in a place where Ptolemy II cannot run it either, or tryst has not learnt to.
    fn check_nesting(&mut self, id: PartId) -> Checked<()> {
        let plan = &self.plan;
        let part = &plan.parts[id];
        let Some(inside) = &part.inside else { return Ok(()) };
        let has_ports = part.ports().any(|port| !plan.ports[port].takes.is_empty());
        let is_top = id == plan.root && plan.host == Host::None;
        let place = match inside.domain {
            Domain::Pn if !is_top && (id != plan.root || has_ports) => {
                "for a whole model, under another PN director, or for a composite without ports"
            }
            Domain::De if inside.is_metro_form && id != plan.root => "directly under the model's director",
            Domain::Ptides if is_top || !classes::is_platform_contents(&self.description.parts[id].class) => {
                "in a Ptides platform"
            }
            Domain::Plain if is_top => "for a composite",
            Domain::De
            | Domain::Pn
            | Domain::Ptides
            | Domain::Plain
            | Domain::Sdf
            | Domain::Sr
            | Domain::Modal => {
                return Ok(());
            }
            _ => "outside the DE, PN, SDF, SR and modal directors",
        };
        Err(Problem::at(
            inside.line,
            format!("the director `{}` is supported only {place}", inside.director_name),
        ))
    }
}
