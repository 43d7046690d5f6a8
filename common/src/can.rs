//! How long a CAN frame takes, and which of two frames wins the bus. The field lengths are those of ISO 11898-1.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::terms::{Layers, Term};
use crate::value::Value;

/// The lengths of payload that CAN FD has above 8 bytes. A frame is padded to the next of them.
const FD_LENGTHS: [u32; 7] = [12, 16, 20, 24, 32, 48, 64];
/// The bits after the CRC delimiter: the acknowledgement (2), the end of the frame (7) and the intermission (3).
const TRAILER_BITS: u32 = 12;
/// The bits that an extended identifier has beyond the 11 of a standard one.
const EXTENSION_BITS: u32 = 18;

/// The physical settings of a CAN bus.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct CanBus {
    /// Bits in a unit of time.
    pub bitrate: f64,
    /// Bits in a unit of time, during the data phase of a CAN FD frame.
    pub data_bitrate: f64,
    /// Whether each frame has as many stuff bits as it can have. If not, it has none.
    pub is_stuffed: bool,
}

/// What decides a frame's length and its priority.
#[derive(Clone, Copy, Debug)]
pub struct CanFrame {
    id: u32,
    is_extended: bool,
    is_fd: bool,
    /// Whether a CAN FD frame sends its data at the bus's `data_bitrate`.
    switches_rate: bool,
    bytes: u32,
}

impl CanFrame {
    /// The frame of `size` bytes that the terms `id`, `extended`, `fd` and `brs` describe.
    pub fn new(terms: Layers, size: f64) -> Result<Self> {
        let flag = |name| terms.other(name).and_then(Value::as_bool);
        let id = terms.get(Term::Id).context("a frame on a CAN bus needs an `id`")?;
        let is_extended = flag("extended").unwrap_or(false);
        let is_fd = flag("fd").unwrap_or(false);
        let (ids, hint) = if is_extended { (1 << 29, "") } else { (1 << 11, ", unless `extended` is true") };
        ensure!(
            id.fract() == 0.0 && (0.0..f64::from(ids)).contains(&id),
            "the `id` of a CAN frame is a whole number below {ids:#x}{hint}"
        );
        let (longest, hint) = if is_fd { (64.0, "") } else { (8.0, ", unless `fd` is true") };
        ensure!(size <= longest, "a CAN frame holds at most {longest} bytes{hint}, and this has {size}");
        let switches_rate = flag("brs").unwrap_or(true);
        Ok(Self { id: id as u32, is_extended, is_fd, switches_rate, bytes: size.ceil() as u32 })
    }

    /// A priority that orders frames as arbitration does. The first 11 bits of the identifiers are compared
    /// first, and if those are equal a standard frame beats an extended one.
    pub fn priority(self) -> f64 {
        let (base, rest) = match self.is_extended {
            true => (self.id >> EXTENSION_BITS, (1 << EXTENSION_BITS) + self.id % (1 << EXTENSION_BITS)),
            false => (self.id, 0),
        };
        -f64::from((base << (EXTENSION_BITS + 1)) + rest)
    }

    /// The frame's bits with the intermission after it: those at the nominal rate, and those of the data phase.
    fn bits(self, is_stuffed: bool) -> (u32, u32) {
        // A stuff bit follows five equal bits, and can be the first of the next five.
        let stuffed = |bits: u32| if is_stuffed { bits + (bits - 1) / 4 } else { bits };
        if !self.is_fd {
            let header_and_crc = if self.is_extended { 54 } else { 34 };
            let crc_delimiter = 1;
            return (stuffed(header_and_crc + 8 * self.bytes) + crc_delimiter + TRAILER_BITS, 0);
        }
        let padded = FD_LENGTHS.into_iter().find(|&length| self.bytes > 8 && length >= self.bytes);
        let bytes = padded.unwrap_or(self.bytes);
        let up_to_switch = if self.is_extended { 36 } else { 17 };
        let state_and_length = 5;
        // The stuff count, the CRC, its fixed stuff bits and its delimiter.
        let crc_field = if bytes <= 16 { 4 + 17 + 6 + 1 } else { 4 + 21 + 7 + 1 };
        let data = stuffed(up_to_switch + state_and_length + 8 * bytes) - stuffed(up_to_switch);
        (stuffed(up_to_switch) + TRAILER_BITS, data + crc_field)
    }
}

impl CanBus {
    /// How long a frame holds the bus.
    pub fn duration(self, frame: CanFrame) -> f64 {
        let (nominal, data) = frame.bits(self.is_stuffed);
        let data_bitrate = if frame.switches_rate { self.data_bitrate } else { self.bitrate };
        f64::from(nominal) / self.bitrate + f64::from(data) / data_bitrate
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(id: u32, is_extended: bool, is_fd: bool, bytes: u32) -> CanFrame {
        CanFrame { id, is_extended, is_fd, switches_rate: true, bytes }
    }

    /// The formulas are those of Davis, Burns, Bril and Lukkien (2007).
    #[test]
    fn classic_frames_have_the_published_lengths() {
        for bytes in 0..=8 {
            assert_eq!(frame(0, false, false, bytes).bits(true), (55 + 10 * bytes, 0));
            assert_eq!(frame(0, true, false, bytes).bits(true), (80 + 10 * bytes, 0));
            assert_eq!(frame(0, false, false, bytes).bits(false), (47 + 8 * bytes, 0));
        }
    }

    /// Bordoloi and Samii (2014) give 28 + 10 bits a byte for the data phase, and 5 more above 16 bytes. ISO's
    /// version of CAN FD has since added a stuff count of 4 bits, with one more stuff bit.
    #[test]
    fn the_data_phase_of_fd_grows_with_the_padded_length() {
        for (bytes, padded, crc) in [(8, 8, 0), (9, 12, 0), (16, 16, 0), (17, 20, 5), (64, 64, 5)] {
            assert_eq!(frame(0, false, true, bytes).bits(true), (33, 34 + 10 * padded + crc));
        }
    }

    #[test]
    fn the_first_eleven_bits_decide_first() {
        let in_order = [(0x1, true), (0x100, false), (0x100 << 18, true), (0x101, false)];
        let priorities = in_order.map(|(id, is_extended)| frame(id, is_extended, false, 8).priority());
        assert!(priorities.is_sorted_by(|first, second| first > second));
    }
}
