//! Simulated hosts, the paths between them, and an executor for their tasks in virtual time.
//!
//! A seed decides which woken task runs next, and how long each message takes.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use fastrand::Rng;

pub type Host = usize;

/// The test itself runs here. No fault reaches it.
pub const OUTSIDE: Host = 0;
pub const ETCD: Host = 1;
pub const CLIENT: Host = 2;
pub const FIRST_MEMBER: Host = 3;
pub const HOSTS: usize = 12;

/// How many faults of one kind are in force at one place. Faults can overlap, so a flag would not do.
#[derive(Default)]
pub struct FaultCount(Cell<u32>);

impl FaultCount {
    /// [`World::mend`] undoes this.
    pub fn add(&self) {
        self.0.update(|faults| faults + 1);
    }

    pub fn any(&self) -> bool {
        self.0.get() > 0
    }
}

/// The way from one host to another, in one direction.
#[derive(Default)]
pub struct Path {
    latency: Duration,
    pub cuts: FaultCount,
    pub slowdowns: FaultCount,
}

struct Task {
    host: Host,
    future: Pin<Box<dyn Future<Output = ()>>>,
    waker: Waker,
}

struct TaskWaker {
    task: usize,
    woken: Arc<Mutex<Vec<usize>>>,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        // Kept sorted, since tokio's channels wake in an order that no seed decides.
        let mut woken = self.woken.lock().unwrap();
        if let Err(place) = woken.binary_search(&self.task) {
            woken.insert(place, self.task);
        }
    }
}

#[derive(Default)]
pub struct World {
    now: Cell<Duration>,
    steps: Cell<u64>,
    random: RefCell<Rng>,
    /// By number. A task that has ended, or is being polled, is `None`.
    tasks: RefCell<Vec<Option<Task>>>,
    /// The numbers of the tasks that are ready to be polled.
    woken: Arc<Mutex<Vec<usize>>>,
    /// By their due time, and then by the order in which they were set.
    timers: RefCell<BTreeMap<(Duration, u64), Waker>>,
    timers_set: Cell<u64>,
    /// The tasks that wait for some fault to be mended.
    held: RefCell<Vec<Waker>>,
    pub freezes: [FaultCount; HOSTS],
    /// By sender, and then by receiver.
    pub paths: [[Path; HOSTS]; HOSTS],
}

/// Removes its entry from the world's timers when it is dropped.
struct Timer<'a>(&'a World, (Duration, u64));

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        self.0.timers.borrow_mut().remove(&self.1);
    }
}

impl World {
    /// Each path's usual latency is drawn from `latencies`, in microseconds.
    pub fn new(mut random: Rng, latencies: &[u64]) -> Self {
        let mut world = Self::default();
        for path in world.paths.as_flattened_mut() {
            path.latency = Duration::from_micros(*random.choice(latencies).unwrap());
        }
        Self { random: random.into(), ..world }
    }

    pub fn now(&self) -> Duration {
        self.now.get()
    }

    /// How many turns the tasks have had so far.
    pub fn steps(&self) -> u64 {
        self.steps.get()
    }

    pub fn random(&self) -> RefMut<'_, Rng> {
        self.random.borrow_mut()
    }

    pub fn spawn(&self, host: Host, future: impl Future<Output = ()> + 'static) {
        let mut tasks = self.tasks.borrow_mut();
        let waker = Waker::from(Arc::new(TaskWaker { task: tasks.len(), woken: self.woken.clone() }));
        waker.wake_by_ref();
        tasks.push(Some(Task { host, future: Box::pin(future), waker }));
    }

    /// Gives one task a turn, or else moves time to the next timer.
    pub fn step(&self) {
        let mut woken = self.woken.lock().unwrap();
        if woken.is_empty() {
            drop(woken);
            let ((due, _), waker) = self.timers.borrow_mut().pop_first().expect("nothing can happen");
            self.now.set(due);
            return waker.wake();
        }
        let place = self.random().usize(..woken.len());
        let number = woken.remove(place);
        drop(woken);
        let Some(mut task) = self.tasks.borrow_mut()[number].take() else { return };
        self.steps.update(|steps| steps + 1);
        if self.freezes[task.host].any() {
            self.held.borrow_mut().push(task.waker.clone());
        } else if task.future.as_mut().poll(&mut Context::from_waker(&task.waker)).is_ready() {
            return;
        }
        self.tasks.borrow_mut()[number] = Some(task);
    }

    /// Drops all tasks. They refer to their world, so neither would be freed otherwise.
    pub fn shut_down(&self) {
        drop(self.tasks.take());
    }

    pub async fn sleep(&self, duration: Duration) {
        self.sleep_until(self.now() + duration).await;
    }

    async fn sleep_until(&self, due: Duration) {
        let mut timer = None;
        poll_fn(|context| {
            if self.now() >= due {
                return Poll::Ready(());
            }
            timer.get_or_insert_with(|| {
                let key = (due, self.timers_set.replace(self.timers_set.get() + 1));
                self.timers.borrow_mut().insert(key, context.waker().clone());
                Timer(self, key)
            });
            Poll::Pending
        })
        .await;
    }

    /// Ends one of the counted faults.
    pub fn mend(&self, faults: &FaultCount) {
        faults.0.update(|count| count.checked_sub(1).expect("no such fault is in force"));
        for waker in self.held.take() {
            waker.wake();
        }
    }

    /// Waits until none of the counted faults is in force.
    pub async fn until_mended(&self, faults: &FaultCount) {
        poll_fn(|context| {
            if !faults.any() {
                return Poll::Ready(());
            }
            self.held.borrow_mut().push(context.waker().clone());
            Poll::Pending
        })
        .await;
    }

    pub fn is_open(&self, from: Host, to: Host) -> bool {
        !self.paths[from][to].cuts.any()
    }

    /// When something that is sent now arrives, unless the path is cut.
    pub fn due(&self, from: Host, to: Host) -> Duration {
        let path = &self.paths[from][to];
        let usual = if path.slowdowns.any() { Duration::from_millis(400) } else { path.latency };
        self.now() + usual * self.random().u32(1..16) / 8
    }

    /// Waits for something that is due at that time. As in TCP, a cut delays it and does not lose it.
    pub async fn arrive(&self, from: Host, to: Host, due: Duration) {
        self.sleep_until(due).await;
        self.until_mended(&self.paths[from][to].cuts).await;
    }

    /// Waits for as long as something that is sent now takes to arrive.
    pub async fn travel(&self, from: Host, to: Host) {
        self.arrive(from, to, self.due(from, to)).await;
    }

    pub async fn within<T>(&self, timeout: Duration, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            done = work => Some(done),
            () = self.sleep(timeout) => None,
        }
    }
}
