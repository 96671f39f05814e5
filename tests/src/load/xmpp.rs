//! XMPP over WebSocket (RFC 7395).
//!
//! Its acks (XEP-0198) would add half to ejabberd's work, so it is spared them: a message's delivery
//! counts as its ack.

use base64::{Engine as _, engine::general_purpose::STANDARD};
use bytes::Bytes;

use super::{Dialect, Heard, Message, Seat};

const OPEN: &str = "<open xmlns='urn:ietf:params:xml:ns:xmpp-framing' to='localhost' version='1.0'/>";
const ROOM: &str = "everyone@conference.localhost";

#[derive(Default)]
pub struct Xmpp {
    seat: Seat,
    authenticated: bool,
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
        let stanza =
            format!("<message xmlns='jabber:client' type='{kind}' id='{id}' to='{to}'><body>{text}</body></message>");
        out.push(stanza.into());
    }

    fn receive(&mut self, frame: Bytes, hear: &mut dyn FnMut(Heard), out: &mut Vec<Message>) {
        let (element, user) = (std::str::from_utf8(&frame).unwrap(), self.seat.user);
        let name = element[1..].split([' ', '>', '/']).next().unwrap();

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
            "iq" if self.seat.in_group => {
                let join = "<x xmlns='http://jabber.org/protocol/muc'><history maxstanzas='0'/></x>";
                format!("<presence xmlns='jabber:client' to='{ROOM}/{user}'>{join}</presence>")
            }
            "iq" => return hear(Heard::Ready),
            "message" => {
                // A room ends the joining with its subject.
                let Some(text) = between(element, "<body>", "</body>") else { return hear(Heard::Ready) };
                hear(Heard::Answer(between(element, " id='", "'").unwrap().parse().unwrap(), Ok(())));
                return hear(Heard::Text(text));
            }
            _ => return,
        };
        out.push(answer.into());
    }
}
