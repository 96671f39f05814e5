//! Requests waiting for one worker, bounded by their weight.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use im_proto::v1::Error;
use im_runtime::metrics::Gauge;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Responder;

/// It has one or more lanes, each with a bound and batches of its own.
pub(super) struct Queue<R, T> {
    state: Mutex<State<R, T>>,
    wake: Notify,
    waiting: Gauge,
}

struct State<R, T> {
    lanes: Vec<Lane<R, T>>,
    working: bool,
}

struct Lane<R, T> {
    jobs: VecDeque<Job<R, T>>,
    weight: usize,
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
    pub weight: usize,
}

impl<R, T> Queue<R, T> {
    /// `waiting` counts its requests.
    pub fn new(lanes: usize, waiting: Gauge) -> Self {
        let lanes = std::iter::repeat_with(|| Lane { jobs: VecDeque::new(), weight: 0 }).take(lanes).collect();
        Self { state: Mutex::new(State { lanes, working: false }), wake: Notify::new(), waiting }
    }

    /// Answers "busy", and returns `false`, if the lane already weighs `limit`.
    pub fn push(&self, lane: usize, request: R, respond: Responder<T>, weight: usize, limit: usize) -> bool {
        let mut state = self.state.lock();
        let lane = &mut state.lanes[lane];
        if lane.weight >= limit {
            drop(state);
            respond(Err(Error::busy()));
            return false;
        }
        lane.weight += weight;
        lane.jobs.push_back(Job { request, respond, weight, since: Instant::now() });
        self.waiting.inc();
        if !std::mem::replace(&mut state.working, true) {
            self.wake.notify_one();
        }
        true
    }

    /// One for each lane that has requests. A request that has waited longer than `patience` is
    /// answered "busy": its asker is about to give up.
    pub async fn next_batches(&self, max_weight: usize, patience: Duration) -> Vec<Batch<R, T>> {
        loop {
            let lanes = self.take(max_weight);
            if lanes.is_empty() {
                self.wake.notified().await;
            }
            let mut batches = Vec::from_iter(lanes.into_iter().map(|jobs| Batch::new(jobs, patience)));
            batches.retain(|batch| !batch.requests.is_empty());
            if !batches.is_empty() {
                return batches;
            }
        }
    }

    fn take(&self, max_weight: usize) -> Vec<Vec<Job<R, T>>> {
        let mut state = self.state.lock();
        let waiting = state.lanes.iter_mut().filter(|lane| !lane.jobs.is_empty());
        let taken = Vec::from_iter(waiting.map(|lane| lane.take(max_weight)));
        self.waiting.dec_by(taken.iter().map(|jobs| jobs.len() as i64).sum());
        state.working = !taken.is_empty();
        taken
    }

    pub fn is_idle(&self) -> bool {
        !self.state.lock().working
    }
}

impl<R, T> Lane<R, T> {
    fn take(&mut self, max_weight: usize) -> Vec<Job<R, T>> {
        let (mut jobs, before) = (Vec::new(), self.weight);
        while before - self.weight < max_weight
            && let Some(job) = self.jobs.pop_front()
        {
            self.weight -= job.weight;
            jobs.push(job);
        }
        jobs
    }
}

impl<R, T> Batch<R, T> {
    fn new(jobs: Vec<Job<R, T>>, patience: Duration) -> Self {
        let (requests, responders) = (Vec::with_capacity(jobs.len()), Vec::with_capacity(jobs.len()));
        let (mut batch, now) = (Self { requests, responders, weight: 0 }, Instant::now());
        for job in jobs {
            if now - job.since > patience {
                (job.respond)(Err(Error::busy()));
            } else {
                batch.requests.push(job.request);
                batch.responders.push(job.respond);
                batch.weight += job.weight;
            }
        }
        batch
    }

    pub fn and(mut self, mut other: Self) -> Self {
        self.requests.append(&mut other.requests);
        self.responders.append(&mut other.responders);
        Self { weight: self.weight + other.weight, ..self }
    }

    pub fn respond(self, results: impl IntoIterator<Item = Result<T, Error>>) {
        self.responders.into_iter().zip(results).for_each(|(respond, result)| respond(result));
    }
}
