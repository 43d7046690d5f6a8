//! Proposals of Metro II events.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use tryst_common::value::Value;
use tryst_node::{Chosen, Notified, Policy, Proposal};

use crate::values::to_python;

/// An event, with the options that each has for itself.
#[derive(Clone)]
pub struct Event {
    pub name: String,
    pub after: f64,
    pub is_mapped: bool,
    pub with: Option<String>,
    pub serves: bool,
    pub terms: Value,
}

pub struct Events {
    pub list: Vec<Event>,
    pub value: Value,
    pub timeout: Option<f64>,
    pub is_several: bool,
    pub policy: Policy,
}

impl Events {
    pub(super) fn can_be_a_branch(&self) -> bool {
        self.list.len() == 1 && self.timeout.is_none() && !self.is_several
    }

    pub(super) fn proposal(&self) -> Proposal<'_> {
        let common = Proposal::new().value(self.value.clone()).timeout(self.timeout).several(self.is_several);
        self.list.iter().fold(common.policy(self.policy), |proposal, event| {
            let named = proposal.event(&event.name).after(event.after).mapped(event.is_mapped);
            named.with(event.with.as_deref()).serves(event.serves).terms(event.terms.clone())
        })
    }

    /// With `several` it is a list. Otherwise it is the one event, or None on a timeout.
    pub(super) fn result(&self, py: Python, notified: &[Notified]) -> PyResult<Py<PyAny>> {
        let mut all = notified.iter().map(|one| notified_to_python(py, one));
        match self.is_several {
            true => all.collect::<PyResult<Vec<_>>>()?.into_py_any(py),
            false => all.next().unwrap_or_else(|| Ok(py.None())),
        }
    }

    pub(super) fn result_of_branch(&self, py: Python, chosen: Chosen) -> PyResult<Py<PyAny>> {
        make_notified(py, &self.list[0].name, &chosen.value, chosen.partner.as_deref(), &Value::Nil)
    }
}

pub fn notified_to_python(py: Python, notified: &Notified) -> PyResult<Py<PyAny>> {
    make_notified(py, &notified.event, &notified.value, notified.partner.as_deref(), &notified.terms)
}

fn make_notified(
    py: Python,
    event: &str,
    value: &Value,
    partner: Option<&str>,
    terms: &Value,
) -> PyResult<Py<PyAny>> {
    static CLASS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let class = CLASS.import(py, "tryst._types", "Notified")?;
    Ok(class.call1((event, to_python(py, value)?, partner, to_python(py, terms)?))?.unbind())
}
