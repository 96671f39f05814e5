//! Requests waiting for one worker, bounded by their weight.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use im_proto::v1::Error;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Responder;

pub(super) struct Queue<R, T> {
    state: Mutex<State<R, T>>,
    wake: Notify,
}

struct State<R, T> {
    jobs: VecDeque<Job<R, T>>,
    weight: usize,
    working: bool,
}

struct Job<R, T> {
    request: R,
    respond: Responder<T>,
    weight: usize,
    since: Instant,
}

pub(super) struct Batch<R, T> {
    pub requests: Vec<R>,
    responders: Vec<Responder<T>>,
    /// How many left the queue for it, with those that had waited too long.
    pub taken: usize,
}

impl<R, T> Default for Queue<R, T> {
    fn default() -> Self {
        Self { state: Mutex::new(State { jobs: VecDeque::new(), weight: 0, working: false }), wake: Notify::new() }
    }
}

impl<R, T> Queue<R, T> {
    /// Answers "busy", and returns `false`, if the queue already weighs `limit`.
    pub fn push(&self, request: R, respond: Responder<T>, weight: usize, limit: usize) -> bool {
        let mut state = self.state.lock();
        if state.weight >= limit {
            drop(state);
            respond(Err(Error::busy()));
            return false;
        }
        state.weight += weight;
        state.jobs.push_back(Job { request, respond, weight, since: Instant::now() });
        if !std::mem::replace(&mut state.working, true) {
            self.wake.notify_one();
        }
        true
    }

    /// A request that has waited longer than `patience` is answered "busy": its asker is about to give up.
    pub async fn next_batch(&self, max_weight: usize, patience: Duration) -> Batch<R, T> {
        let mut batch = Batch { requests: Vec::new(), responders: Vec::new(), taken: 0 };
        loop {
            let (jobs, now) = (self.take(max_weight), Instant::now());
            if jobs.is_empty() {
                self.wake.notified().await;
            }
            for job in jobs {
                batch.taken += 1;
                if now - job.since > patience {
                    (job.respond)(Err(Error::busy()));
                } else {
                    batch.requests.push(job.request);
                    batch.responders.push(job.respond);
                }
            }
            if !batch.requests.is_empty() {
                return batch;
            }
        }
    }

    fn take(&self, max_weight: usize) -> Vec<Job<R, T>> {
        let mut state = self.state.lock();
        let (mut jobs, floor) = (Vec::new(), state.weight.saturating_sub(max_weight));
        while state.weight > floor
            && let Some(job) = state.jobs.pop_front()
        {
            state.weight -= job.weight;
            jobs.push(job);
        }
        state.working = !jobs.is_empty();
        jobs
    }

    pub fn is_idle(&self) -> bool {
        !self.state.lock().working
    }
}

impl<R, T> Batch<R, T> {
    pub fn respond(self, results: impl IntoIterator<Item = Result<T, Error>>) {
        self.responders.into_iter().zip(results).for_each(|(respond, result)| respond(result));
    }
}
