//! The director classes that tryst supports.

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
    Unsupported,
}

impl Domain {
    /// The domain that a class directs, or `None` if the class is not a director.
    pub fn of_director(class: &str) -> Option<Self> {
        Some(match class {
            "ptolemy.domains.csp.kernel.CSPDirector" => Self::Csp,
            "ptolemy.domains.rendezvous.kernel.RendezvousDirector" => Self::Rendezvous,
            "ptolemy.domains.metroII.kernel.MetroIIDirector" => Self::Metro,
            "ptolemy.domains.sdf.kernel.SDFDirector" => Self::Sdf,
            "ptolemy.domains.sr.kernel.SRDirector" => Self::Sr,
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
            _ => &[],
        };
        [&["startTime", "stopTime", "timeResolution"], own].concat()
    }

    pub fn has_rendezvous(self) -> bool {
        matches!(self, Self::Csp | Self::Rendezvous)
    }

    /// Whether a composite of this domain becomes one with tryst's `dataflow` director.
    pub fn is_dataflow(self) -> bool {
        matches!(self, Self::Sdf | Self::Sr)
    }
}
