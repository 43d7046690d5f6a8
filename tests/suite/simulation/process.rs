//! Directors and workers as simulated processes: each is a task that runs the real loop.

use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use tokio::sync::{Notify, mpsc};
use tryst::Interrupt;
use tryst_cluster::delivery::{Delivery, DirectorInput};
use tryst_cluster::director::{Assignment, Batcher, DELIVERY_INTERVAL, Saving};
use tryst_cluster::machine::Process;
use tryst_common::model::{ActorId, NodeId};
use tryst_common::progress::Progress;
use tryst_common::wire::{Address, Epoch};
use tryst_runtime::child::Fault;
use tryst_runtime::meters::{Meter, Readings};
use tryst_runtime::model::ModelInternals;
use tryst_runtime::sockets::Routes;
use tryst_runtime::tunnel::MemberId;
use tryst_runtime::watch::Watcher;
use tryst_runtime::worker_loop::{Settings, Worker};

use super::cluster::Cluster;
use super::transport::SimulatedTransport;
use super::world::Host;

const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);

/// What a process shares with its member, its peers' connections and the faults.
pub struct ProcessState {
    pub host: Host,
    /// Takes the frames that arrive for the process.
    pub inbox: mpsc::UnboundedSender<Vec<u8>>,
    /// Closes when the member drops the process.
    pub to_member: mpsc::UnboundedSender<Result<Delivery, Fault>>,
    pub meter: Meter,
    interrupt: Interrupt,
    pub kill: Notify,
    /// Breaks one of the connections that come in.
    pub reset_connection: Notify,
}

impl ProcessState {
    pub fn report_fault(&self, why: &str) {
        self.to_member.send(Err(Fault::new(why))).ok();
    }
}

/// A member's handle on its process. Dropping it ends the process.
pub struct Child {
    cluster: Rc<Cluster>,
    key: (MemberId, Epoch),
    state: Rc<ProcessState>,
    from_process: mpsc::UnboundedReceiver<Result<Delivery, Fault>>,
}

impl Child {
    pub fn director(cluster: &Rc<Cluster>, epoch: Epoch, routes: Routes, input: DirectorInput) -> Self {
        Self::start(cluster, epoch, Address::Coordinator, routes, |transport| run_director(transport, input))
    }

    pub fn worker(cluster: &Rc<Cluster>, epoch: Epoch, routes: Routes, id: NodeId) -> Self {
        Self::start(cluster, epoch, Address::Node(id), routes, |transport| run_worker(transport, id))
    }

    fn start<Main: Future<Output = ()> + 'static>(
        cluster: &Rc<Cluster>,
        epoch: Epoch,
        own: Address,
        routes: Routes,
        main: impl FnOnce(SimulatedTransport) -> Main,
    ) -> Self {
        let member = routes.members[&own].0;
        let (inbox, frames) = mpsc::unbounded_channel();
        let (to_member, from_process) = mpsc::unbounded_channel();
        let state = Rc::new(ProcessState {
            host: Cluster::host_of(member),
            inbox,
            to_member,
            meter: Meter::default(),
            interrupt: Interrupt::default(),
            kill: Notify::new(),
            reset_connection: Notify::new(),
        });
        let earlier = cluster.processes.borrow_mut().insert((member, epoch), state.clone());
        assert!(earlier.is_none(), "a member has two processes for the epoch {epoch}");
        let main = main(SimulatedTransport::new(cluster.clone(), state.clone(), epoch, own, routes, frames));
        let process = state.clone();
        cluster.world.spawn(state.host, async move {
            tokio::select! {
                biased;
                () = process.to_member.closed() => {}
                () = process.kill.notified() => process.report_fault("a process died"),
                () = main => panic!("a process must wait for its member to end it"),
            }
        });
        Self { cluster: cluster.clone(), key: (member, epoch), state, from_process }
    }
}

impl Process for Child {
    async fn listen(&mut self, mut on_heartbeat: impl FnMut(Readings) -> bool) -> Result<Delivery, Fault> {
        loop {
            if on_heartbeat(self.state.meter.take()) {
                self.state.interrupt.raise();
            }
            if let Some(message) =
                self.cluster.world.within(HEARTBEAT_INTERVAL, self.from_process.recv()).await
            {
                return message.expect("the state keeps the sender");
            }
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.cluster.processes.borrow_mut().remove(&self.key);
    }
}

async fn run_director(
    mut transport: SimulatedTransport,
    DirectorInput { submission, checkpoint, run, .. }: DirectorInput,
) {
    let cluster = transport.cluster.clone();
    let process = transport.process.clone();
    let world = &cluster.world;
    let test_run =
        cluster.runs.iter().find(|run| run.submission == submission).expect("a damaged submission");
    let output = Batcher::new(&run, test_run.batch_bytes, |delivery| {
        process.to_member.send(Ok(delivery)).ok();
        Ok(())
    });
    let watcher = &mut RandomWatcher(world.random().fork());
    test_run.restores.update(|count| count + u32::from(checkpoint.is_some()));
    let saving = Saving {
        stored: checkpoint,
        key: cluster.config.key,
        piece_size: cluster.storage.piece_size.max(1 << 12),
        uptime: &|| world.now(),
    };
    let assignment =
        Assignment { saving, run: &run, model: &test_run.case.model, placement: test_run.placement, watcher };
    let directing = async {
        let date = || world.now().as_millis() as u64;
        assignment.direct(&mut transport, &process.interrupt, output.clone(), date).await.unwrap();
    };
    let timer = async {
        for intervals in 1.. {
            world.sleep(DELIVERY_INTERVAL).await;
            output.end_interval(intervals).unwrap();
        }
    };
    futures_util::future::join(directing, timer).await;
}

async fn run_worker(transport: SimulatedTransport, id: NodeId) {
    let cluster = transport.cluster.clone();
    let interrupt = transport.process.interrupt.clone();
    let worker = Worker::join(transport, 1).await.unwrap();
    // Each random model has kinds of its own.
    let mut models = cluster.runs.iter().map(|run| &run.case.model);
    let model = models.find(|model| model.spec().name == worker.model().name).unwrap();
    // The models are small, so only a short slice lets messages arrive in the middle of a rung.
    let slice = [1, 2, 3, 4096][cluster.world.random().usize(..4)];
    let settings =
        Settings { id, kinds: model.kinds(), interrupt, script_memory: model.script_memory(), slice };
    worker.serve(settings).await.unwrap();
}

/// Asks now and then which actors are busy, so that those messages mix with a run's own.
struct RandomWatcher(Rng);

impl Watcher for RandomWatcher {
    fn on_slow_placement(&mut self, _: &str) {}

    fn on_progress(&mut self, _: &Progress) -> bool {
        self.0.u8(..32) == 0
    }

    fn on_busy_actors(&mut self, _: Vec<ActorId>) {}
}
