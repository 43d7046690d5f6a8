//! The actors of Ptolemy II's library, as an inner director fires them.
//!
//! Each is a [`Behaviour`] whose struct is all its state. It sees the rest of the model only through [`Io`].

mod clocks;
mod computing;
mod delays;
mod io;
mod routing;
mod sinks;
mod sources;
mod streams;

use serde::{Deserialize, Serialize};

pub use self::io::{Behaviour, Io};
pub use self::sinks::Progress;

macro_rules! atoms {
    ($($module:ident: $($name:literal => $state:ident),*;)*) => {
        /// The state of an actor of any class.
        #[derive(Clone, Default, Serialize, Deserialize)]
        pub enum Atom {
            /// That of a part which is no such actor, or whose state is on loan to its firing.
            #[default]
            None,
            $($($state($module::$state),)*)*
        }

        impl Atom {
            /// A new state for the behaviour that the table of classes names so.
            pub fn named(behaviour: &str) -> Option<Self> {
                match behaviour {
                    $($($name => Some(Self::$state(Default::default())),)*)*
                    _ => None,
                }
            }

            pub fn behaviour(&mut self) -> Option<&mut dyn Behaviour> {
                match self {
                    Self::None => None,
                    $($(Self::$state(state) => Some(state),)*)*
                }
            }
        }
    };
}

atoms! {
    sources: "ramp" => Ramp, "const" => Const, "sequence" => Sequence, "pulse" => Pulse, "uniform" => Uniform,
        "gaussian" => Gaussian, "bernoulli" => Bernoulli, "absent" => Absent;
    clocks: "clock" => Clock, "discrete_clock" => DiscreteClock, "poisson_clock" => PoissonClock,
        "single_event" => SingleEvent, "current_time" => CurrentTime, "current_microstep" => CurrentMicrostep,
        "time_gap" => TimeGap;
    delays: "time_delay" => TimeDelay, "timed_delay" => TimedDelay, "variable_delay" => VariableDelay,
        "microstep_delay" => MicrostepDelay, "server" => Server, "resettable_timer" => ResettableTimer,
        "sample_delay" => SampleDelay, "pre" => Pre, "non_strict_delay" => NonStrictDelay;
    computing: "expression" => Formula, "record_assembler" => RecordAssembler, "scale" => Scale,
        "add_subtract" => AddSubtract, "multiply_divide" => MultiplyDivide, "round" => Round, "equals" => Equals,
        "logic_gate" => LogicGate, "boolean_to_anything" => BooleanToAnything, "accumulator" => Accumulator,
        "pid" => Pid, "is_present" => IsPresent, "true_gate" => TrueGate, "set_variable" => SetVariable;
    routing: "event_merge" => Merge, "most_recent" => MostRecent, "register" => Register, "sampler" => Sampler,
        "boolean_switch" => BooleanSwitch, "boolean_select" => BooleanSelect, "switch" => Switch, "select" => Select,
        "multiplexor" => Multiplexor, "when" => When, "default" => Fallback;
    streams: "sequence_to_array" => SequenceToArray, "array_to_sequence" => ArrayToSequence, "array_sort" => ArraySort,
        "elements_to_array" => ElementsToArray, "record_disassembler" => RecordDisassembler,
        "down_sample" => DownSample, "repeat" => Repeat, "commutator" => Commutator, "distributor" => Distributor,
        "ordered_merge" => OrderedMerge, "sleep" => Sleep;
    sinks: "discard" => Discard, "recorder" => Recorder, "test" => Test, "non_strict_test" => NonStrictTest,
        "throw_exception" => ThrowException, "stop" => Stop;
}

impl Atom {
    /// How far a Test or a NonStrictTest has come.
    pub fn progress(&self) -> Option<Progress> {
        match self {
            Self::Test(sinks::Test(progress)) | Self::NonStrictTest(sinks::NonStrictTest(progress)) => {
                Some(*progress)
            }
            _ => None,
        }
    }
}
