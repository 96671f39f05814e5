//! Centrifugo's Protobuf protocol. Each user has one channel as an inbox, which is the least work
//! for it; only a client that resumes conversations has a channel for each.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message as _;

use super::{Dialect, Heard, Message, Seat, protobuf::text_at};

#[derive(Clone, PartialEq, prost::Message)]
struct Connect {
    #[prost(string, tag = "1")]
    token: String,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Subscribe {
    #[prost(string, tag = "1")]
    channel: String,
    #[prost(bool, tag = "3")]
    recover: bool,
    #[prost(string, tag = "6")]
    epoch: String,
    #[prost(uint64, tag = "7")]
    offset: u64,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Publish {
    #[prost(string, tag = "1")]
    channel: String,
    #[prost(string, tag = "2")]
    data: String,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Publication {
    #[prost(string, tag = "4")]
    data: String,
    #[prost(uint64, tag = "6")]
    offset: u64,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Failure {
    #[prost(string, tag = "2")]
    message: String,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Command {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, optional, tag = "4")]
    connect: Option<Connect>,
    #[prost(message, optional, tag = "5")]
    subscribe: Option<Subscribe>,
    #[prost(message, optional, tag = "7")]
    publish: Option<Publish>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Reply {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, optional, tag = "2")]
    error: Option<Failure>,

    #[prost(message, optional, tag = "6")]
    subscribe: Option<Subscribed>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Subscribed {
    #[prost(string, tag = "6")]
    epoch: String,
    #[prost(message, repeated, tag = "7")]
    publications: Vec<Publication>,
    #[prost(uint64, tag = "9")]
    offset: u64,
}

/// `Reply.push.pub.data`.
const PUSHED_TEXT: &[u32] = &[4, 4, 4];

pub struct Centrifugo {
    seat: Seat,
    token: String,
    /// By the id of their command. They hold where to recover from.
    subscriptions: BTreeMap<u64, Subscribe>,
    unsubscribed: usize,
}

impl Centrifugo {
    pub fn new(seat: Seat) -> Self {
        let channels = match &seat.resumes[..] {
            _ if seat.in_group => vec![channel(&seat, None)],
            [] => vec![channel(&seat, Some(seat.user))],
            peers => peers.iter().map(|peer| channel(&seat, Some(*peer))).collect(),
        };
        let subscriptions =
            (2..).zip(channels.into_iter().map(|channel| Subscribe { channel, ..Subscribe::default() })).collect();
        Self { token: crate::token(&seat.user.to_string()), seat, subscriptions, unsubscribed: 0 }
    }
}

fn channel(seat: &Seat, to: Option<usize>) -> String {
    match to {
        None => "everyone".into(),
        Some(user) if seat.resumes.is_empty() => format!("inbox-{user}"),
        Some(user) => format!("pair-{}-{}", user.min(seat.user), user.max(seat.user)),
    }
}

fn frame(commands: impl IntoIterator<Item = Command>) -> Message {
    Message::binary(Vec::from_iter(commands.into_iter().flat_map(|command| command.encode_length_delimited_to_vec())))
}

impl Dialect for Centrifugo {
    fn endpoint(&self) -> (String, Option<&'static str>) {
        ("/connection/websocket".into(), Some("centrifuge-protobuf"))
    }

    fn open(&mut self, out: &mut Vec<Message>) {
        self.unsubscribed = self.subscriptions.len();
        let connect = Command { id: 1, connect: Some(Connect { token: self.token.clone() }), ..Command::default() };
        let subscribe = |(id, subscribe): (&u64, &Subscribe)| Command {
            id: *id,
            subscribe: Some(subscribe.clone()),
            ..Command::default()
        };
        out.push(frame([connect].into_iter().chain(self.subscriptions.iter().map(subscribe))));
    }

    fn send(&mut self, id: u64, to: Option<usize>, data: String, out: &mut Vec<Message>) {
        out.push(frame([Command {
            id,
            publish: Some(Publish { channel: channel(&self.seat, to), data }),
            ..Command::default()
        }]));
    }

    fn receive(&mut self, replies: Bytes, hear: &mut dyn FnMut(Heard), out: &mut Vec<Message>) {
        let mut replies = &replies[..];
        while !replies.is_empty() {
            let length = prost::decode_length_delimiter(&mut replies).unwrap();
            let reply = replies.split_off(..length).unwrap();
            if let Some(text) = text_at(reply, PUSHED_TEXT) {
                hear(Heard::Text(text));
                continue;
            }
            match Reply::decode(reply).unwrap() {
                Reply { id, subscribe: Some(Subscribed { epoch, publications, offset }), .. } => {
                    publications.iter().for_each(|publication| hear(Heard::Text(&publication.data)));
                    // After a recovery, the reply's own offset is the one that was asked for.
                    let offset = publications.last().map_or(offset, |last| last.offset);
                    let subscription = self.subscriptions.get_mut(&id).unwrap();
                    (subscription.recover, subscription.epoch, subscription.offset) = (true, epoch, offset);
                    self.unsubscribed -= 1;
                    if self.unsubscribed == 0 {
                        hear(Heard::Ready);
                    }
                }
                // An empty reply is a ping, and an empty command its answer.
                _ if reply.is_empty() => out.push(frame([Command::default()])),
                // Such as the end of a subscription, which then shows as lost messages.
                Reply { id: 0, .. } => {}
                Reply { id, error, .. } => hear(Heard::Answer(id, error.map_or(Ok(()), |error| Err(error.message)))),
            }
        }
    }
}
