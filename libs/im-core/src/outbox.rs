//! What waits to be written to one connection, bounded in bytes.
//!
//! While the reader is slow, signals are dropped, state is merged to the newest, and events are left
//! in the log: once the reader is well again it is told to sync.

use std::{collections::VecDeque, sync::LazyLock, time::Instant};

use bytes::Bytes;
use foldhash::HashMap;
use im_proto::v1::{Empty, ServerFrame, server_frame::Body};

use crate::limits::Settings;

pub static SYNC_NEEDED: LazyLock<Bytes> = LazyLock::new(|| ServerFrame::push(Body::SyncNeeded(Empty {})));

/// Past this many different states, a sync is cheaper than keeping them.
const MERGED_STATES: usize = 512;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// Always kept. Replies are bounded by the requests that a connection may have in flight.
    Reply,
    Event,
    State {
        key: u64,
        revision: u64,
    },
    Signal,
}

#[derive(Debug, Default)]
pub struct Outbox {
    frames: VecDeque<Bytes>,
    bytes: usize,
    /// Taken from here, and not yet accepted by the socket.
    unwritten: usize,
    sync_needed: bool,
    slow: Option<Box<Slow>>,
}

#[derive(Debug)]
struct Slow {
    since: Instant,
    states: HashMap<u64, (u64, Bytes)>,
}

impl Outbox {
    /// Returns whether the frame will be written as it is.
    pub fn push(&mut self, frame: &Bytes, class: Class, settings: &Settings, now: Instant) -> bool {
        match (&mut self.slow, class) {
            (None, _) | (_, Class::Reply) => {
                self.queue(frame.clone());
                if self.slow.is_none() && self.waiting() > settings.slow_above_bytes {
                    self.slow = Some(Box::new(Slow { since: now, states: HashMap::default() }));
                }
                return true;
            }
            (Some(slow), Class::State { key, revision }) => match slow.states.get(&key) {
                Some((newest, _)) if *newest > revision => {}
                None if slow.states.len() >= MERGED_STATES => self.sync_needed = true,
                _ => drop(slow.states.insert(key, (revision, frame.clone()))),
            },
            (Some(_), Class::Event) => self.sync_needed = true,
            (Some(_), Class::Signal) => {}
        }
        false
    }

    /// However often this is called, the client is told once, after what is queued.
    pub fn request_sync(&mut self) {
        self.sync_needed = true;
    }

    pub fn pop(&mut self) -> Option<Bytes> {
        let Some(frame) = self.frames.pop_front() else {
            // An idle connection holds no buffer.
            self.frames = VecDeque::new();
            return (self.slow.is_none() && std::mem::take(&mut self.sync_needed)).then(|| SYNC_NEEDED.clone());
        };
        self.bytes -= frame.len();
        Some(frame)
    }

    /// Says how many popped bytes the socket has yet to accept.
    pub fn set_unwritten(&mut self, bytes: usize, settings: &Settings) {
        self.unwritten = bytes;
        if self.waiting() < settings.well_below_bytes
            && let Some(slow) = self.slow.take()
        {
            slow.states.into_values().for_each(|(_, frame)| self.queue(frame));
        }
    }

    pub fn waiting(&self) -> usize {
        self.bytes + self.unwritten
    }

    pub fn slow_since(&self) -> Option<Instant> {
        self.slow.as_ref().map(|slow| slow.since)
    }

    fn queue(&mut self, frame: Bytes) {
        self.bytes += frame.len();
        self.frames.push_back(frame);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn drain(outbox: &mut Outbox) -> Vec<Bytes> {
        let mut frames = Vec::new();
        loop {
            outbox.set_unwritten(0, &Settings::default());
            let Some(frame) = outbox.pop() else { return frames };
            frames.push(frame);
        }
    }

    #[test]
    fn a_slow_reader_gets_replies_the_newest_state_and_a_call_to_sync() {
        let (settings, now, mut outbox) = (Settings::default(), Instant::now(), Outbox::default());
        let large = Bytes::from(vec![0; 129 * 1024]);
        outbox.push(&large, Class::Event, &settings, now);
        assert_eq!(outbox.slow_since(), Some(now));
        for (frame, class) in [
            ("event", Class::Event),
            ("signal", Class::Signal),
            ("new", Class::State { key: 1, revision: 2 }),
            ("old", Class::State { key: 1, revision: 1 }),
            ("reply", Class::Reply),
        ] {
            outbox.push(&frame.into(), class, &settings, now);
        }
        assert_eq!(outbox.pop(), Some(large));
        outbox.set_unwritten(40 * 1024, &settings);
        assert!(outbox.slow_since().is_some(), "between the marks it stays slow");
        assert_eq!(drain(&mut outbox), ["reply".into(), "new".into(), SYNC_NEEDED.clone()]);
        assert_eq!((outbox.slow_since(), outbox.frames.capacity()), (None, 0));
    }

    proptest! {
        #[test]
        fn memory_is_bounded_and_no_event_goes_missing_unannounced(steps in prop::collection::vec((0..4u8, 10..40_000usize), 0..200)) {
            let (settings, now, mut outbox) = (Settings::default(), Instant::now(), Outbox::default());
            let mut untold = false;
            for (step, size) in steps {
                if step == 0 {
                    untold &= outbox.pop() != Some(SYNC_NEEDED.clone());
                    outbox.set_unwritten(0, &settings);
                } else {
                    untold |= !outbox.push(&vec![1; size].into(), Class::Event, &settings, now);
                }
                prop_assert!(outbox.waiting() <= settings.slow_above_bytes + 40_000);
            }
            prop_assert_eq!(drain(&mut outbox).last() == Some(&SYNC_NEEDED), untold);
        }
    }
}
