//! Composites under the Ptides director.

use std::sync::Arc;

use tryst_common::mistake;
use tryst_common::model::{
    ActorId, Behaviour, ChannelKind, ChannelSpec, DISPATCH, DONE, PortRef, Side, UNBOUNDED, inner_port,
};
use tryst_common::ptides::{Device, Edge, MOST_VERTICES, Platform};
use tryst_common::time::Ticks;
use tryst_common::value::Value;

use super::builder::{Builder, Context, LevelId};
use super::document::{Item, entries};
use super::scope::Variables;
use super::source::{Loaded, Mistake};

impl Builder<'_> {
    pub fn duration(&mut self, item: Option<&Item>, variables: Variables) -> Loaded<Ticks> {
        let Some(item) = item else { return Ok(0) };
        let duration = self.scope.setting(item, variables, "a duration", Value::as_float)?;
        Ok(self.exact(item, duration)?.ticks)
    }

    pub fn add_platform(&mut self, level: LevelId, shell: ActorId, table: Option<&Item>) -> Loaded<()> {
        let keys = ["clock_error", "clock_error_bound", "ports"];
        let [error, bound, devices] = table.map_or(Ok([None; 3]), |table| table.fields("[ptides]", keys))?;
        let mut platform = Platform { clock_error_bound: self.duration(bound, &[])?, ..Platform::default() };
        if let Some(item) = error {
            let error = self.scope.setting(item, &[], "a duration", Value::as_float)?;
            let ticks =
                self.model.resolution.ticks(error.abs(), 0).ok().and_then(|ticks| i64::try_from(ticks).ok());
            platform.clock_error =
                ticks.ok_or_else(|| item.expected("a small duration"))? * if error < 0.0 { -1 } else { 1 };
        }
        let (ports, devices) = (self.levels[level].ports.clone(), entries(devices)?);
        let names = ports.iter().map(|(name, _)| &**name);
        if let Some(stray) = devices.iter().find(|device| names.clone().all(|name| name != device.key)) {
            return Err(stray.mistake(format!(
                "the platform has no port `{}`; {}",
                stray.key,
                mistake::hint(&stray.key, names)
            )));
        }
        for (port, side) in ports {
            let device = self.device(devices.iter().find(|device| *device.key == *port), port, side)?;
            if side == Side::Recv { &mut platform.inputs } else { &mut platform.outputs }.push(device);
        }
        self.platforms.insert(shell, platform);
        Ok(())
    }

    fn device(&mut self, table: Option<&Item>, port: Arc<str>, side: Side) -> Loaded<Device> {
        let keys = [
            "network",
            "device_delay",
            "device_delay_bound",
            "network_delay_bound",
            "source_platform_delay_bound",
            "platform_delay_bound",
        ];
        let [network, delay, own, wire, source, platform] =
            table.map_or(Ok([None; 6]), |table| table.fields("a platform's port", keys))?;
        let (network, delay, is_input) =
            (network.map_or(Ok(false), Item::flag)?, self.duration(delay, &[])?, side == Side::Recv);
        let bounds = [
            (own, is_input, "an input"),
            (wire, is_input && network, "a network input"),
            (source, is_input && network, "a network input"),
            (platform, !is_input && network, "a network output"),
        ];
        let mut bound = if is_input && own.is_none() { delay } else { 0 };
        for (item, fits, sort) in
            bounds.into_iter().filter_map(|(item, fits, sort)| Some((item?, fits, sort)))
        {
            if !fits {
                return Err(item.mistake(format!("`{}` is only for {sort}", item.key)));
            }
            bound = bound.saturating_add(self.duration(Some(item), &[])?);
        }
        match own {
            Some(own) if self.duration(Some(own), &[])? < delay => {
                Err(own.expected("at least `device_delay`"))
            }
            _ => Ok(Device { port, network, delay, bound }),
        }
    }

    /// Puts the actor added last on the platform around it, if there is one.
    pub fn board_platform(&mut self, context: &Context, table: &Item) -> Loaded<()> {
        let Some((shell, platform)) =
            context.platform.and_then(|shell| Some((shell, self.platforms.get_mut(&shell)?)))
        else {
            return Ok(());
        };
        let (actor, vertex) =
            (self.model.actors.len() as ActorId - 1, platform.first_actor() + platform.actors.len());
        if vertex >= MOST_VERTICES {
            return Err(
                table.mistake(format!("a Ptides platform may have at most {MOST_VERTICES} actors and ports"))
            );
        }
        platform.actors.push(self.model.name(actor).into());
        self.vertices.insert(actor, (shell, vertex));
        let [dispatch, done] = [DISPATCH, DONE].map(|name| self.model.intern_port(name));
        let (at, kind) = (|actor, port| PortRef { actor, port }, ChannelKind::Buffer { capacity: UNBOUNDED });
        self.model.channels.push(ChannelSpec { from: at(shell, dispatch), to: at(actor, dispatch), kind });
        self.model.channels.push(ChannelSpec { from: at(actor, done), to: at(shell, done), kind });
        Ok(())
    }

    /// The platform, vertex and port that a channel's end is, if it is inside a platform.
    fn vertex(&self, end: &PortRef) -> Option<(ActorId, (usize, Arc<str>))> {
        if let Some(&(shell, vertex)) = self.vertices.get(&end.actor) {
            return Some((shell, (vertex, self.model.port_name(end.port).clone())));
        }
        let platform = self.platforms.get(&end.actor)?;
        let mut devices = platform.inputs.iter().chain(&platform.outputs).enumerate();
        devices
            .find(|(_, device)| *inner_port(&device.port) == **self.model.port_name(end.port))
            .map(|(vertex, device)| (end.actor, (vertex, device.port.clone())))
    }

    /// Takes a channel as an edge of its platform, and says whether it is on one.
    pub fn add_edge(&mut self, from: &PortRef, to: &PortRef, delay: Ticks) -> bool {
        let Some(((shell, from), (_, to))) = self.vertex(from).zip(self.vertex(to)) else { return false };
        self.platforms.entry(shell).or_default().edges.push(Edge { from, to, delay });
        true
    }

    pub fn finish_platforms(&mut self) -> Loaded<()> {
        let mut platforms: Vec<_> = self.platforms.drain().collect();
        platforms.sort_by_key(|&(shell, _)| shell);
        for (shell, platform) in platforms {
            let (least, group) = (platform.least_delays(), self.model.actor(shell).group as usize);
            let refuse = |problem| Err(Mistake::at(&self.model.groups[group].declared, problem));
            if platform.actors.is_empty() {
                return refuse("a Ptides platform needs an actor".to_owned());
            }
            for (vertex, name) in (platform.first_actor()..).zip(&platform.actors) {
                if least[vertex][vertex] == Some(0) {
                    return refuse(format!(
                        "`{name}` is on a loop without a model delay; give one of its channels a `delay`"
                    ));
                } else if (0..platform.inputs.len()).all(|input| least[input][vertex].is_none()) {
                    return refuse(format!(
                        "no event can reach `{name}`; connect it to one of the platform's inputs"
                    ));
                }
            }
            self.model.groups[group].behaviour = Behaviour::Platform(Arc::new(platform));
        }
        Ok(())
    }
}
