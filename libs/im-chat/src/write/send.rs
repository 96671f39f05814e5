//! Appending an event: what is the same for every kind of content.

use std::time::Duration;

use im_proto::{
    ConversationId, EventId, UserId,
    internal::{Frame, FrameClass, Topic},
    v1::{self, Error, ErrorCode, ServerFrame, content::Kind, reply, server_frame::Body},
};

use super::{
    Done, Write,
    draft::Draft,
    forget, friendship, group, message,
    room::{self, Room},
    validate,
};
use crate::{
    Actor, Facts, Settings,
    actor::Target,
    limits::SMALL_GROUP,
    outcome::{Outcome, check_id, check_optional_id, invalid},
    records::{Conversation, Logged},
};

#[derive(Debug, Clone)]
pub(super) struct Send {
    actor: Actor,
    pub target: Target,
    client_msg_id: String,
    id: EventId,
    previous: Option<EventId>,
    content: Kind,
    /// From the app's backend.
    pub refusal: Option<Error>,
}

impl Send {
    pub fn parse(actor: Actor, send: v1::Send, check: impl Fn(&Kind) -> Result<(), Error>) -> Result<Self, Error> {
        let content = send.content.and_then(|content| content.kind);
        let content = content.ok_or_else(|| invalid("the content is empty or of an unknown type"))?;
        check(&content)?;
        check_id("client_msg_id", &send.client_msg_id)?;
        check_optional_id("previous", &send.previous)?;
        if send.previous == send.client_msg_id {
            return Err(invalid("a send cannot be its own `previous`"));
        }
        let target = match content {
            Kind::GroupCreated(_) if send.conversation.is_empty() && send.to.is_empty() => {
                Target { id: ConversationId::group(actor.name(), &send.client_msg_id), peer: None }
            }
            Kind::GroupCreated(_) => return Err(invalid("a new group takes no `conversation` or `to`")),
            _ => actor.target(&send.conversation, &send.to)?,
        };
        let event_id = |client_msg_id: &str| EventId::new(target.id, actor.name(), client_msg_id);
        let previous = (!send.previous.is_empty()).then(|| event_id(&send.previous));
        Ok(Self {
            id: event_id(&send.client_msg_id),
            previous,
            client_msg_id: send.client_msg_id,
            actor,
            target,
            content,
            refusal: None,
        })
    }

    pub fn weight(&self) -> usize {
        match &self.content {
            Kind::GroupCreated(group) => 1 + group.members.len(),
            Kind::MembersAdded(list) | Kind::MembersRemoved(list) | Kind::JoinDeclined(list) => list.users.len(),
            other => 1 + other.encoded_len() / 2048,
        }
    }

    /// A client's message or edit, as the event it would be, and the user it names as `to`.
    pub fn for_review(&self) -> Option<(v1::Event, Option<&UserId>)> {
        let event = || v1::Event {
            conversation: self.target.id.to_string(),
            id: self.id.to_string(),
            sender: self.actor.name().to_owned(),
            client_msg_id: self.client_msg_id.clone(),
            content: Some(self.content.clone().into()),
            ..v1::Event::default()
        };
        let reviewed = self.actor.is_client() && matches!(self.content, Kind::Message(_) | Kind::Edit(_));
        reviewed.then(|| (event(), self.target.peer.as_ref()))
    }

    pub fn rewrite(&mut self, new_text: String, new_custom: Option<v1::Custom>, settings: &Settings) {
        if let Kind::Message(v1::Message { text, custom, .. }) | Kind::Edit(v1::Edit { text, custom, .. }) =
            &mut self.content
        {
            (*text, *custom) = (new_text, new_custom);
        }
        self.refusal = validate::content(&self.content, settings).err();
    }

    pub fn want(&self, facts: &Facts) {
        match &self.content {
            // A plain direct message needs no member's row.
            Kind::Message(message) if self.target.peer.is_some() && message.reply_to == 0 => {
                facts.conversations.want(self.target.id)
            }
            _ => room::want(facts, &self.actor, self.target.id),
        }
        [self.id].into_iter().chain(self.previous).for_each(|id| facts.events_by_id.want(id));
    }

    pub fn decide(&self, draft: &mut Draft, request: &Write) -> Outcome<Done> {
        // First of all: a retry gets its first ack, even from someone who has since been removed.
        if let Some(stored) = draft.event_by_id(self.id)? {
            return Ok(Done { reply: ack(stored), ..Done::default() });
        }
        // In an incomplete draft the previous send may just be waiting for a fact. Going on finds this
        // one's misses in the same round, instead of taking a round for each link of the chain.
        if let Some(previous) = self.previous
            && !draft.incomplete
            && draft.event_by_id(previous)?.is_none()
        {
            let error = Error::new(ErrorCode::OutOfOrder, "the previous send is not stored yet");
            return Err(error.retry_after(Duration::from_millis(50)).into());
        }

        self.refusal.clone().map_or(Ok(()), Err)?;

        let mut room = match self.content {
            Kind::GroupCreated(_) => Room::new(draft, &self.actor, self.target.id, Conversation::default()),
            _ => Room::open(draft, &self.actor, &self.target)?,
        };
        let messages_before = room.conversation.messages;
        let content = apply(&mut room, self.content.clone())?;
        let body = v1::Event {
            sender: self.actor.name().to_owned(),
            client_msg_id: self.client_msg_id.clone(),
            at: room.now(),
            content: Some(content.into()),
            ..v1::Event::default()
        };
        let event = Logged { conversation: room.id, seq: room.seq(), id: self.id, messages_before, body };
        let Room { id, mut conversation, mut effects, .. } = room;
        conversation.advance(event.body.at);

        let payload = ServerFrame::push(Body::Event(event.event()));
        let from_outside = effects.nudged.contains(&event.body.sender);
        let done = Done { reply: ack(&event), echo: (!from_outside).then(|| payload.clone()), ..Done::default() };
        let frame = Frame {
            payload,
            origin: request.origin,
            class: FrameClass::Event.into(),
            traceparent: request.traceparent.clone(),
            ..Frame::default()
        };
        let (at, joined, left) =
            ((id, event.seq), std::mem::take(&mut effects.joined), std::mem::take(&mut effects.left));
        if joined.is_empty() && left.is_empty() {
            draft.announce_event(at, &conversation, frame);
        } else {
            let (users, topic) = change_audience(&mut conversation, joined, left);
            draft.announce_membership(at, users, topic, frame);
        }
        if let Some(message) = event.body.message() {
            let mentioned = message.mentions.iter().cloned().chain(message.mention_all.then(String::new));
            draft.writes.mentions.extend(mentioned.map(|user| (at, user, event.body.sender.clone())));
        }
        effects.apply(id, draft);
        draft.put_conversation(id, conversation);
        draft.append(event);
        Ok(done)
    }
}

/// Runs the rule for this kind of content, and returns the content as it is to be stored.
fn apply(room: &mut Room, mut content: Kind) -> Outcome<Kind> {
    match &mut content {
        Kind::Message(message) => message::post(room, message),
        Kind::Edit(edit) => message::edit(room, edit),
        Kind::Recall(recall) => message::recall(room, recall),
        Kind::Reaction(reaction) => message::react(room, reaction),
        Kind::Friendship(change) => friendship::change(room, change),
        Kind::GroupCreated(group) => group::create(room, group),
        Kind::GroupUpdated(update) => group::update(room, update),
        Kind::GroupDissolved(_) => group::dissolve(room),
        Kind::MembersAdded(list) => group::add(room, &mut list.users),
        Kind::MembersRemoved(list) => group::remove(room, &mut list.users),
        Kind::RoleChanged(change) => group::change_role(room, change),
        Kind::MemberSilenced(change) => group::silence(room, change),
        Kind::JoinRequested(request) => group::request_join(room, request),
        Kind::JoinDeclined(list) => group::decline_join(room, &mut list.users),
        Kind::UserErased(erased) => forget::withdraw(room, &erased.user),
        Kind::Report(_)
        | Kind::Command(_)
        | Kind::CommandFinished(_)
        | Kind::DeviceOffline(_)
        | Kind::DeviceFile(_) => Err(invalid("this is only for a device's log").into()),
    }?;
    Ok(content)
}

/// Updates the roster after the conversation's last event, and returns that event's audience, which
/// includes both those who joined and those who left.
fn change_audience(
    conversation: &mut Conversation,
    mut joined: Vec<String>,
    left: Vec<String>,
) -> (Vec<String>, Option<Topic>) {
    let Conversation { group: Some(group), roster, last_seq, .. } = conversation else { return (Vec::new(), None) };
    let roster_seq = std::mem::replace(&mut group.roster_seq, *last_seq);
    if group.topic || roster.len() + joined.len() > SMALL_GROUP {
        group.topic = true;
        // When a group becomes a topic, its old members are news to the gateways too.
        joined.append(roster);
        return (Vec::new(), Some(Topic { roster_seq, joined, left }));
    }
    roster.append(&mut joined);
    let users = roster.clone();
    roster.retain(|user| !left.contains(user));
    (users, None)
}

pub(super) fn ack(event: &Logged) -> v1::Reply {
    v1::Reply { kind: Some(reply::Kind::Ack(event.ack())) }
}
