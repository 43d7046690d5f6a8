//! Runs a model on the test network, saves it at random instants, and often moves it to other nodes there.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use tryst::Model;
use tryst_common::saved::SavedRun;
use tryst_common::setup::Setup;
use tryst_common::wire::Address;
use tryst_coordinator::Placement;
use tryst_runtime::model::ModelInternals;

use super::parties::Parties;
use super::{Network, Run, Transcript};

/// What has become of a run's checkpoints.
#[derive(Default)]
pub struct Tally {
    pub restored: u64,
    /// Why the others could not be taken.
    pub refusals: Vec<String>,
}

/// Insists that a run with checkpoints gives all that the `undisturbed` one has.
pub fn check_checkpoints(model: &Model, undisturbed: &Run, seed: u64, tally: &mut Tally) {
    let skips_events = seed % 2 == 1;
    let mut traveller = Traveller { model, random: Rng::with_seed(seed), gap: 4, tally };
    let run = traveller.run(Transcript { skips_events, ..Transcript::default() });
    let mut expected = Transcript { skips_events, ..undisturbed.transcript.clone() };
    expected.events.retain(|_| !skips_events);
    assert_eq!(
        (&run.outcome, &run.transcript),
        (&undisturbed.outcome, &expected),
        "seed {seed}, with checkpoints"
    );
}

struct Traveller<'a> {
    model: &'a Model,
    random: Rng,
    /// The most moves of the network until the next checkpoint. It grows, so that a long run does not take too many.
    gap: u64,
    tally: &'a mut Tally,
}

impl Traveller<'_> {
    fn place(&mut self, saved: Option<SavedRun>, transcript: &Transcript) -> Setup {
        let placements = [Placement::Auto, Placement::RoundRobin, Placement::Random(self.random.u64(..))];
        let mut setup = self.model.place(placements[self.random.usize(..3)], self.random.u32(1..=4));
        setup.list_events(!transcript.skips_events);
        Setup { saved: saved.map(Arc::new), ..setup }
    }

    fn run(&mut self, mut transcript: Transcript) -> Run {
        let mut setup = self.place(None, &transcript);
        loop {
            let at_start = transcript.clone();
            let parties = Parties::of_setup(self.model, &setup);
            let mut network = Network { links: BTreeMap::new(), parties, random: self.random.fork() };
            if let Some(saved) = self.go_on(&mut network, &mut transcript) {
                self.tally.restored += 1;
                setup = self.place(Some(saved), &transcript);
                continue;
            }
            let director = network.parties.director;
            assert_eq!(director.refusal_to_restore(), None);
            if let Some((end, islands)) = director.overshot_end().zip(setup.islands.as_mut()) {
                islands.known_end = Some(end);
                transcript = at_start;
                continue;
            }
            let mut outcome = director.finish(&mut transcript).unwrap();
            outcome.remote_transfers = 0;
            return Run { outcome, transcript };
        }
    }

    /// Runs to the end, or to a checkpoint from which the run is to go on elsewhere.
    fn go_on(&mut self, network: &mut Network, transcript: &mut Transcript) -> Option<SavedRun> {
        for node in 0..network.parties.nodes.len() as u32 {
            let sent = network.parties.take_sent(Address::Node(node));
            network.post(sent);
        }
        let mut moves_left = self.random.u64(..self.gap);
        while !network.parties.director.is_over() {
            let director = &mut network.parties.director;
            if let Some(reached) = director.take_reached() {
                self.gap = self.gap.saturating_mul(2);
                moves_left = self.random.u64(..self.gap);
                match reached.state {
                    Ok(saved) if self.random.u8(..3) > 0 => return Some(saved),
                    Ok(_) => {}
                    Err(why) => self.tally.refusals.push(why),
                }
                director.resume(transcript).unwrap();
                continue;
            }
            if moves_left == 0 {
                director.save_soon();
            }
            moves_left = moves_left.wrapping_sub(1);
            let sent = network.parties.take_sent(Address::Coordinator);
            network.post(sent);
            let picked = network.pick_move().expect("quiescence was never declared");
            let party = network.make(picked, transcript);
            if party != Address::Coordinator {
                let sent = network.parties.take_sent(party);
                network.post(sent);
            }
        }
        None
    }
}
