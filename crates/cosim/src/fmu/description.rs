//! What `modelDescription.xml` says of an FMU.

use anyhow::{Context, Result, anyhow, bail, ensure};
use tryst_formats::source::Source;
use tryst_formats::xml::Tag;

use super::archive::DESCRIPTION;
use super::values::Type;

pub struct Description {
    pub is_fmi3: bool,
    /// What the library is called, without its ending.
    pub identifier: String,
    /// What the library checks to know that this description is its own.
    pub token: String,
    /// The step that its author proposes, in seconds.
    pub default_step: Option<f64>,
    pub has_variable_step: bool,
    /// Whether it can go back to a state that it has kept.
    pub can_rewind: bool,
    /// Whether it can also write that state as bytes.
    pub can_save: bool,
    pub has_event_mode: bool,
    pub may_return_early: bool,
    pub variables: Vec<Variable>,
}

pub struct Variable {
    pub name: String,
    /// Further names, in FMI 3.
    pub aliases: Vec<String>,
    pub reference: u32,
    pub ty: Type,
    pub role: Role,
    pub is_continuous: bool,
    /// The text of its start value, which is empty for FMI 3's strings. Only a variable that has one can be set.
    pub start: Option<String>,
    /// An array has at least one.
    pub dimensions: Vec<Dimension>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Input,
    Output,
    /// A parameter that may change during a run.
    Tunable,
    /// A parameter that gives the sizes of arrays.
    Structural,
    /// Any other parameter.
    Fixed,
    /// A variable that can be read, though it is no output.
    Local,
}

pub enum Dimension {
    Fixed(usize),
    /// The value of the variable with this reference.
    Given(u32),
}

impl Description {
    pub fn parse(text: String) -> Result<Self> {
        let root = Tag::parse(&Source::new(DESCRIPTION, text)).map_err(|mistake| anyhow!("{mistake}"))?;
        let version = root.get("fmiVersion").unwrap_or_default();
        let is_fmi3 = version.starts_with("3.");
        ensure!(
            is_fmi3 || version.starts_with("2."),
            "it is of FMI version `{version:.20}`; export it for FMI 2 or 3"
        );
        let Some(interface) = root.child("CoSimulation") else {
            bail!(
                "it is not for co-simulation, and tryst has no solver; export it with one, as a co-simulation FMU"
            );
        };
        // FMI 2 and 3 differ in the case of a letter.
        let has = |flags: &[&str]| flags.iter().any(|flag| matches!(interface.get(flag), Some("true" | "1")));
        let can_rewind = has(&["canGetAndSetFMUstate", "canGetAndSetFMUState"]);
        let mut variables = Vec::new();
        for tag in root.child("ModelVariables").iter().flat_map(|all| &all.children) {
            let variable =
                Variable::read(tag, is_fmi3).with_context(|| format!("{DESCRIPTION}:{}", tag.line))?;
            variables.extend(variable);
        }
        let default_step = root.child("DefaultExperiment").and_then(|experiment| experiment.get("stepSize"));
        Ok(Self {
            is_fmi3,
            identifier: required(interface, "modelIdentifier")?.to_owned(),
            token: required(&root, if is_fmi3 { "instantiationToken" } else { "guid" })?.to_owned(),
            default_step: default_step.and_then(|step| step.trim().parse().ok()),
            has_variable_step: has(&["canHandleVariableCommunicationStepSize"]),
            can_rewind,
            can_save: can_rewind && has(&["canSerializeFMUstate", "canSerializeFMUState"]),
            has_event_mode: has(&["hasEventMode"]),
            may_return_early: has(&["mightReturnEarlyFromDoStep"]),
            variables,
        })
    }
}

impl Variable {
    /// Gives `None` for a clock, and for a variable that has a value only when a clock ticks.
    fn read(tag: &Tag, is_fmi3: bool) -> Result<Option<Self>> {
        let typed: &[_] = if is_fmi3 { std::slice::from_ref(tag) } else { &tag.children };
        let found = typed.iter().find_map(|typed| Some((typed, Type::of_tag(&typed.name, is_fmi3)?)));
        let Some((typed, ty)) = found.filter(|_| tag.get("clocks").is_none()) else { return Ok(None) };
        let variability = tag.get("variability");
        let role = match tag.get("causality") {
            Some("input") => Role::Input,
            Some("output") => Role::Output,
            Some("structuralParameter") => Role::Structural,
            Some("parameter") if variability == Some("tunable") => Role::Tunable,
            Some("parameter") => Role::Fixed,
            _ => Role::Local,
        };
        let dimension = |tag: &Tag| match tag.get("valueReference") {
            Some(_) => number(tag, "valueReference").map(Dimension::Given),
            None => number(tag, "start").map(|size| Dimension::Fixed(size as usize)),
        };
        Ok(Some(Self {
            name: required(tag, "name")?.to_owned(),
            aliases: tag
                .all("Alias")
                .filter(|alias| alias.get("displayUnit").is_none())
                .filter_map(|alias| Some(alias.get("name")?.to_owned()))
                .collect(),
            reference: number(tag, "valueReference")?,
            ty,
            role,
            is_continuous: ty.is_float()
                && variability.map_or(role != Role::Tunable, |own| own == "continuous"),
            start: typed
                .get("start")
                .or(tag.child("Start").map(|_| ""))
                .filter(|_| variability != Some("constant"))
                .map(str::to_owned),
            dimensions: tag.all("Dimension").map(dimension).collect::<Result<_>>()?,
        }))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        [&self.name].into_iter().chain(&self.aliases).map(String::as_str)
    }
}

fn required<'a>(tag: &'a Tag, attribute: &str) -> Result<&'a str> {
    tag.get(attribute).with_context(|| format!("`<{:.40}>` needs a `{attribute}`", tag.name))
}

fn number(tag: &Tag, attribute: &str) -> Result<u32> {
    required(tag, attribute)?.trim().parse().with_context(|| format!("`{attribute}` must be a whole number"))
}
