//! A script that has defined `fire`, as a firing actor.

use std::cell::RefCell;
use std::ffi::CStr;
use std::future::poll_fn;
use std::mem::take;
use std::rc::Rc;

use anyhow::Result;
use tryst_node::{Fire, Firing};

use super::process::ScriptProcess;

/// The executor keeps the script too, to ask where it waits and to unwind it.
pub struct ScriptFirings(pub Rc<RefCell<ScriptProcess>>);

impl ScriptFirings {
    /// A function that is not defined, or that returns nothing, says yes.
    async fn call(&self, function: &CStr, firing: &mut Firing) -> Result<bool> {
        let met = firing.partner().filter(|_| function == c"fire");
        if !self.0.borrow_mut().prepare_call(function, met)? {
            return Ok(true);
        }
        self.0.borrow().exchange.replace(Some(Box::new(take(&mut firing.exchange))));
        poll_fn(|_| self.0.borrow_mut().resume()).await?;
        let script = self.0.borrow();
        firing.exchange = script.exchange.take().map(|exchange| *exchange).unwrap_or_default();
        Ok(!script.returned_false())
    }
}

impl Fire for ScriptFirings {
    fn is_resumable(&self) -> bool {
        self.0.borrow().is_modal.get()
    }

    async fn prefire(&mut self, firing: &mut Firing) -> Result<bool> {
        self.call(c"prefire", firing).await
    }

    async fn fire(&mut self, firing: &mut Firing) -> Result<()> {
        self.call(c"fire", firing).await.map(drop)
    }

    async fn postfire(&mut self, firing: &mut Firing) -> Result<bool> {
        self.call(c"postfire", firing).await
    }
}
