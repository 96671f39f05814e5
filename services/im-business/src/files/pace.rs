//! How fast, and how many at once, each user may upload to this instance.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use im_core::limits::{Meter, Rate};
use im_proto::v1::{Error, ErrorCode};
use parking_lot::Mutex;

const PER_USER: usize = 8;
/// Each holds up to one part in memory.
const IN_ALL: usize = 256;

#[derive(Default)]
pub(super) struct Pace(Mutex<State>);

#[derive(Default)]
struct State {
    users: HashMap<String, (Meter, usize)>,
    uploads: usize,
}

/// An upload in progress.
pub(super) struct Turn<'a>(&'a Pace, &'a str);

impl State {
    fn user(&mut self, user: &str) -> &mut (Meter, usize) {
        self.users.entry(user.to_owned()).or_insert_with(|| (Meter::full(Instant::now()), 0))
    }
}

impl Pace {
    pub fn begin<'a>(&'a self, user: &'a str) -> Result<Turn<'a>, Error> {
        let mut state = self.0.lock();
        if state.uploads >= IN_ALL {
            return Err(Error::busy());
        }
        if state.user(user).1 >= PER_USER {
            return Err(
                Error::new(ErrorCode::RateLimited, "too many uploads at once").retry_after(Duration::from_secs(1))
            );
        }
        state.user(user).1 += 1;
        state.uploads += 1;
        Ok(Turn(self, user))
    }

    /// Returns how long to wait before taking more.
    pub fn spend(&self, user: &str, bytes: usize, per_second: u32) -> Duration {
        let (mut state, rate, now) = (self.0.lock(), Rate::per_second(per_second, per_second), Instant::now());
        let (meter, _) = state.user(user);
        meter.spend(bytes as u64, rate, now);
        meter.wait(0, rate, now)
    }

    pub fn sweep(&self) {
        let now = Instant::now();
        self.0.lock().users.retain(|_, (meter, uploads)| *uploads > 0 || !meter.is_full(now));
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        state.user(self.1).1 -= 1;
        state.uploads -= 1;
    }
}
