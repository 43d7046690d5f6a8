//! Locks, with priority inheritance and ceilings.

use tryst::Deadlock;

use super::{bounds_of, example, system};
use crate::support::{assert_has, everywhere, run};

/// The steps that hold a lock around others.
fn holding(lock: &str, inside: &str) -> String {
    format!("{{ lock = '{lock}' }}, {inside}, {{ unlock = '{lock}' }}")
}

#[test]
fn inheritance_and_a_ceiling_each_end_the_inversion() {
    for (protocol, responses, blocked) in [
        ("none", [15.0, 10.0, 18.0], 13.0),
        ("inheritance", [5.0, 14.0, 18.0], 3.0),
        ("ceiling", [5.0, 14.0, 18.0], 3.0),
    ] {
        let model = example("inversion.toml").set("protocol", protocol).load().unwrap();
        let run = everywhere(&model);
        assert_eq!((run.worst(["high", "medium", "low"]), run.max("high.blocked")), (responses, blocked));
        assert_eq!(run.outcome.requirements[0].met, protocol != "none");
        let bounds = bounds_of(&model);
        match protocol {
            "none" => assert_has(bounds["high"].as_ref().unwrap_err(), "neither inheritance nor a ceiling"),
            _ => assert_eq!(
                ["high", "medium", "low"].map(|task| bounds[task].clone().unwrap()),
                [6.0, 16.0, 18.0]
            ),
        }
    }
}

#[test]
fn a_priority_is_inherited_through_a_line_of_holders() {
    let [low, link, high] = [
        holding("x", "{ compute = 5 }"),
        holding("y", &holding("x", "{ compute = 1 }")),
        holding("y", "{ compute = 1 }"),
    ];
    let lines = format!(
        "cpu processor
         x lock: protocol = 'inheritance'
         y lock: protocol = 'inheritance'
         low task cpu: period = 99, priority = 1, steps = [{low}]
         link task cpu: period = 99, priority = 2, offset = 1, steps = [{link}]
         high task cpu: period = 99, priority = 4, offset = 2, steps = [{high}]
         medium task cpu: period = 99, priority = 3, offset = 3, cost = 20"
    );
    assert_eq!(run(&system(90, &lines)).worst(["high", "medium"]), [5.0, 24.0]);
}

/// Sha, Rajkumar and Lehoczky (1990) show that a ceiling prevents this deadlock, and that inheritance does not.
#[test]
fn locks_taken_in_opposite_orders_deadlock_unless_they_have_ceilings() {
    let with = |protocol: &str| {
        let [a, b] = [["x", "y"], ["y", "x"]].map(|[outer, inner]| {
            holding(outer, &format!("{{ compute = 2 }}, {}", holding(inner, "{ compute = 1 }")))
        });
        let lines = format!(
            "cpu processor
             x lock: protocol = '{protocol}'
             y lock: protocol = '{protocol}'
             clock task: period = 1
             a task cpu: period = 20, priority = 1, steps = [{a}]
             b task cpu: period = 20, priority = 2, offset = 1, steps = [{b}]"
        );
        run(&(system(50, &lines) + "[requirements]\nquick = 'a.response.max <= 1000'"))
    };
    let stuck = with("inheritance");
    assert_eq!(stuck.outcome.deadlock, Some(Deadlock::Cycle));
    assert_eq!((stuck.outcome.requirements[0].met, stuck.sum("a.missed")), (false, 2.0));
    let free = with("ceiling");
    assert_eq!((free.outcome.deadlock, free.outcome.requirements[0].met), (None, true));
    assert_eq!(free.worst(["a", "b"]), [3.0, 5.0]);
}

#[test]
fn a_pending_job_follows_its_predecessor_before_a_less_urgent_task_can_take_a_lock() {
    let [short, long] = [1, 5].map(|time| holding("x", &format!("{{ compute = {time} }}")));
    let lines = format!(
        "cpu processor
         x lock: protocol = 'ceiling'
         low task cpu: period = 99, priority = 1, steps = [{short}, {long}]
         high task cpu: period = 0.25, offset = 0.25, count = 2, priority = 2, steps = [{short}]"
    );
    assert_eq!(run(&system(90, &lines)).worst(["high"]), [2.5]);
}
