//! The data age and the reaction time of cause-effect chains.

use tryst::{Figures, Loader};
use tryst_runtime::model::ModelInternals;

use super::{assert_close, assert_refused, example, system};
use crate::support::{everywhere, run};

/// Two tasks on their own cores, with a period of 10. Each reads after 1, writes after 2 and ends after 3.
fn pair(communication: &str, offset: f64) -> String {
    let task = |read: &str, written: &str| {
        let steps =
            format!("{{ compute = 1 }}, {{ read = '{read}' }}, {{ compute = 1 }}, {{ write = '{written}' }}");
        format!("period = 10, communication = '{communication}', steps = [{steps}, {{ compute = 1 }}]")
    };
    let lines = format!(
        "p processor\n q processor\n x label\n y label\n z label\n a task p: {}\n b task q: offset = {offset}, {}",
        task("x", "y"),
        task("y", "z")
    );
    system(200, &lines) + "[chains]\nab = ['a', 'b']\n"
}

#[test]
fn the_way_of_communication_decides_which_job_gets_the_data() {
    let latencies = |communication, offset| {
        let run = run(&pair(communication, offset));
        [run.max("ab.age"), run.max("ab.reaction")]
    };
    // `b` reads at 2.5 what `a` wrote at 2, and ends at 4.5.
    assert_eq!(latencies("direct", 1.5), [4.5, 14.5]);
    // It reads at 1.5, and `a` writes only at 3.
    assert_eq!(latencies("implicit", 1.5), [14.5, 24.5]);
    assert_eq!(latencies("implicit", 3.5), [6.5, 16.5]);
    // `a` writes at 10, and `b` reads then and writes at 20.
    assert_eq!(latencies("let", 0.0), [20.0, 30.0]);
    assert_eq!(latencies("let", 3.5), [23.5, 33.5]);
}

#[test]
fn a_quick_reader_uses_one_value_until_it_is_old() {
    let lines = "x label
         slow task: period = 20, steps = [{ compute = 1 }, { write = 'x' }]
         quick task: period = 5, offset = 2, steps = [{ read = 'x' }, { compute = 1 }]";
    let run = run(&(system(200, lines) + "[chains]\nc = ['slow', 'x', 'quick']"));
    assert_eq!([run.max("c.age"), run.mean("c.age"), run.max("c.reaction")], [18.0, 10.5, 23.0]);
}

#[test]
fn a_chain_that_stops_delivering_does_not_look_fresh() {
    let lines = "cpu processor
         x label
         a task: period = 10, steps = [{ write = 'x' }]
         b task cpu: period = 10, offset = 1, priority = 1, steps = [{ read = 'x' }, { compute = 1 }]
         hog task cpu: period = 1000, offset = 25, priority = 2, cost = 999";
    let run =
        run(&(system(100, lines) + "[chains]\nc = ['a', 'b']\n[requirements]\nfresh = 'c.age.max <= 30'"));
    assert_eq!([run.max("c.age"), run.max("c.reaction")], [80.0, 80.0]);
    assert!(matches!(run.outcome.stats["c.age"], Figures::Samples { count: 3, open: 1, .. }));
    assert!(!run.outcome.requirements[0].met);
}

#[test]
fn a_chain_crosses_a_bus_and_stays_within_its_bound() {
    for communication in ["direct", "implicit", "let"] {
        let model = example("brake.toml").set("communication", communication).load().unwrap();
        let run = everywhere(&model);
        let analysis = tryst_analysis::analyse(model.spec(), 1_000_000);
        let [age, reaction] = analysis.chains[0].age_and_reaction.clone().unwrap();
        assert!(run.max("brake.age") <= age && run.max("brake.reaction") <= reaction);
        assert!(run.max("brake.reaction") > reaction / 2.0);
    }
}

/// The bound of Davare and others (2007) on the reaction is the sum of each task's period and response.
#[test]
fn the_bound_on_a_reaction_is_the_published_sum() {
    let model = Loader::text(pair("implicit", 0.0)).load().unwrap();
    let [age, reaction] =
        tryst_analysis::analyse(model.spec(), 1_000_000).chains[0].age_and_reaction.clone().unwrap();
    assert_close(reaction, 2.0 * (10.0 + 3.0));
    assert_close(age, reaction - 10.0);
}

#[test]
fn a_chain_needs_a_way_for_its_data() {
    assert_refused(
        "m.toml",
        &pair("direct", 0.0).replace("['a', 'b']", "['b', 'a']"),
        13,
        "no data goes from `b` to `a`",
    );
    assert_refused(
        "m.toml",
        &pair("direct", 0.0).replace("['a', 'b']", "['a', 'y']"),
        13,
        "must begin and end with",
    );
}
