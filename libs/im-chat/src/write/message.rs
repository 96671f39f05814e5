//! Messages, and the events that refer to one: edits, recalls and reactions.

use im_proto::v1::{Edit, ErrorCode, Message, Reaction, Recall, content::Kind};

use super::{
    files,
    room::{Rank, Room},
};
use crate::{
    Permission,
    limits::REACTIONS_PER_USER,
    outcome::{Outcome, ensure, gather, refuse},
    records::Logged,
};

pub(super) fn post(room: &mut Room, message: &mut Message) -> Outcome<()> {
    room.ensure_may_speak()?;
    room.require(Permission::SendMessage)?;
    if message.mention_all && room.conversation.group.is_some() {
        ensure(room.rank()? >= Rank::Admin, ErrorCode::Forbidden, "only admins can mention everyone")?;
    }
    if message.reply_to != 0 {
        visible_message(room, message.reply_to)?;
    }
    files::attach(room, &mut message.attachments)?;
    message.mentions.sort();
    message.mentions.dedup();

    let seq = room.seq();
    if let Some(user) = room.actor.user() {
        room.change_sent(user, |sent| (sent.unread, sent.last_seq) = (sent.unread + 1, seq))?;
    }
    let conversation = &mut room.conversation;
    conversation.messages += 1;
    conversation.last_message_seq = seq;
    if conversation.group.is_none() {
        conversation.spoke |= conversation.side(room.actor.name());
    }
    if message.mention_all || !message.mentions.is_empty() {
        conversation.last_mention_seq = seq;
    }
    Ok(())
}

pub(super) fn edit(room: &mut Room, edit: &Edit) -> Outcome<()> {
    room.ensure_may_speak()?;
    room.require(Permission::Edit)?;
    let message = live_message(room, edit.target)?;
    let allowed = message.body.sender == room.actor.name() || room.rank()? == Rank::Backend;
    ensure(allowed, ErrorCode::Forbidden, "only its sender can edit a message")?;
    let seq = room.seq();
    blank(room, message, |event| event.body.replaced_by = seq)
}

pub(super) fn recall(room: &mut Room, recall: &Recall) -> Outcome<()> {
    let rank = room.rank()?;
    room.ensure_writable()?;
    room.require(Permission::Recall)?;
    let message = live_message(room, recall.target)?;
    if rank < Rank::Admin {
        let own = message.body.sender == room.actor.name();
        ensure(own, ErrorCode::Forbidden, "only its sender or an admin can recall a message")?;
        let age = u128::try_from(room.now() - message.body.at).unwrap_or(0);
        let in_time = age <= room.draft.settings.recall_window.as_millis() || !room.actor.is_client();
        ensure(in_time, ErrorCode::TooLate, "it is too late to recall this message")?;
    }
    wipe(room, message)
}

/// Takes a message out of its sender's own count, as it leaves the conversation's.
pub(super) fn uncount(room: &mut Room, message: &Logged) -> Outcome<()> {
    if !message.body.sender.is_empty() {
        let (user, author) = room.checkout(&message.body.sender)?;
        if message.seq > author.unread_after(&room.conversation) {
            room.change_sent(&user, |sent| sent.unread = sent.unread.saturating_sub(1))?;
        }
    }
    Ok(())
}

/// Leaves nothing of a message but its place in the log.
pub(super) fn wipe(room: &mut Room, message: Logged) -> Outcome<()> {
    gather([uncount(room, &message), files::discard_with(room, &message)])?;
    room.conversation.recalled += 1;
    room.effects.recalled.push(message.seq);
    blank(room, message, |event| {
        event.body.recalled = true;
        event.body.replaced_by = 0;
        if event.body.message().is_some() {
            event.body.content = Some(Kind::Message(Message::default()).into());
        }
    })
}

pub(super) fn react(room: &mut Room, reaction: &Reaction) -> Outcome<()> {
    room.ensure_may_speak()?;
    room.require(Permission::React)?;
    let user = room.actor.require_user()?;
    let key = ((room.id, live_message(room, reaction.target)?.seq), user.clone());
    let mut emojis = match room.draft.reactions.get(&key) {
        Some(emojis) => emojis.clone(),
        None => room.draft.facts.reactions.get(key)?.clone(),
    };
    match (reaction.remove, emojis.iter().position(|emoji| *emoji == reaction.emoji)) {
        (false, None) => emojis.push(reaction.emoji.clone()),
        (true, Some(index)) => drop(emojis.remove(index)),
        (false, Some(_)) => return refuse(ErrorCode::Conflict, "you have reacted with this already"),
        (true, None) => return refuse(ErrorCode::NotFound, "you have not reacted with this"),
    }
    ensure(emojis.len() <= REACTIONS_PER_USER, ErrorCode::Full, "you have too many reactions on this message")?;
    room.conversation.has_reactions = true;
    room.effects.reactions = Some((reaction.target, user.clone(), emojis));
    Ok(())
}

/// Removes a message's body from both places where it can be: the message, and its latest edit.
fn blank(room: &mut Room, message: Logged, mark: impl Fn(&mut Logged)) -> Outcome<()> {
    let edit = match message.body.replaced_by {
        0 => None,
        seq => room.draft.event((room.id, seq))?.cloned(),
    };
    for mut event in edit.into_iter().chain([message]) {
        if let Some(Kind::Message(Message { text, custom, .. }) | Kind::Edit(Edit { text, custom, .. })) =
            event.body.content.as_mut().and_then(|content| content.kind.as_mut())
        {
            (*text, *custom) = (String::new(), None);
        }
        mark(&mut event);
        room.effects.rewritten.push(event);
    }
    Ok(())
}

fn visible_message(room: &Room, seq: u64) -> Outcome<Logged> {
    let visible = seq < room.seq() && room.me()?.is_none_or(|me| me.sees(&room.conversation, seq));
    let event = if visible { room.draft.event((room.id, seq))? } else { None };
    match event {
        Some(event) if event.body.message().is_some() => Ok(event.clone()),
        _ => refuse(ErrorCode::NotFound, "no such message"),
    }
}

fn live_message(room: &Room, seq: u64) -> Outcome<Logged> {
    let message = visible_message(room, seq)?;
    ensure(!message.body.recalled, ErrorCode::Conflict, "the message has been recalled")?;
    Ok(message)
}
