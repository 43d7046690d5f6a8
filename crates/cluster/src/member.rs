//! The life of a coordinator or a node, from registering in etcd to leaving it.

use crate::config::Role;
use crate::daemon::Daemon;
use crate::machine::Machine;
use crate::{coordinator, node};

/// Plays the daemon's role until it has been told to stop and has drained.
///
/// `signalled` waits for the next request to stop. After the first the member takes no new work, and after a
/// second it gives up the work that it has.
pub async fn serve(daemon: &Daemon<impl Machine>, signalled: impl AsyncFnMut()) {
    let role = daemon.member.borrow().role;
    tokio::select! {
        biased;
        never = daemon.stay_registered() => never,
        () = daemon.shut_down_on(signalled) => {}
        () = coordinator::serve(daemon), if role == Role::Coordinator => {}
        () = node::serve(daemon), if role == Role::Node => {}
        never = coordinator::watch_storage(daemon), if role == Role::Coordinator => never,
        never = daemon.store.keep_current() => never,
    }
    daemon.deregister().await;
}
