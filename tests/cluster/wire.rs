//! A TCP relay between a test's own processes, which can be cut or slowed, and which keeps what crossed it.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

const KEPT: usize = 2000;

#[derive(Clone, Default)]
pub struct Wire {
    pub address: String,
    is_cut: Arc<AtomicBool>,
    /// Bytes a second. A connection holds the lock while its bytes cross, so all share the rate.
    rate: Arc<Mutex<Option<u32>>>,
    /// The first bytes that each connection sent.
    openings: Arc<Mutex<Vec<Vec<u8>>>>,
}

impl Wire {
    pub fn to(target: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let wire = Self { address: listener.local_addr().unwrap().to_string(), ..Self::default() };
        let own = wire.clone();
        thread::spawn(move || {
            for (near, far) in listener
                .incoming()
                .flatten()
                .filter_map(|near| Some((near, TcpStream::connect(&target).ok()?)))
            {
                let mut openings = own.openings.lock().unwrap();
                own.carry(&near, &far, Some(openings.len()));
                own.carry(&far, &near, None);
                openings.push(Vec::new());
            }
        });
        wire
    }

    fn carry(&self, from: &TcpStream, to: &TcpStream, kept_as: Option<usize>) {
        let (wire, mut from, mut to) = (self.clone(), from.try_clone().unwrap(), to.try_clone().unwrap());
        to.set_nodelay(true).unwrap();
        thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                // As in TCP, a cut holds bytes up and loses none.
                while wire.is_cut.load(Ordering::Relaxed) {
                    thread::sleep(Duration::from_millis(20));
                }
                if let Some(number) = kept_as {
                    let kept = &mut wire.openings.lock().unwrap()[number];
                    kept.extend(buffer[..length].iter().take(KEPT - kept.len()));
                }
                if let Some(rate) = &*wire.rate.lock().unwrap() {
                    thread::sleep(Duration::from_secs(length as u64) / *rate);
                }
                if to.write_all(&buffer[..length]).is_err() {
                    break;
                }
            }
            to.shutdown(Shutdown::Both).ok();
        });
    }

    pub fn set_cut(&self, is_cut: bool) {
        self.is_cut.store(is_cut, Ordering::Relaxed);
    }

    pub fn limit(&self, bytes_a_second: u32) {
        *self.rate.lock().unwrap() = Some(bytes_a_second);
    }

    pub fn openings(&self) -> Vec<Vec<u8>> {
        self.openings.lock().unwrap().clone()
    }
}
