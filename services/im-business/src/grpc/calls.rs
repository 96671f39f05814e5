//! From a gateway's call to a request for the engine, and from its outcome to an answer.

use std::sync::Arc;

use im_chat::{Actor, Done, Found, Read, Write};
use im_proto::{
    UserId,
    internal::{Admission, Answer, Call, answer::Outcome, call::Kind},
    v1::{Error, ErrorCode, Reply, ServerFrame, reply, server_frame::Body},
};
use im_runtime::trace::Span;
use tokio::sync::mpsc::UnboundedSender;

use crate::{Service, export::Notice};

pub(super) fn dispatch(service: &Arc<Service>, call: Call, sender: UnboundedSender<Answer>) {
    let Call { id, user, connection, frame_id, traceparent, kind } = call;
    let caller = Caller { sender, id, frame_id, span: Span::follow("business.request", &traceparent) };
    let (Ok(user), Some(kind)) = (UserId::principal(&user), kind) else {
        return caller.refuse(unknown());
    };
    let read = match kind {
        Kind::Command(command) => {
            return match Write::command(Actor::Client(user.clone()), command, &service.runtime.config().chat) {
                Ok(mut write) => {
                    (write.origin, write.traceparent) = (connection, caller.traceparent());
                    service.review_and_write(user, write, Box::new(|outcome| caller.written(outcome)));
                }
                Err(error) => caller.refuse(error),
            };
        }
        Kind::LastSeen(at) => {
            return service.submit_write(Write::last_seen(user, at), Box::new(|outcome| caller.written(outcome)));
        }
        Kind::Device(call) => {
            return match (user.as_device(), call.kind) {
                (Some(device), Some(kind)) => super::devices::dispatch(service, device, kind, caller),
                _ => caller.refuse(unknown()),
            };
        }
        Kind::Notice(notice) => {
            service.exports.notify(|| Notice::connection(&user, &notice));
            return caller.send(Answer::default());
        }
        Kind::Query(query) => Read::Query(Actor::Client(user), query),
        Kind::Signal(signal) => Read::Signal(Actor::Client(user), signal, connection),
        Kind::Admit(admit) => Read::Admit(user, admit),
    };
    let answering = service.clone();
    service.submit_read(read, connection, Box::new(move |outcome| caller.found(&answering, outcome)));
}

fn unknown() -> Error {
    Error::new(ErrorCode::Invalid, "this version of im-business does not know the call")
}

pub(super) struct Caller {
    sender: UnboundedSender<Answer>,
    id: u64,
    frame_id: u64,
    span: Span,
}

impl Caller {
    pub fn traceparent(&self) -> String {
        self.span.traceparent()
    }

    /// Answers with one frame, made from the id of the request's.
    pub fn frame(self, encode: impl FnOnce(u64) -> bytes::Bytes) {
        let frames = vec![encode(self.frame_id)];
        self.send(Answer { frames, ..Answer::default() });
    }

    pub fn written(self, outcome: Result<Done, Error>) {
        match outcome {
            Ok(Done { reply, echo, .. }) => self.reply(echo, reply),
            Err(error) => self.refuse(error),
        }
    }

    fn found(self, service: &Service, outcome: Result<Found, Error>) {
        match outcome {
            Ok(Found::Reply(reply)) => self.reply(None, reply),
            Ok(Found::Watching(watching)) => self.conclude(Outcome::Watching(watching)),
            Ok(Found::Admission(admission)) => {
                self.conclude(Outcome::Admission(Admission {
                    wants_notices: service.exports.wants_connection_notices(),
                    ..admission
                }));
            }
            Ok(Found::Link(file)) => self.reply(None, Reply { kind: Some(reply::Kind::Link(service.link(file))) }),
            Ok(_) => self.reply(None, Reply::default()),
            Err(error) => self.refuse(error),
        }
    }

    /// The event goes before its ack, so that the client never learns of a seq that it lacks.
    fn reply(self, echo: Option<bytes::Bytes>, reply: Reply) {
        let frames = echo.into_iter().chain([ServerFrame::answer(self.frame_id, Body::Reply(reply))]).collect();
        self.send(Answer { frames, ..Answer::default() });
    }

    pub fn refuse(self, error: Error) {
        self.span.set("error.type", error.code().as_str_name());
        self.conclude(Outcome::Error(error));
    }

    pub fn conclude(self, outcome: Outcome) {
        self.send(Answer { outcome: Some(outcome), ..Answer::default() });
    }

    fn send(self, answer: Answer) {
        // A gateway whose stream has ended has already told its client to retry.
        let _ = self.sender.send(Answer { id: self.id, ..answer });
    }
}
