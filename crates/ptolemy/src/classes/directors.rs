//! The director classes that tryst supports.

/// The parameters of Ptides. All but the first two are DE's too. Ptolemy II itself misspells `autoThrotting`.
const EVENT_PARAMETERS: [&str; 9] = [
    "clockSynchronizationErrorBound",
    "autoThrotting",
    "stopWhenQueueIsEmpty",
    "synchronizeToRealTime",
    "enforceMicrostepSemantics",
    "isCQAdaptive",
    "minBinCount",
    "binCountFactor",
    "printTrace",
];

/// A model of computation. In Ptolemy II, the class of a composite's director selects one.
#[derive(Clone, Copy, PartialEq)]
pub enum Domain {
    Csp,
    Rendezvous,
    Metro,
    /// Synchronous dataflow.
    Sdf,
    /// Synchronous reactive.
    Sr,
    /// Discrete events.
    De,
    /// Kahn's process networks.
    Pn,
    /// A state machine, whose states may have refinements.
    Modal,
    Ptides,
    /// Ptolemy II's base class, which fires each actor once in the order of the file.
    Plain,
    /// A program that speaks Metro II's protocol.
    SystemC,
    Unsupported,
}

impl Domain {
    /// The domain that a class directs, or `None` if the class is not a director.
    pub fn of_director(class: &str) -> Option<Self> {
        Some(match class.strip_prefix("ptolemy.").unwrap_or_default() {
            "domains.csp.kernel.CSPDirector" => Self::Csp,
            "domains.rendezvous.kernel.RendezvousDirector" => Self::Rendezvous,
            "domains.metroII.kernel.MetroIIDirector" => Self::Metro,
            "domains.sdf.kernel.SDFDirector" | "domains.metroII.kernel.MetroIISequentialSDFDirector" => {
                Self::Sdf
            }
            "domains.sr.kernel.SRDirector" | "domains.metroII.kernel.MetroIISRDirector" => Self::Sr,
            "domains.de.kernel.DEDirector" | "domains.metroII.kernel.MetroIIDEDirector" => Self::De,
            "domains.pn.kernel.PNDirector" | "domains.metroII.kernel.MetroIIPNDirector" => Self::Pn,
            "domains.modal.kernel.FSMDirector" | "domains.metroII.kernel.MetroIIFSMDirector" => Self::Modal,
            "domains.ptides.kernel.PtidesDirector" | "domains.metroII.kernel.MetroIIPtidesDirector" => {
                Self::Ptides
            }
            "actor.Director" => Self::Plain,
            "domains.metroII.kernel.MetroIISystemCDirector" => Self::SystemC,
            _ if class.ends_with("Director") => Self::Unsupported,
            _ => return None,
        })
    }

    /// The names of the parameters that the domain's director has.
    pub fn parameters(self) -> Vec<&'static str> {
        let own: &[_] = match self {
            Self::Metro => &["iterations", "mappingFileName", "printTrace", "printDebug"],
            Self::Sr => &["iterations", "period", "synchronizeToRealTime"],
            Self::Sdf => &[
                "iterations",
                "period",
                "synchronizeToRealTime",
                "vectorizationFactor",
                "allowDisconnectedGraphs",
                "allowRateChanges",
                "constrainBufferSizes",
            ],
            Self::De => &EVENT_PARAMETERS[2..],
            Self::Ptides => &EVENT_PARAMETERS,
            Self::Pn => &["initialQueueCapacity", "maximumQueueCapacity"],
            Self::Modal => &["controllerName"],
            Self::SystemC => &["modelFileName", "configFileName", "printDebug", "timeout", "echo"],
            _ => &[],
        };
        [&["startTime", "stopTime", "timeResolution"], own].concat()
    }

    pub fn has_rendezvous(self) -> bool {
        matches!(self, Self::Csp | Self::Rendezvous)
    }

    /// Whether the domain is one of tryst's own, in which each actor of the file is an actor of the model.
    pub fn is_native(self) -> bool {
        matches!(self, Self::Csp | Self::Rendezvous | Self::Metro)
    }

    /// Whether it fires actors by the times of their events.
    pub fn has_events(self) -> bool {
        matches!(self, Self::De | Self::Ptides)
    }

    /// Whether a composite of this domain can become one with tryst's `dataflow` director.
    pub fn is_dataflow(self) -> bool {
        matches!(self, Self::Sdf | Self::Sr)
    }
}
