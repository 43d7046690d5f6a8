//! What the Java class names in a MoML file mean to tryst.

mod actors;
mod directors;

pub use self::actors::{ActorClass, PortRule, Sends};
pub use self::directors::Domain;

/// The class SampleDelay, as [`ActorClass::names`] has it. Other classes share its kind, but not its initial
/// values.
pub const SAMPLE_DELAY: &str = "domains.sdf.lib.SampleDelay";
pub const METRO_COMPOSITE: &str = "ptolemy.domains.metroII.kernel.MetroIICompositeActor";
/// The class of a property whose value is plain text, which is never evaluated.
pub const TEXT: &str = "ptolemy.kernel.util.StringAttribute";

/// The class of the property that says which error a model must end with.
pub const EXPECTED_ERROR: &str = "ptolemy.actor.lib.TestExceptionAttribute";
/// The class of the property that holds back a source on a Ptides platform.
pub const THROTTLE: &str = "ptolemy.domains.ptides.kernel.ThrottleAttributes";
pub const STATE: &str = "ptolemy.domains.modal.kernel.State";
/// The name of a modal model's own state machine.
pub const CONTROLLER: &str = "_Controller";

/// The parameters of modal models that name their parts. They are plain text, even where a file gives them no class.
pub const NAMES_OF_PARTS: [&str; 4] =
    ["refinementName", "initialStateName", "finalStateNames", "controllerName"];

fn is_one_of(class: &str, known: &[&str]) -> bool {
    class.strip_prefix("ptolemy.").is_some_and(|class| known.contains(&class))
}

pub fn is_composite(class: &str) -> bool {
    let plain = [
        "actor.TypedCompositeActor",
        "actor.CompositeActor",
        "kernel.CompositeEntity",
        "domains.modal.modal.Refinement",
    ];
    is_one_of(class, &plain)
        || class == METRO_COMPOSITE
        || is_modal_model(class)
        || is_platform(class)
        || is_platform_contents(class)
}

/// Whether a composite of this class has a modal director even if the file names none.
pub fn is_modal_model(class: &str) -> bool {
    let known = [
        "domains.modal.modal.ModalModel",
        "domains.modal.modal.ModalRefinement",
        "domains.metroII.kernel.MetroIIModalModel",
    ];
    is_one_of(class, &known)
}

/// Whether an entity of this class holds states and transitions.
pub fn is_machine(class: &str) -> bool {
    is_one_of(class, &["domains.modal.kernel.FSMActor", "domains.modal.modal.ModalController"])
}

/// A Ptides platform is a shell around one composite, its contents, which has the same ports.
pub fn is_platform(class: &str) -> bool {
    is_one_of(
        class,
        &["domains.ptides.kernel.PtidesPlatform", "domains.metroII.kernel.MetroIIPtidesPlatform"],
    )
}

pub fn is_platform_contents(class: &str) -> bool {
    class.strip_suffix("$PtidesPlatformContents").is_some_and(is_platform)
}

/// Whether a composite or a director of this class proposes Metro II events while it fires.
pub fn is_metro_form(class: &str) -> bool {
    class.starts_with("ptolemy.domains.metroII.")
}

/// Whether a port of this class sets the parameter of its name.
pub fn is_parameter_port(class: &str) -> bool {
    is_one_of(class, &["actor.parameters.ParameterPort", "actor.parameters.ParameterMirrorPort"])
}

/// Today's name for a parameter of a class, if older files call it otherwise.
pub fn present_name<'a>(class: &str, parameter: &'a str) -> &'a str {
    match (class.strip_prefix("ptolemy.domains."), parameter) {
        (Some("de.lib.VariableDelay"), "defaultDelay") => "delay",
        (Some("de.lib.Server"), "newServiceTime") => "serviceTime",
        (Some("pn.kernel.PNDirector"), "Initial_queue_capacity") => "initialQueueCapacity",
        _ => parameter,
    }
}

/// A name from a file as part of an event's name, which can have no spaces or brackets.
pub fn event_name(name: &str) -> String {
    name.replace(|c: char| !c.is_alphanumeric() && c != '.' && c != '-', "_")
}

/// Whether a property of this name and class declares the type of its port.
pub fn is_type_declaration(name: &str, class: &str) -> bool {
    name == "_type" || class == "ptolemy.actor.TypeAttribute"
}

/// Whether a port or a relation of this class does no more than join actors.
pub fn is_plain_connection(class: &str) -> bool {
    let known = [
        "actor.TypedIOPort",
        "actor.IOPort",
        "domains.sdf.kernel.SDFIOPort",
        "domains.de.kernel.DEIOPort",
        "domains.modal.modal.ModalPort",
        "domains.modal.modal.RefinementPort",
        "domains.modal.modal.ModalRefinementPort",
        "domains.ptides.lib.PtidesPort",
        "domains.metroII.kernel.MetroIIPtidesPort",
        "actor.lib.hoc.MirrorPort",
        "kernel.ComponentPort",
        "actor.TypedIORelation",
        "actor.IORelation",
        "kernel.ComponentRelation",
        "domains.modal.kernel.Transition",
    ];
    class.is_empty()
        || is_one_of(class, &known)
        || is_parameter_port(class)
        || class.strip_suffix("$PtidesMirrorPort").is_some_and(is_platform)
}

/// Whether a property of this class is a parameter. One without a class is, since it sets a parameter that
/// exists already.
pub fn is_parameter(class: &str) -> bool {
    let ends = ["Parameter", ".Variable", ".StringAttribute", "ActionsAttribute"];
    class.is_empty() || class.starts_with("ptolemy.") && ends.iter().any(|end| class.ends_with(end))
}

/// Whether a property only serves Ptolemy II's editor or its other tools, and so can be ignored.
pub fn is_decoration(name: &str, class: &str) -> bool {
    // The editor's own names begin with `_`, but so may a model's.
    let may_matter = is_type_declaration(name, class)
        || Domain::of_director(class).is_some()
        || class.is_empty()
        || (class.starts_with("ptolemy.data.expr.") && is_parameter(class));
    (name.starts_with('_') && !may_matter) || is_tool_class(class)
}

fn is_tool_class(class: &str) -> bool {
    let Some(class) = class.strip_prefix("ptolemy.") else { return false };
    let packages = ["vergil.", "actor.gui.", "kernel.attributes.", "moml.", "cg.", "codegen."];
    let endings = [
        "util.Attribute",
        "Location",
        "SingletonAttribute",
        "ConfigurableAttribute",
        ".MappingEditor",
        "util.DecoratorAttributes",
        ".FSMTransitionParameter",
        ".RelationList",
    ];
    let is_of_tool = packages.iter().any(|package| class.starts_with(package))
        || endings.iter().any(|ending| class.ends_with(ending));
    // A SharedParameter, such as a random source's `seed`, is a real parameter although its package is
    // `moml`.
    is_of_tool && !class.ends_with(".SharedParameter")
}
