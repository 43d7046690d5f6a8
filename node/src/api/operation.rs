//! The future behind each of a Rust actor's waiting calls.
//!
//! An operation begins when it is made, not when it is first polled. Its arguments then go to the kernel
//! in registers, and the first poll knows the answer without borrowing the kernel again.

use std::mem::{ManuallyDrop, replace};
use std::pin::Pin;
use std::task::{Context, Poll};

use anyhow::{Error, Result};

use super::process::ProcessHandle;
use crate::kernel::{Fuel, Kernel, NotBegun, Pass, Pid, unawaited};

/// Collects the result of an operation that has ended.
pub(super) trait Collect {
    type Result;

    fn collect(&self, kernel: &mut Kernel, pid: Pid) -> Self::Result;

    #[inline(always)]
    fn borrow_and_collect(&self, process: &ProcessHandle) -> Self::Result {
        process.with_kernel(
            #[inline(always)]
            |kernel, pid| self.collect(kernel, pid),
        )
    }
}

impl<T, F: Fn(&mut Kernel, Pid) -> T> Collect for F {
    type Result = T;

    #[inline(always)]
    fn collect(&self, kernel: &mut Kernel, pid: Pid) -> T {
        self(kernel, pid)
    }
}

/// For an operation that has no result, and so need not borrow the kernel to get one.
pub(super) struct NoResult;

impl Collect for NoResult {
    type Result = ();

    #[inline(always)]
    fn collect(&self, _: &mut Kernel, _: Pid) {}

    #[inline(always)]
    fn borrow_and_collect(&self, _: &ProcessHandle) {}
}

/// `Begin` spends the fuel, starts the operation in the kernel and says whether it has to wait. `Outcome`
/// collects its result.
pub(super) struct Operation<'a, Begin, Outcome> {
    process: &'a ProcessHandle,
    /// Dropped by hand, so that the usual stages cost no call of a destructor.
    stage: ManuallyDrop<Stage<Begin>>,
    outcome: Outcome,
}

enum Stage<Begin> {
    /// Only the kernel knows whether the wait has ended.
    Polled,
    /// The process waits, and the first poll is to suspend it.
    Waiting,
    /// The operation needed no wait, and the first poll is to collect its result.
    Complete,
    /// The process has no fuel, so the operation begins when it is resumed.
    OutOfFuel(Box<Begin>),
    Failed(Error),
}

impl<Begin: FnOnce(&mut Kernel, Pid, Fuel) -> Result<bool>> Stage<Begin> {
    #[inline(always)]
    fn begin(kernel: &mut Kernel, pid: Pid, begin: Begin) -> Self {
        let fuel = match kernel.admit_operation(pid) {
            Ok(fuel) => fuel,
            Err(NotBegun::Unawaited) if kernel.pass() == Pass::Resuming => return Self::Waiting,
            Err(NotBegun::Unawaited) => return Self::Failed(unawaited()),
            Err(NotBegun::OutOfFuel) => return Self::OutOfFuel(Box::new(begin)),
        };
        match begin(kernel, pid, fuel) {
            Ok(true) => Self::Waiting,
            Ok(false) => Self::Complete,
            Err(error) => Self::Failed(error),
        }
    }

    /// Polls an operation that has failed or has had to wait for fuel.
    #[cold]
    #[inline(never)]
    fn poll_unusual(&mut self, process: &ProcessHandle) -> Poll<Result<()>> {
        loop {
            match replace(self, Self::Polled) {
                Self::Polled | Self::Waiting => return Poll::Pending,
                Self::Complete => return Poll::Ready(Ok(())),
                Self::Failed(error) => return Poll::Ready(Err(error)),
                Self::OutOfFuel(begin) if process.with_kernel(|kernel, pid| kernel.is_waiting(pid)) => {
                    *self = Self::OutOfFuel(begin);
                    return Poll::Pending;
                }
                Self::OutOfFuel(begin) => {
                    *self = process.with_kernel(|kernel, pid| Self::begin(kernel, pid, *begin));
                }
            }
        }
    }
}

impl<Begin> Stage<Begin> {
    /// Drops an operation that was not awaited. The actor's next operation, or its end, then fails.
    #[cold]
    #[inline(never)]
    fn abandon(&mut self, process: &ProcessHandle) {
        if let Self::Complete = replace(self, Self::Polled) {
            process.with_kernel(|kernel, pid| *kernel.is_unawaited(pid) = true);
        }
    }
}

impl<'a, Begin: FnOnce(&mut Kernel, Pid, Fuel) -> Result<bool>, Outcome> Operation<'a, Begin, Outcome> {
    #[inline(always)]
    pub fn begin(process: &'a ProcessHandle, begin: Begin, outcome: Outcome) -> Self {
        let stage = process.with_kernel(
            #[inline(always)]
            |kernel, pid| Stage::begin(kernel, pid, begin),
        );
        Self { process, stage: ManuallyDrop::new(stage), outcome }
    }
}

impl<Begin, Outcome> Drop for Operation<'_, Begin, Outcome> {
    #[inline(always)]
    fn drop(&mut self) {
        if !matches!(*self.stage, Stage::Polled) {
            self.stage.abandon(self.process);
        }
    }
}

impl<Begin, Outcome> Unpin for Operation<'_, Begin, Outcome> {}

impl<Begin, Outcome> Future for Operation<'_, Begin, Outcome>
where
    Begin: FnOnce(&mut Kernel, Pid, Fuel) -> Result<bool>,
    Outcome: Collect,
{
    type Output = Result<Outcome::Result>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, _: &mut Context) -> Poll<Self::Output> {
        let Self { process, stage, outcome } = self.get_mut();
        // A `match` would become a jump table, which takes more instructions.
        if let Stage::Complete = **stage {
            *stage = ManuallyDrop::new(Stage::Polled);
        } else if let Stage::Waiting = **stage {
            *stage = ManuallyDrop::new(Stage::Polled);
            return Poll::Pending;
        } else if let Stage::Polled = **stage {
            return process.with_kernel(
                #[inline(always)]
                |kernel, pid| {
                    std::task::ready!(kernel.poll_operation(pid))?;
                    Poll::Ready(Ok(outcome.collect(kernel, pid)))
                },
            );
        } else {
            std::task::ready!(stage.poll_unusual(process))?;
        }
        Poll::Ready(Ok(outcome.borrow_and_collect(process)))
    }
}
