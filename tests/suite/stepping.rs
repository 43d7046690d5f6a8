//! Driving a run from Rust.

use std::io;

use tryst::{End, Loader, Model, Observer, Pause, Progress, Record, Simulation};

use crate::network::{Run, Transcript, in_one_process};

fn model() -> Model {
    let text = "actors.a.code = 'for i = 1, 4 do delay(1) propose(\"e\") record(\"i\", i) end'";
    Loader::text(text).load().unwrap()
}

#[test]
fn a_step_is_one_iteration_and_changes_nothing() {
    let (mut simulation, mut transcript) =
        (Simulation::new(&model().clone()).unwrap(), Transcript::default());
    for step in 1..=3 {
        assert_eq!(simulation.step(&mut transcript).unwrap(), Progress::Paused);
        assert_eq!(
            (simulation.iterations(), simulation.time(), transcript.records.len()),
            (step, step as f64, step as usize)
        );
    }
    assert_eq!(
        Run { outcome: simulation.run(&mut transcript).unwrap(), transcript },
        in_one_process(&model())
    );
}

#[test]
fn an_observer_can_pause_a_run_which_then_resumes() {
    struct Watch(Pause);
    impl Observer for Watch {
        fn record(&mut self, record: Record) -> io::Result<()> {
            if record.value.as_int() == Some(2) {
                self.0.request();
            }
            Ok(())
        }
    }
    let mut simulation = Simulation::new(&model()).unwrap();
    let watch = &mut Watch(simulation.pause());
    assert_eq!(simulation.resume(watch).unwrap(), Progress::Paused);
    assert_eq!(simulation.iterations(), 2);
    assert_eq!(simulation.resume(watch).unwrap(), Progress::Ended);
    assert_eq!(simulation.run(watch).unwrap(), in_one_process(&model()).outcome);
}

#[test]
fn a_run_can_be_stopped_or_started_afresh() {
    let [mut stopped, mut restarted] = [(); 2].map(|()| Simulation::new(&model()).unwrap());
    stopped.step(&mut ()).unwrap();
    let outcome = stopped.stop(&mut ()).unwrap();
    assert_eq!((outcome.end, outcome.time), (End::Stopped, 1.0));
    restarted.step(&mut ()).unwrap();
    restarted.restart().unwrap();
    assert_eq!(restarted.run(&mut ()).unwrap(), in_one_process(&model()).outcome);
}

#[test]
fn stopping_after_the_step_that_failed_gives_the_failure() {
    let text = "actors.a.code = 'propose(\"e\") error(\"planned\")'
        actors.b.code = 'function finish() record(\"last\", 1) end delay(5)'";
    let model = Loader::text(text).load().unwrap();
    let (mut simulation, mut transcript) = (Simulation::new(&model).unwrap(), Transcript::default());
    assert_eq!(simulation.step(&mut transcript).unwrap(), Progress::Paused);
    assert_eq!(
        Run { outcome: simulation.stop(&mut transcript).unwrap(), transcript },
        in_one_process(&model)
    );
}
