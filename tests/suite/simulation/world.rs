//! Hosts, the paths between them, and their tasks, in a time of their own. A seed decides the rest.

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
const HOSTS: usize = 12;

/// One way. Faults can overlap, so they are counted.
#[derive(Default)]
pub struct Path {
    latency: Duration,
    pub cuts: Cell<i32>,
    pub jams: Cell<i32>,
}

struct Task {
    host: Host,
    future: Pin<Box<dyn Future<Output = ()>>>,
    waker: Waker,
}

struct Alarm {
    task: usize,
    woken: Arc<Mutex<Vec<usize>>>,
}

impl Wake for Alarm {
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
    tasks: RefCell<Vec<Option<Task>>>,
    woken: Arc<Mutex<Vec<usize>>>,
    timers: RefCell<BTreeMap<(Duration, u64), Waker>>,
    timers_set: Cell<u64>,
    /// What a freeze or a cut holds up.
    held: RefCell<Vec<Waker>>,
    pub freezes: [Cell<i32>; HOSTS],
    pub paths: [[Path; HOSTS]; HOSTS],
}

/// Dropping it clears the timer.
struct Timer<'a>(&'a World, (Duration, u64));

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        self.0.timers.borrow_mut().remove(&self.1);
    }
}

impl World {
    pub fn new(mut random: Rng) -> Self {
        let mut world = Self::default();
        for path in world.paths.as_flattened_mut() {
            path.latency = Duration::from_micros([10, 80, 640][random.usize(..3)]);
        }
        Self { random: random.into(), ..world }
    }

    pub fn now(&self) -> Duration {
        self.now.get()
    }

    /// How often a task has had a turn.
    pub fn steps(&self) -> u64 {
        self.steps.get()
    }

    pub fn random(&self) -> RefMut<'_, Rng> {
        self.random.borrow_mut()
    }

    pub fn spawn(&self, host: Host, future: impl Future<Output = ()> + 'static) {
        let mut tasks = self.tasks.borrow_mut();
        let waker = Waker::from(Arc::new(Alarm { task: tasks.len(), woken: self.woken.clone() }));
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
        if self.freezes[task.host].get() > 0 {
            self.held.borrow_mut().push(task.waker.clone());
        } else if task.future.as_mut().poll(&mut Context::from_waker(&task.waker)).is_ready() {
            return;
        }
        self.tasks.borrow_mut()[number] = Some(task);
    }

    /// Tasks refer to their world, which would keep both alive.
    pub fn end(&self) {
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

    /// Raises the counts of faults for a while.
    pub async fn hold(&self, counts: &[&Cell<i32>], duration: Duration) {
        counts.iter().for_each(|count| count.update(|faults| faults + 1));
        self.sleep(duration).await;
        counts.iter().for_each(|count| count.update(|faults| faults - 1));
        self.held.take().into_iter().for_each(Waker::wake);
    }

    pub fn is_open(&self, from: Host, to: Host) -> bool {
        self.paths[from][to].cuts.get() == 0
    }

    /// When something that is sent now arrives, unless the path is cut.
    pub fn due(&self, from: Host, to: Host) -> Duration {
        let path = &self.paths[from][to];
        let usual = if path.jams.get() > 0 { Duration::from_millis(400) } else { path.latency };
        self.now() + usual * self.random().u32(1..16) / 8
    }

    /// As in TCP, a cut holds things up and loses none.
    pub async fn arrive(&self, from: Host, to: Host, due: Duration) {
        self.sleep_until(due).await;
        poll_fn(|context| {
            if self.is_open(from, to) {
                return Poll::Ready(());
            }
            self.held.borrow_mut().push(context.waker().clone());
            Poll::Pending
        })
        .await;
    }

    pub async fn travel(&self, from: Host, to: Host) {
        self.arrive(from, to, self.due(from, to)).await;
    }

    pub async fn within<T>(&self, patience: Duration, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            done = work => Some(done),
            () = self.sleep(patience) => None,
        }
    }
}
