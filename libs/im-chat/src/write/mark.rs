//! A user's own state in a conversation: cursors, pin, mute and block.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use im_proto::{
    UserId,
    internal::{Frame, FrameClass, Unwatch, change::Control},
    v1::{self, Error, ErrorCode, Receipt, ServerFrame, reply, server_frame::Body},
};

use super::{Done, Extra, Write, draft::Draft, room::Room};
use crate::{
    Actor, Permission, Settings,
    actor::Target,
    facts::UserSpan,
    outcome::{Outcome, ensure, not_a_member},
    records::Member,
};

#[derive(Debug, Clone)]
pub(super) struct Mark {
    pub actor: Actor,
    pub target: Target,
    mark: v1::Mark,
}

impl Mark {
    pub fn parse(actor: Actor, mark: v1::Mark, settings: &Settings) -> Result<Self, Error> {
        actor.require_user()?;
        if mark.blocked.is_some() {
            actor.require(Permission::Block, settings)?;
        }
        Ok(Self { target: actor.target(&mark.conversation, &mark.to)?, actor, mark })
    }

    pub fn decide(&self, draft: &mut Draft, request: &Write) -> Outcome<Done> {
        let (mark, user) = (&self.mark, self.actor.require_user()?);
        let mut room = Room::open(draft, &self.actor, &self.target)?;
        let before = room.member(user)?.ok_or_else(not_a_member)?.clone();
        let end = before.end(&room.conversation);
        let mut me = before.clone();
        me.read = me.read.max(mark.read.min(end));
        me.delivered = me.delivered.max(mark.delivered.min(end)).max(me.read);
        me.noticed = me.noticed.max(if mark.background { 0 } else { mark.delivered.min(end) }).max(me.read);
        me.cleared = me.cleared.max(mark.cleared.min(end));
        me.pinned = mark.pinned.unwrap_or(me.pinned);
        me.muted = mark.muted.unwrap_or(me.muted);
        let block_changed = mark.blocked.map_or(Ok(false), |blocked| block(&mut room, user, blocked))?;
        // After all that can refuse: only a cursor that moves has paid for this count.
        let sent = room.conversation.sent_by(user, &before);
        let own_unread = own_unread(&room, user, &before, me.unread_after(&room.conversation))?;

        let changed = me != before || block_changed;
        me.revision += u64::from(changed);
        let marks = me.marks(user, room.id, &room.conversation);
        let extra = if me.read > before.read { Extra::Read(user.clone(), room.id, me.read) } else { Extra::None };
        let done = Done { reply: v1::Reply { kind: Some(reply::Kind::Marks(marks.clone())) }, extra, echo: None };
        if !changed {
            return Ok(done);
        }
        let receipt = Receipt {
            conversation: marks.conversation.clone(),
            user: user.into(),
            delivered: me.delivered,
            read: me.read,
        };
        let only_delivery = !block_changed
            && Member { delivered: before.delivered, noticed: before.noticed, revision: before.revision, ..me.clone() }
                == before;
        let (revision, present) = (me.revision, me.is_present());
        room.put(user.clone(), me);
        if own_unread != sent.unread {
            room.change_sent(user, |sent| sent.unread = own_unread)?;
        }
        let Room { id, conversation, effects, .. } = room;
        effects.apply(id, draft);

        let state = |subject: &str, body| Frame {
            payload: ServerFrame::push(body),
            origin: request.origin,
            class: FrameClass::State.into(),
            key: FixedState::default().hash_one((id, user, subject)),
            revision,
            traceparent: String::new(),
        };
        let direct = conversation.group.is_none();
        let shared = receipt.read > before.read || (direct && receipt.delivered > before.delivered);
        let others: Vec<_> = conversation.roster.iter().filter(|member| **member != **user).cloned().collect();
        if !only_delivery {
            draft.announce_state(vec![user.into()], state("marks", Body::Marks(marks)));
        }
        if shared && present && !others.is_empty() {
            draft.announce_state(others.clone(), state("receipt", Body::Receipt(receipt)));
        }
        if block_changed && mark.blocked == Some(true) {
            draft.order_gateways(Control::Unwatch(Unwatch {
                first: user.into(),
                second: conversation.peer(user).into(),
            }));
            // A block ends a friendship, on both sides' devices.
            draft.nudge(conversation.roster.clone());
        }
        // Stamping a direct conversation is how the peer's offline devices learn of the receipt.
        if direct && (shared || block_changed || own_unread != sent.unread || conversation.last_seq == 0) {
            draft.put_conversation(id, conversation);
        }
        Ok(done)
    }
}

/// Returns whether anything changed.
fn block(room: &mut Room, user: &UserId, blocked: bool) -> Outcome<bool> {
    let conversation = &mut room.conversation;
    ensure(
        conversation.group.is_none() && conversation.roster.len() == 2,
        ErrorCode::Invalid,
        "only another user can be blocked",
    )?;
    let side = conversation.side(user);
    let changed = (conversation.blocking & side != 0) != blocked;
    if changed {
        conversation.blocking ^= side;
        conversation.befriending = 0;
    }
    Ok(changed)
}

/// How many of the user's own messages lie after `unread_after`, to which their cursor moves.
fn own_unread(room: &Room, user: &UserId, before: &Member, unread_after: u64) -> Outcome<u64> {
    let (from, sent) = (before.unread_after(&room.conversation), room.conversation.sent_by(user, before));
    let last_sent = sent.last_seq;
    if unread_after >= last_sent || sent.unread == 0 {
        return Ok(0);
    }
    // The cursor stops among the user's own messages, so some must be counted: those on the shorter
    // side. Cursors never go back, so all of a user's marks together count each event at most once.
    let count = |after: u64, last| {
        room.draft.authored(UserSpan { conversation: room.id, user: user.clone(), first: after + 1, last })
    };
    match unread_after - from {
        0 => Ok(sent.unread),
        passed if passed < last_sent - unread_after => Ok(sent.unread.saturating_sub(count(from, unread_after)?)),
        _ => count(unread_after, last_sent),
    }
}
