//! Taking answers to those who wait for them.

use std::sync::Arc;

use bytes::Bytes;
use im_core::{
    link::Link,
    outbox::Class,
    registry::{Context, Outgoing},
};
use im_proto::{
    internal::{Answer, answer::Outcome},
    v1::{Error, Reply, ServerFrame, reply, server_frame::Body},
};

use super::lane::{Pending, Waiter};
use crate::gateway::Gateway;

pub(super) fn unavailable() -> Error {
    Error::unavailable("im-business did not answer")
}

impl Gateway {
    pub(super) fn settle(self: &Arc<Self>, answered: impl Iterator<Item = (Pending, Answer)>) {
        self.deliver(|context| {
            for (pending, Answer { mut frames, outcome, .. }) in answered {
                self.metrics.in_flight.dec_by(pending.cost);
                let (link, frame_id, weight) = match pending.waiter {
                    Waiter::Client { link, frame_id, weight } => (link, frame_id, weight),
                    Waiter::Gateway(sender) => {
                        // The asker may not be waiting.
                        let _ = sender.send(outcome);
                        continue;
                    }
                };
                self.metrics.answered(context.now.saturating_duration_since(pending.since));
                match outcome {
                    Some(Outcome::Error(error)) => frames.push(self.error_frame(frame_id, error)),
                    Some(Outcome::Watching(watching)) => {
                        let users = watching.users.iter().map(|presence| presence.user.as_str());
                        self.registry.lock().watch(&link, users.clone());
                        let reply = Reply { kind: Some(reply::Kind::Watching(users.collect())) };
                        queue(context, &link, weight, &[ServerFrame::answer(frame_id, Body::Reply(reply))]);
                        self.routes.look_up(link.id, watching.users);
                        continue;
                    }
                    _ => {}
                }
                queue(context, &link, weight, &frames);
            }
        });
    }

    /// Answers a request of this weight from the gateway itself.
    pub fn reply(self: &Arc<Self>, link: &Link, weight: u32, frames: &[Bytes]) {
        self.deliver(|context| queue(context, link, weight, frames));
    }

    pub fn error_frame(&self, frame_id: u64, error: Error) -> Bytes {
        self.metrics.errors.with(error.code().name()).inc();
        ServerFrame::answer(frame_id, Body::Error(error))
    }
}

fn queue(context: &mut Context, link: &Link, weight: u32, frames: &[Bytes]) {
    link.update(|state| {
        state.in_flight -= weight;
        frames.iter().for_each(|frame| context.queue(link, state, &Outgoing::detached(frame, Class::Reply)));
    });
}
