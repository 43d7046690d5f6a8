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

pub fn is_composite(class: &str) -> bool {
    let plain = [
        "ptolemy.actor.TypedCompositeActor",
        "ptolemy.actor.CompositeActor",
        "ptolemy.kernel.CompositeEntity",
    ];
    plain.contains(&class) || class == METRO_COMPOSITE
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
        "actor.parameters.ParameterPort",
        "domains.sdf.kernel.SDFIOPort",
        "kernel.ComponentPort",
        "actor.TypedIORelation",
        "actor.IORelation",
        "kernel.ComponentRelation",
    ];
    class.is_empty() || class.strip_prefix("ptolemy.").is_some_and(|class| known.contains(&class))
}

/// Whether a property of this class is a parameter. One without a class is, since it sets a parameter that
/// exists already.
pub fn is_parameter(class: &str) -> bool {
    let ends = ["Parameter", ".Variable", ".StringAttribute"];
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
    let endings =
        ["util.Attribute", "util.Location", "SingletonAttribute", "ConfigurableAttribute", ".MappingEditor"];
    let is_of_tool = packages.iter().any(|package| class.starts_with(package))
        || endings.iter().any(|ending| class.ends_with(ending));
    // A SharedParameter, such as a random source's `seed`, is a real parameter although its package is
    // `moml`.
    is_of_tool && !class.ends_with(".SharedParameter")
}
