//! Lists the elements that no other module reads, so that nothing which could bear on timing is dropped in silence.

use crate::field::draft::Draft;
use crate::xml::Tag;

/// Elements that are read, and inside which there may be others that are not.
const CONTAINERS: &str = "swModel tasks isrs runnables activityGraph callGraph items graphEntries calls runnableItems \
    runnableItem entries defaultEntry hwModel structures modules accessElements osModel operatingSystems taskSchedulers \
    interruptControllers schedulingAlgorithm stimuliModel stimuli constraintsModel mappingModel taskAllocation \
    isrAllocation schedulingParameters";

/// Elements that are read whole.
const READ: &str = "labels events eventModel semaphores default extended needs eventMask counter definitions \
    featureCategories domains readLatency writeLatency dataRate recurrence offset jitter nextOccurrence occurrence \
    requirements eventChains timingConstraints schedulerAllocation memoryMapping schedulerDefinitions \
    schedulingParameterDefinitions value";

/// Elements that document the design, or constrain the tools that make it, and do not change how it runs.
const DESCRIPTIVE: &str = "customProperties commonElements componentsModel configModel measurementModel tags size ports \
    connections typeDefinitions sections activations processPrototypes modes modeLabels propertyConstraintsModel \
    affinityConstraints runnableSequencingConstraints runnableAllocation physicalSectionMapping arguments parameters \
    dependsOn namespace";

pub fn list(parent: &Tag, draft: &mut Draft) {
    for tag in &parent.children {
        let is_among = |names: &str| names.split_whitespace().any(|name| name == tag.name);
        let is_other_parameter = tag.name == "schedulingParameters"
            && tag.get("key").is_some_and(|key| !key.to_lowercase().starts_with("priority"));
        // A switch is listed as a whole, with the conditions of its branches.
        let is_without_effect = tag.get("href").is_some()
            || tag.name == "condition" && parent.name == "entries"
            || tag.name == "osDataConsistency" && tag.get("mode") == Some("noProtection");
        if is_among(CONTAINERS) && !is_other_parameter {
            list(tag, draft);
        } else if !(is_among(READ) || is_among(DESCRIPTIVE) || is_without_effect) {
            draft.leave_out(tag.line, format!("`<{}>` in `<{}>` is not read", tag.name, parent.name));
        }
    }
}
