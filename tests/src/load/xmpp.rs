//! XMPP over WebSocket (RFC 7395), with the acks of stream management (XEP-0198).

use std::collections::VecDeque;

use base64::{Engine as _, engine::general_purpose::STANDARD};
use bytes::Bytes;

use super::{Dialect, Heard, Message, Seat};

const OPEN: &str = "<open xmlns='urn:ietf:params:xml:ns:xmpp-framing' to='localhost' version='1.0'/>";
const ROOM: &str = "everyone@conference.localhost";

#[derive(Default)]
pub struct Xmpp {
    seat: Seat,
    authenticated: bool,
    /// Stanzas since stream management began.
    sent: u64,
    received: u64,
    /// Each send's place among those, and its id.
    unacked: VecDeque<(u64, u64)>,
}

impl Xmpp {
    pub fn new(seat: Seat) -> Self {
        Self { seat, ..Self::default() }
    }
}

fn between<'a>(text: &'a str, before: &str, after: &str) -> Option<&'a str> {
    Some(text.split_once(before)?.1.split_once(after)?.0)
}

impl Dialect for Xmpp {
    fn endpoint(&self) -> (String, Option<&'static str>) {
        ("/ws".into(), Some("xmpp"))
    }

    fn open(&mut self, out: &mut Vec<Message>) {
        out.push(OPEN.into());
    }

    fn send(&mut self, id: u64, to: Option<usize>, text: String, out: &mut Vec<Message>) {
        let (kind, to) = to.map_or(("groupchat", ROOM.into()), |user| ("chat", format!("{user}@localhost/load")));
        out.push(
            format!("<message xmlns='jabber:client' type='{kind}' to='{to}'><body>{text}</body></message>").into(),
        );
        out.push("<r xmlns='urn:xmpp:sm:3'/>".into());
        self.sent += 1;
        self.unacked.push_back((self.sent, id));
    }

    fn receive(&mut self, frame: Bytes, hear: &mut dyn FnMut(Heard), out: &mut Vec<Message>) {
        let (element, user) = (std::str::from_utf8(&frame).unwrap(), self.seat.user);
        let name = element[1..].split([' ', '>', '/']).next().unwrap();
        self.received += u64::from(matches!(name, "message" | "presence" | "iq"));
        let answer = match name {
            "stream:features" if self.authenticated => {
                let bind = "<bind xmlns='urn:ietf:params:xml:ns:xmpp-bind'><resource>load</resource></bind>";
                format!("<iq xmlns='jabber:client' type='set' id='1'>{bind}</iq>")
            }
            "stream:features" => {
                let plain = STANDARD.encode(format!("\0{user}\0secret"));
                format!("<auth xmlns='urn:ietf:params:xml:ns:xmpp-sasl' mechanism='PLAIN'>{plain}</auth>")
            }
            "success" => {
                self.authenticated = true;
                OPEN.into()
            }
            "iq" => "<enable xmlns='urn:xmpp:sm:3'/>".into(),
            "enabled" if self.seat.in_group => {
                (self.sent, self.received) = (1, 0);
                let join = "<x xmlns='http://jabber.org/protocol/muc'><history maxstanzas='0'/></x>";
                format!("<presence xmlns='jabber:client' to='{ROOM}/{user}'>{join}</presence>")
            }
            "enabled" => {
                self.received = 0;
                return hear(Heard::Ready);
            }
            "r" => format!("<a xmlns='urn:xmpp:sm:3' h='{}'/>", self.received),
            "a" => {
                let handled: u64 = between(element, "h='", "'").unwrap().parse().unwrap();
                while let Some((_, id)) = self.unacked.pop_front_if(|(place, _)| *place <= handled) {
                    hear(Heard::Answer(id, Ok(())));
                }
                return;
            }
            // A room ends the joining with its subject.
            "message" => return hear(between(element, "<body>", "</body>").map_or(Heard::Ready, Heard::Text)),
            _ => return,
        };
        out.push(answer.into());
    }
}
