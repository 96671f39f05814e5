//! The handle by which the rest of the gateway reaches a connection's task.

use std::{net::IpAddr, task::Waker};

use im_proto::{UserId, v1::Close};
use parking_lot::Mutex;

use crate::outbox::Outbox;

#[derive(Debug)]
pub struct Link {
    /// Random, so unique across gateways. Never 0.
    pub id: u64,
    pub user: UserId,
    pub device: Box<str>,
    pub address: IpAddr,
    /// Unix milliseconds.
    pub since: i64,
    pub accepts_deflate: bool,
    pub state: Mutex<State>,
}

#[derive(Debug, Default)]
pub struct State {
    pub outbox: Outbox,
    /// Of the token in force.
    pub issued_at: i64,
    pub expires_at: i64,
    /// The weight of the requests that await an answer.
    pub in_flight: u32,
    /// The login is complete. Until then nothing is pushed: the client syncs afterwards.
    pub active: bool,
    /// Something has changed that bears on the task's timer.
    pub recheck: bool,
    pub probed: bool,
    /// The gateway is stopping: read no further request.
    pub draining: bool,
    pub close: Option<Box<Close>>,
    pub waker: Option<Waker>,
}

impl Link {
    /// Changes the state, and has the connection's task look at it.
    pub fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let (result, waker) = (change(&mut state), state.waker.take());
        drop(state);
        waker.into_iter().for_each(Waker::wake);
        result
    }

    /// The first reason given stands. Nothing more is pushed.
    pub fn close(&self, close: Close) {
        self.update(|state| {
            state.active = false;
            state.close.get_or_insert_with(|| Box::new(close));
        });
    }

    pub fn request_sync(&self) {
        self.update(|state| {
            if state.active {
                state.outbox.request_sync();
            }
        });
    }
}
