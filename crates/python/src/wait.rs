//! The object that an actor awaits, and the resuming of coroutines.
//!
//! The type is made by hand, since PyO3 has no `am_send`. Without that slot, each wait that has a result would end by
//! raising `StopIteration`, which takes longer than the wait itself.

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::task::Poll;

use anyhow::{Context, Result, anyhow};
use pyo3::exceptions::PyStopIteration;
use pyo3::ffi::{self, PyObject, PySendResult};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use tryst_common::model::ActorId;

use crate::operation::{Attempt, Operation};
use crate::state::running;

#[repr(C)]
struct Object {
    head: PyObject,
    wait: Wait,
}

/// An operation that begins when it is awaited. Until then it can also be made a branch of a choice.
pub struct Wait {
    pub owner: ActorId,
    pub operation: Operation,
    attempt: RefCell<Attempt>,
    /// It has been awaited, or made a branch or a task.
    pub is_used: Cell<bool>,
}

static TYPE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();

#[inline]
fn wait_type(py: Python) -> PyResult<*mut ffi::PyTypeObject> {
    let make = || {
        let slot = |slot, function: *const ()| ffi::PyType_Slot { slot, pfunc: function as *mut c_void };
        let mut slots = [
            slot(ffi::Py_tp_dealloc, dealloc as _),
            slot(ffi::Py_am_await, ffi::PyObject_SelfIter as _),
            slot(ffi::Py_tp_iter, ffi::PyObject_SelfIter as _),
            slot(ffi::Py_tp_iternext, next as _),
            slot(ffi::Py_am_send, send as _),
            ffi::PyType_Slot::default(),
        ];
        let mut spec = ffi::PyType_Spec {
            name: c"tryst.Wait".as_ptr(),
            basicsize: size_of::<Object>() as c_int,
            itemsize: 0,
            flags: (ffi::Py_TPFLAGS_DISALLOW_INSTANTIATION | ffi::Py_TPFLAGS_IMMUTABLETYPE) as _,
            slots: slots.as_mut_ptr(),
        };
        // SAFETY: each slot has a function of its signature, the list ends with an empty one, and the name is static.
        unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyType_FromSpec(&mut spec)) }.map(Bound::unbind)
    };
    Ok(TYPE.get_or_try_init(py, make)?.as_ptr().cast())
}

impl Wait {
    #[inline]
    pub fn make(py: Python, owner: ActorId, operation: Operation) -> Result<Py<PyAny>> {
        let wait = Self { owner, operation, attempt: RefCell::default(), is_used: Cell::new(false) };
        // SAFETY: the type's objects have the size of `Object`, and nothing reads this one before it is written.
        unsafe {
            let object = Bound::from_owned_ptr_or_err(py, ffi::PyType_GenericAlloc(wait_type(py)?, 0))?;
            (&raw mut (*object.as_ptr().cast::<Object>()).wait).write(wait);
            Ok(object.unbind())
        }
    }

    /// The wait that an object is, if it is one.
    pub fn of<'a>(object: &'a Bound<PyAny>) -> Option<&'a Self> {
        let is_wait = wait_type(object.py()).is_ok_and(|own| object.get_type_ptr() == own);
        // SAFETY: only `make` makes objects of this type. Python's lock keeps other threads out while a borrow is used.
        is_wait.then(|| unsafe { &(*object.as_ptr().cast::<Object>()).wait })
    }

    #[inline]
    fn poll(&self, py: Python) -> PyResult<Poll<Py<PyAny>>> {
        running(self.owner, |state| {
            self.is_used.set(true);
            let mut attempt = self.attempt.try_borrow_mut().ok().context("a wait cannot await itself")?;
            Ok(attempt.advance(py, state, &self.operation))
        })?
    }
}

/// # Safety
/// `object` must be a wait, and the thread must hold Python's lock.
#[inline]
unsafe fn poll_object(object: *mut PyObject) -> Result<Poll<Py<PyAny>>, ()> {
    // SAFETY: the caller vouches for both.
    let (py, wait) = unsafe { (Python::assume_attached(), &(*object.cast::<Object>()).wait) };
    let polled = catch_unwind(AssertUnwindSafe(|| wait.poll(py)));
    polled.unwrap_or_else(|_| Err(anyhow!("tryst panicked").into())).map_err(|error| error.restore(py))
}

unsafe extern "C" fn send(
    object: *mut PyObject,
    _: *mut PyObject,
    result: *mut *mut PyObject,
) -> PySendResult {
    // SAFETY: Python calls a slot with an object of the slot's type, its lock, and a place for the result.
    unsafe {
        let status;
        (status, *result) = match poll_object(object) {
            Ok(Poll::Ready(value)) => (PySendResult::PYGEN_RETURN, value.into_ptr()),
            Ok(Poll::Pending) => (PySendResult::PYGEN_NEXT, Python::assume_attached().None().into_ptr()),
            Err(()) => (PySendResult::PYGEN_ERROR, null_mut()),
        };
        status
    }
}

/// Some versions of Python call this in place of [`send`], as all do under a debugger.
unsafe extern "C" fn next(object: *mut PyObject) -> *mut PyObject {
    // SAFETY: as in `send`.
    let (py, polled) = unsafe { (Python::assume_attached(), poll_object(object)) };
    match polled {
        Ok(Poll::Pending) => return py.None().into_ptr(),
        Ok(Poll::Ready(value)) if !value.is_none(py) => PyStopIteration::new_err((value,)).restore(py),
        Ok(Poll::Ready(_)) | Err(()) => {}
    }
    null_mut()
}

unsafe extern "C" fn dealloc(object: *mut PyObject) {
    // SAFETY: Python calls this once, with its lock, for an object that `make` has written. Each holds a reference to its type.
    unsafe {
        let (py, own_type) = (Python::assume_attached(), ffi::Py_TYPE(object));
        let wait = &raw mut (*object.cast::<Object>()).wait;
        // An exception on its way out drops waits that would have been used.
        if !(*wait).is_used.get() && !PyErr::occurred(py) {
            report_unused(py, &*wait);
        }
        wait.drop_in_place();
        ffi::PyObject_Free(object.cast());
        ffi::Py_DECREF(own_type.cast());
    }
}

#[cold]
fn report_unused(py: Python, wait: &Wait) {
    let problem =
        format!("`{}` does nothing unless it is awaited; put `await` before it", wait.operation.name());
    running(wait.owner, |state| {
        state.fail_later(py, &problem);
        Ok(())
    })
    .ok();
}

/// Runs a coroutine or a wait until it yields, returns or raises.
#[inline]
pub fn resume<'py>(coroutine: &Bound<'py, PyAny>) -> Poll<PyResult<Bound<'py, PyAny>>> {
    let (py, mut result) = (coroutine.py(), null_mut());
    // SAFETY: the call takes any object, and gives a new reference unless it fails.
    unsafe {
        let status = ffi::PyIter_Send(coroutine.as_ptr(), ffi::Py_None(), &mut result);
        let result = Bound::from_owned_ptr_or_err(py, result);
        if status == PySendResult::PYGEN_NEXT { Poll::Pending } else { Poll::Ready(result) }
    }
}
