//! Forgetting: a deleted user's words, and events that are older than they are kept. Both go in
//! small steps, each a request like any other, so that they run beside live traffic.

use im_proto::{
    ConversationId, UserId,
    v1::{self, Error, ErrorCode, UserErased, content::Kind},
};

use super::{Operation, Write, account, draft::Draft, files, group, message, room::Room, send::Send};
use crate::{
    Actor,
    facts::{Run, UserSpan},
    limits::PAGE_ITEMS,
    outcome::{Outcome, ensure, gather},
    records::{Logged, Member, Outside, Standing},
};

/// How much of a log one step searches for a user's events.
const SEARCH: u64 = 20_000;

#[derive(Debug, Clone)]
pub(super) enum Step {
    /// The user's events after this seq.
    Erase(UserId, u64),
    /// The events from before this time.
    Expire(i64),
}

impl Write {
    /// The first step of deleting a user from a conversation: they leave, and the others are told.
    /// It is refused with `Conflict` if that has been done.
    pub fn withdraw(user: &UserId, conversation: ConversationId, client_msg_id: String) -> Result<Self, Error> {
        let content = Some(Kind::UserErased(UserErased { user: user.into() }).into());
        let send = v1::Send { conversation: conversation.to_string(), client_msg_id, content, ..v1::Send::default() };
        Ok(Self::new(Operation::Send(Send::parse(Actor::Backend, send, |_| Ok(()))?)))
    }

    /// Repeat it for as long as it says where to go on.
    pub fn erase(user: UserId, conversation: ConversationId, after: u64) -> Self {
        Self::new(Operation::Forget(conversation, Step::Erase(user, after)))
    }

    pub fn forget_profile(user: UserId) -> Self {
        Self::new(Operation::Account(user, account::Update::Forget))
    }

    /// Repeat it for as long as it says where to go on.
    pub fn expire(conversation: ConversationId, before: i64) -> Self {
        Self::new(Operation::Forget(conversation, Step::Expire(before)))
    }
}

pub(super) fn withdraw(room: &mut Room, user: &str) -> Outcome<()> {
    let (user, member) = room.checkout(user)?;
    let asking = member.standing() == Standing::JoinRequested;
    ensure(
        asking || member.erased == 0 || member.end(&room.conversation) > member.erased,
        ErrorCode::Conflict,
        "it is done already",
    )?;
    let (seq, revision) = (room.seq(), member.revision + 1);
    let blank = if room.conversation.group.is_some() {
        room.group()?.join_requests -= u32::from(asking);
        if member.is_present() {
            group::leave(room, user.clone(), member)?;
        }
        Member { outside: Some(Box::new(Outside { since: room.now(), ..Outside::default() })), ..Member::default() }
    } else {
        // The other side's block stays: it is theirs.
        let conversation = &mut room.conversation;
        conversation.sent_by_side(&user).unread = 0;
        let others = !conversation.side(&user);
        (conversation.spoke, conversation.blocking, conversation.befriending) =
            (conversation.spoke & others, conversation.blocking & others, 0);
        Member::direct()
    };
    room.put(user, Member { cleared: seq, erased: seq, revision, ..blank });
    Ok(())
}

impl Step {
    pub fn decide(&self, draft: &mut Draft, id: ConversationId) -> Outcome<Option<u64>> {
        let Some(conversation) = draft.conversation(id)?.cloned() else { return Ok(None) };
        let mut room = Room::new(draft, &Actor::Backend, id, conversation);
        let (expired_before, mut reactions) = (room.conversation.expired, Vec::new());
        let next = match self {
            Self::Erase(user, after) => erase(&mut room, user, *after, &mut reactions)?,
            Self::Expire(before) => expire(&mut room, *before)?,
        };
        let Room { conversation, effects, .. } = room;
        effects.apply(id, draft);
        draft.writes.reactions_removed.extend(reactions);
        draft.writes.expired.extend((conversation.expired > expired_before).then_some((id, conversation.expired)));
        if draft.conversation(id)? != Some(&conversation) {
            draft.put_conversation(id, conversation);
        }
        Ok(next)
    }
}

/// The stored events as this batch has left them.
fn current(room: &Room, stored: &[Logged]) -> Vec<Logged> {
    stored.iter().map(|event| room.draft.changed_event((room.id, event.seq)).unwrap_or(event).clone()).collect()
}

fn erase(
    room: &mut Room,
    user: &UserId,
    after: u64,
    reactions: &mut Vec<((ConversationId, u64), UserId, String)>,
) -> Outcome<Option<u64>> {
    let (first, end) = (after.max(room.conversation.expired) + 1, room.conversation.last_seq);
    let last = end.min(first + SEARCH);
    let events =
        current(room, room.draft.facts.sent.get(UserSpan { conversation: room.id, user: user.clone(), first, last })?);
    let reached = events.last().map_or(last, |event| event.seq);
    let steps = events.into_iter().filter(|event| !event.body.recalled).map(|mut event| {
        match event.body.content.as_mut().and_then(|content| content.kind.as_mut()) {
            Some(Kind::Message(_)) => return message::wipe(room, event),
            // Its message may have expired before it.
            Some(Kind::Edit(edit)) => (edit.text, edit.custom) = (String::new(), None),
            Some(Kind::Reaction(reaction)) => {
                reactions.push(((room.id, reaction.target), user.clone(), std::mem::take(&mut reaction.emoji)))
            }
            Some(Kind::Friendship(friendship)) => friendship.note.clear(),
            _ => return Ok(()),
        }
        event.body.recalled = true;
        room.effects.rewritten.push(event);
        Ok(())
    });
    gather(steps)?;
    Ok((reached < end).then_some(reached))
}

fn expire(room: &mut Room, before: i64) -> Outcome<Option<u64>> {
    let (first, end) = (room.conversation.expired + 1, room.conversation.last_seq);
    if first > end || room.conversation.oldest_at >= before {
        return Ok(None);
    }
    let run = Run { conversation: room.id, first, last: end.min(first + u64::from(PAGE_ITEMS)) };
    let events = current(room, room.draft.facts.forward.get(run)?);
    let aged = &events[..events.partition_point(|event| event.body.at < before)];
    let held = gather(aged.iter().map(|event| is_open_command(room, event)))?;
    let old = &aged[..held.iter().position(|is_open| *is_open).unwrap_or(aged.len())];
    gather(old.iter().flat_map(|event| {
        [files::discard_with(room, event), if event.is_live_message() { message::uncount(room, event) } else { Ok(()) }]
    }))?;
    let conversation = &mut room.conversation;
    conversation.expired += old.len() as u64;
    // Where the next event was not loaded, the last one's time stands in: it is no later.
    let oldest = events.get(old.len()).or(old.last()).filter(|_| conversation.expired < end);
    conversation.oldest_at =
        oldest.map_or(if conversation.expired < end { conversation.oldest_at } else { 0 }, |event| event.body.at);
    Ok((!old.is_empty() && old.len() == events.len() && conversation.expired < end).then_some(conversation.expired))
}

/// A command stays in the log for as long as it may still have to be delivered.
fn is_open_command(room: &Room, event: &Logged) -> Outcome<bool> {
    let Some(Kind::Command(command)) = event.body.kind() else { return Ok(false) };
    Ok(room
        .draft
        .device(&command.device)?
        .is_some_and(|device| device.commands.iter().any(|open| open.seq == event.seq)))
}
