//! Reads a composite's `[ptides]`: the error of the platform's clock, and the delays of the device at each
//! port.

use std::sync::Arc;

use tryst_common::mistake;
use tryst_common::model::{ActorId, Side};
use tryst_common::ptides::{Device, Platform};
use tryst_common::value::Value;

use crate::build::builder::Builder;
use crate::build::hierarchy::LevelId;
use crate::document::{Item, entries, flag};
use crate::source::Loaded;

const DEVICE_KEYS: [&str; 6] = [
    "network",
    "device_delay",
    "device_delay_bound",
    "network_delay_bound",
    "source_platform_delay_bound",
    "platform_delay_bound",
];

impl Builder<'_> {
    /// Makes the composite at `level` a Ptides platform, which the actor `director` runs.
    pub fn add_platform(&mut self, level: LevelId, director: ActorId, table: Option<&Item>) -> Loaded<()> {
        let keys = ["clock_error", "clock_error_bound", "ports"];
        let [error, bound, devices] = table.map_or(Ok([None; 3]), |table| table.fields("[ptides]", keys))?;
        let mut platform = Platform { clock_error_bound: self.duration(bound, &[])?, ..Platform::default() };
        if let Some(error) = error {
            platform.clock_error = self.signed_duration(error)?;
        }

        let ports = self.hierarchy[level].ports.clone();
        let devices = entries(devices)?;
        for device in devices {
            if ports.iter().all(|(name, _)| **name != *device.key) {
                let hint = mistake::hint(&device.key, ports.iter().map(|(name, _)| &**name));
                return Err(device.mistake(format!("the platform has no port `{}`; {hint}", device.key)));
            }
        }
        for (port, side) in ports {
            let table = devices.iter().find(|device| *device.key == *port);
            let device = self.read_device(table, port, side)?;
            match side {
                Side::Recv => platform.inputs.push(device),
                Side::Send => platform.outputs.push(device),
            }
        }
        self.platforms.add(director, platform);
        self.hierarchy[level].context.platform = Some(director);
        Ok(())
    }

    /// Reads a duration that may be negative, in ticks.
    fn signed_duration(&mut self, item: &Item) -> Loaded<i64> {
        let duration = self.scope.setting(item, &[], "a duration", Value::as_float)?;
        let ticks = self.model.resolution.ticks(duration.abs(), 0).ok();
        let ticks = ticks
            .and_then(|ticks| i64::try_from(ticks).ok())
            .ok_or_else(|| item.expected("a small duration"))?;
        Ok(if duration < 0.0 { -ticks } else { ticks })
    }

    /// Reads the sensor, actuator or network interface at a port. Its bound is the sum of the bounds that are
    /// given.
    fn read_device(&mut self, table: Option<&Item>, port: Arc<str>, side: Side) -> Loaded<Device> {
        let [network, delay, device_bound, network_bound, source_bound, platform_bound] =
            table.map_or(Ok([None; 6]), |table| table.fields("a platform's port", DEVICE_KEYS))?;
        let network = flag(network)?;
        let delay = self.duration(delay, &[])?;
        let is_input = side == Side::Recv;
        // An input's `device_delay_bound` defaults to its `device_delay`.
        let mut bound = if is_input && device_bound.is_none() { delay } else { 0 };
        for (item, applies, allowed_on) in [
            (device_bound, is_input, "an input"),
            (network_bound, is_input && network, "a network input"),
            (source_bound, is_input && network, "a network input"),
            (platform_bound, !is_input && network, "a network output"),
        ] {
            if let Some(item) = item
                && !applies
            {
                return Err(item.mistake(format!("`{}` is only for {allowed_on}", item.key)));
            }
            bound = bound.saturating_add(self.duration(item, &[])?);
        }
        if let Some(item) = device_bound
            && self.duration(device_bound, &[])? < delay
        {
            return Err(item.expected("at least `device_delay`"));
        }
        Ok(Device { port, network, delay, bound })
    }
}
