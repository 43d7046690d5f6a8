//! Imports a DBC file as one CAN bus with its periodic frames.

use can_dbc::{AttributeDefinition, AttributeValue, AttributeValueType, Dbc, DbcError, Message, MessageId};
use pest::error::LineColLocation;
use rustc_hash::FxHashMap;
use tryst_common::text::counted;
use tryst_common::value::Value;

use super::draft::Draft;
use super::duration::{Recurrence, add_duration};
use crate::document::Item;
use crate::importer::{ImportOptions, Importer};
use crate::source::{Files, Loaded, Mistake, Source};

/// The importer of CAN matrices. It reads files whose names end in `.dbc`.
pub const DBC: Importer = Importer {
    name: "DBC",
    extension: "dbc",
    takes_bindings: false,
    takes_platform: false,
    recognises: |file| file.has_extension("dbc"),
    read: import,
};

const USUAL_BITRATE: i64 = 500_000;
const USUAL_DATA_BITRATE: i64 = 2_000_000;
/// Vector's tools keep signals that belong to no frame under this name.
const NOT_A_FRAME: &str = "VECTOR__INDEPENDENT_SIG_MSG";

fn number(value: &AttributeValue) -> Option<f64> {
    match value {
        AttributeValue::Uint(number) => Some(*number as f64),
        AttributeValue::Int(number) => Some(*number as f64),
        AttributeValue::Double(number) => Some(*number),
        AttributeValue::String(text) => text.trim().parse().ok(),
    }
}

/// The attributes of frames. The crate's own look-up searches all of them each time.
struct Attributes<'a> {
    values: FxHashMap<(u32, &'a str), &'a AttributeValue>,
    defaults: FxHashMap<&'a str, &'a AttributeValue>,
    /// The words of each attribute that is an enumeration.
    words: FxHashMap<&'a str, &'a [String]>,
}

impl<'a> Attributes<'a> {
    fn of(dbc: &'a Dbc) -> Self {
        let words = dbc.attribute_definitions.iter().filter_map(|definition| match definition {
            AttributeDefinition::Message(name, AttributeValueType::Enum(words)) => {
                Some((&**name, &words[..]))
            }
            _ => None,
        });
        Self {
            values: dbc
                .attribute_values_message
                .iter()
                .map(|own| ((own.message_id.raw(), &*own.name), &own.value))
                .collect(),
            defaults: dbc.attribute_defaults.iter().map(|default| (&*default.name, &default.value)).collect(),
            words: words.collect(),
        }
    }

    fn get(&self, message: &Message, name: &'a str) -> Option<&'a AttributeValue> {
        self.values.get(&(message.id.raw(), name)).or_else(|| self.defaults.get(name)).copied()
    }

    /// A frame gives an enumeration's word by its position, and a default gives the word itself.
    fn word(&self, message: &Message, name: &'a str) -> &'a str {
        let word = match self.get(message, name) {
            Some(AttributeValue::String(word)) => Some(word),
            value => value.and_then(number).and_then(|position| self.words.get(name)?.get(position as usize)),
        };
        word.map_or("", String::as_str)
    }

    /// An attribute in milliseconds, as seconds. `None` if it is missing or 0.
    fn seconds(&self, message: &Message, name: &'a str) -> Option<f64> {
        self.get(message, name).and_then(number).filter(|&time| time > 0.0).map(|time| time / 1000.0)
    }
}

fn parse(file: &Source) -> Loaded<Dbc> {
    Dbc::try_from(&*file.text).map_err(|error| {
        let DbcError::Pest(error) = error else {
            // These errors have no position, but most name the text at fault.
            let culprit = match &error {
                DbcError::InvalidFloat(text)
                | DbcError::InvalidInt(text)
                | DbcError::InvalidUint(text)
                | DbcError::InvalidNumericValue(text)
                | DbcError::UnknownMultiplexIndicator(text) => text.clone(),
                DbcError::MessageIdOutOfRange(id) => id.to_string(),
                DbcError::SignalWithoutMessage => "SG_ ".to_owned(),
                _ => String::new(),
            };
            let at =
                file.lines().find(|(_, line)| line.contains(&culprit)).map_or(file.line(1), |(at, _)| at);
            return Mistake::at(&at, format!("this is not valid DBC: {error}"));
        };
        let (LineColLocation::Pos((line, _)) | LineColLocation::Span((line, _), _)) = error.line_col;
        let problem = format!(
            "DBC has no such line as `{:.80}`; is the file damaged, or cut short?",
            error.line().trim()
        );
        Mistake::at(&file.line(line as u32), problem)
    })
}

/// The line of each frame, by its name. The crate keeps no positions.
fn lines_of_frames(file: &Source) -> FxHashMap<&str, u32> {
    let frames = file.lines().filter_map(|(at, line)| {
        let name = line
            .trim_start()
            .strip_prefix("BO_")?
            .split([' ', '\t', ':'])
            .filter(|word| !word.is_empty())
            .nth(1)?;
        Some((name, at.line))
    });
    frames.collect()
}

struct Translation<'a> {
    draft: Draft<'a>,
    attributes: Attributes<'a>,
    bus: String,
    allows_fd: bool,
    /// The period to assume for frames that have none.
    event_period: Option<f64>,
    recurrences: Vec<Recurrence>,
    has_fd: bool,
}

fn import(file: &Source, files: &mut Files, options: ImportOptions) -> Loaded<Item> {
    let dbc = parse(file)?;
    let mut draft = Draft::new(file, options);
    let allows_fd = draft.param("fd", true)?.as_bool() == Some(true);
    let event_period =
        draft.setting("event_period", &Value::Float(0.0))?.and_then(|period| period.as_float());
    let frames: Vec<_> = dbc.messages.iter().filter(|message| message.name != NOT_A_FRAME).collect();
    let names: Vec<_> = frames.iter().map(|message| draft.claim_name(&message.name)).collect();
    let bus = draft.claim_name("bus");
    let attributes = Attributes::of(&dbc);
    let mut translation = Translation {
        draft,
        attributes,
        bus,
        allows_fd,
        event_period,
        recurrences: Vec::new(),
        has_fd: false,
    };

    let lines = lines_of_frames(file);
    let mut senders = FxHashMap::default();
    for (message, name) in frames.iter().zip(&names) {
        let line = lines.get(&*message.name).copied().unwrap_or(0);
        if let Some(other) = senders.insert(message.id.raw(), name) {
            return Err(translation
                .draft
                .mistake(line, format!("`{name}` has the same identifier as `{other}`; give each its own")));
        }
        translation.add_frame(message, name, line)?;
    }
    if translation.recurrences.is_empty() {
        return Err(translation.draft.mistake(
            lines.values().copied().min().unwrap_or(1),
            "no frame has a `GenMsgCycleTime`; give all of them one with `--set event_period=100ms`",
        ));
    }
    translation.add_bus(&dbc)?;
    let Translation { mut draft, recurrences, .. } = translation;
    let subject = format!(
        "{} of {} on one CAN bus, with worst-case stuffing.",
        recurrences.len(),
        counted(frames.len() as u64, "frame")
    );
    add_duration(&mut draft, &recurrences, &subject)?;
    draft.offer_deadlines()?;
    draft.finish(files)
}

impl Translation<'_> {
    fn add_frame(&mut self, message: &Message, name: &str, line: u32) -> Loaded<()> {
        let Self { draft, attributes, .. } = self;
        let cycle_time = attributes.seconds(message, "GenMsgCycleTime");
        let Some(period) = cycle_time.or(self.event_period) else {
            draft.leave_out(
                line,
                "a frame without a cycle time is not sent; `--set event_period=1` sends each once a second",
            );
            return Ok(());
        };
        let send_type = attributes.word(message, "GenMsgSendType").to_lowercase();
        if cycle_time.is_some() && ["event", "spontan", "change"].iter().any(|word| send_type.contains(word))
        {
            draft.leave_out(line, "a frame that events can also trigger is sent only at its cycle time");
        }
        if attributes.seconds(message, "GenMsgCycleTimeFast").is_some() {
            draft.leave_out(line, "`GenMsgCycleTimeFast` is not used");
        }
        let format = attributes.word(message, "VFrameFormat");
        let is_taken_for_fd = format.is_empty() && message.size > 8;
        if is_taken_for_fd {
            draft.leave_out(
                line,
                "a frame of more than 8 bytes has no `VFrameFormat`, and is taken for CAN FD",
            );
        }
        let is_fd = format.contains("FD") || is_taken_for_fd;
        let (id, is_extended) = match message.id {
            MessageId::Standard(id) => (u32::from(id), false),
            MessageId::Extended(id) => (id, true),
        };
        let refuse = |problem: &str| Err(draft.mistake(line, format!("`{name}` {problem}")));
        match message.size {
            _ if !is_extended && id >= 1 << 11 => {
                return refuse(
                    "has an identifier of more than 11 bits; add 2147483648 to mark it as extended",
                );
            }
            9.. if !is_fd => {
                return refuse(
                    "has more than 8 bytes, and its `VFrameFormat` is not CAN FD; transport protocols are not supported",
                );
            }
            9.. if !self.allows_fd => {
                return refuse("has more than 8 bytes, so it cannot be sent with `fd=false`");
            }
            65.. => return refuse("has more than the 64 bytes of a CAN FD frame"),
            _ => {}
        }
        let offset = attributes.seconds(message, "GenMsgStartDelayTime");
        let make = draft.at(line);
        let mut params =
            vec![make.plain("id", id), make.plain("size", message.size as i64), make.plain("period", period)];
        params.extend(offset.map(|offset| make.plain("offset", offset)));
        params.extend(is_extended.then(|| make.plain("extended", true)));
        params.extend(is_fd.then(|| make.plain("fd", "=fd")));
        params.extend(
            (is_fd && attributes.word(message, "CANFD_BRS") == "0").then(|| make.plain("brs", false)),
        );
        draft.add_actor(line, name, "frame", params);
        draft.mapping.push(make.plain("mapping", format!("{name} {}", self.bus)));
        self.recurrences.push(Recurrence { period, offset: offset.unwrap_or(0.0), is_random: false });
        self.has_fd |= is_fd;
        Ok(())
    }

    fn add_bus(&mut self, dbc: &Dbc) -> Loaded<()> {
        let mut params = Vec::new();
        let rates = [
            ("bitrate", "Baudrate", USUAL_BITRATE, true),
            ("data_bitrate", "BaudrateCANFD", USUAL_DATA_BITRATE, self.has_fd && self.allows_fd),
        ];
        for (name, attribute, usual, is_used) in rates {
            let stated =
                dbc.attribute_values_database.iter().find(|own| own.name == attribute).map(|own| &own.value);
            let stated = stated
                .or_else(|| self.attributes.defaults.get(attribute).copied())
                .and_then(number)
                .filter(|&rate| rate > 0.0);
            if stated.is_none() && is_used && self.draft.option(name).is_none() {
                self.draft.leave_out(0, format!("the file names no `{attribute}`, so {usual} bit/s is assumed; `--set {name}=…` gives another"));
            }
            self.draft.param(name, stated.map_or(usual, |rate| rate as i64))?;
            params.push(self.draft.at(0).plain(name, format!("={name}")));
        }
        self.draft.add_actor(0, &self.bus, "can", params);
        self.draft.actors.rotate_right(1);
        Ok(())
    }
}
