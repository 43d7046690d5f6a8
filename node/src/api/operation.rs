//! A Rust actor's operation. It begins when it is made, which keeps its arguments in registers; as a
//! future it waits for the end, and collects the outcome.

use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::task::{Context, Poll};

use anyhow::{Error, Result};

use super::Actor;
use crate::kernel::{Kernel, Pid};

pub(super) struct Operation<'a, Begin, Outcome> {
    actor: &'a Actor,
    /// Why it has not begun.
    hitch: ManuallyDrop<Option<Box<Hitch<Begin>>>>,
    outcome: Outcome,
}

enum Hitch<Begin> {
    AwaitsFuel(Begin),
    Refused(Error),
}

#[cold]
pub fn unawaited() -> Error {
    Error::msg("it went on without waiting for an operation's end; add `.await`")
}

impl<Begin: FnOnce(&mut Kernel, Pid) -> Result<()>> Hitch<Begin> {
    #[inline(always)]
    fn attempt(kernel: &mut Kernel, pid: Pid, begin: Begin) -> Option<Box<Self>> {
        if *kernel.is_unawaited(pid) {
            return Some(Box::new(Self::Refused(unawaited())));
        } else if !kernel.take_fuel(pid) {
            kernel.wait_for_fuel(pid);
            return Some(Box::new(Self::AwaitsFuel(begin)));
        }
        *kernel.is_unawaited(pid) = true;
        let Err(error) = begin(kernel, pid) else { return None };
        *kernel.is_unawaited(pid) = false;
        Some(Box::new(Self::Refused(error)))
    }

    #[cold]
    #[inline(never)]
    fn overcome(hitch: &mut Option<Box<Self>>, kernel: &mut Kernel, pid: Pid) -> Result<()> {
        while let Some(present) = hitch.take() {
            *hitch = match *present {
                Self::Refused(error) => return Err(error),
                Self::AwaitsFuel(_) if kernel.is_waiting(pid) => {
                    *hitch = Some(present);
                    break;
                }
                Self::AwaitsFuel(begin) => Self::attempt(kernel, pid, begin),
            };
        }
        Ok(())
    }
}

impl<'a, Begin: FnOnce(&mut Kernel, Pid) -> Result<()>, Outcome> Operation<'a, Begin, Outcome> {
    #[inline(always)]
    pub fn begin(actor: &'a Actor, begin: Begin, outcome: Outcome) -> Self {
        let hitch = actor.with_kernel(
            #[inline(always)]
            |kernel, pid| Hitch::attempt(kernel, pid, begin),
        );
        Self { actor, hitch: ManuallyDrop::new(hitch), outcome }
    }
}

/// Written out so that the usual case, no hitch, costs no call.
impl<Begin, Outcome> Drop for Operation<'_, Begin, Outcome> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.hitch.is_some() {
            std::hint::cold_path();
            *self.hitch = None;
        }
    }
}

impl<Begin, Outcome> Unpin for Operation<'_, Begin, Outcome> {}

impl<T, Begin, Outcome> Future for Operation<'_, Begin, Outcome>
where
    Begin: FnOnce(&mut Kernel, Pid) -> Result<()>,
    Outcome: Fn(&mut Kernel, Pid) -> T,
{
    type Output = Result<T>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, _: &mut Context) -> Poll<Result<T>> {
        let Self { actor, hitch, outcome } = self.get_mut();
        actor.with_kernel(
            #[inline(always)]
            |kernel, pid| {
                if hitch.is_some() {
                    Hitch::overcome(hitch, kernel, pid)?;
                }
                if kernel.is_waiting(pid) {
                    return if kernel.is_troubled(pid) {
                        Poll::Ready(Err(kernel.take_trouble(pid).into()))
                    } else {
                        Poll::Pending
                    };
                }
                *kernel.is_unawaited(pid) = false;
                Poll::Ready(Ok(outcome(kernel, pid)))
            },
        )
    }
}
