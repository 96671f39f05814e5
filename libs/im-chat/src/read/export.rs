//! What webhooks and JetStream are given.

use im_proto::{UserId, v1::Event};
use serde::Serialize;

use super::summary::View;
use crate::{
    Actor, Facts,
    facts::{Roster, Run},
    outcome::{Outcome, gather, parse},
    records::{Logged, Member, Standing},
};

const EVENTS: u64 = 100;
const RECIPIENTS: u32 = 200;

pub type Range = Run;

#[derive(Debug, Clone, Default)]
pub struct Exported {
    /// The group's.
    pub kind: String,
    /// The first of the range, as they are now: a body that has been recalled since is gone.
    pub events: Vec<Event>,
    /// The last seq that these account for.
    pub through: u64,
}

#[derive(Debug, Clone, Default)]
pub struct Unnoticed {
    /// In order, each with the body of its latest edit.
    pub messages: Vec<(Event, Vec<Recipient>)>,
    /// Set if the group has further members.
    pub next: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Recipient {
    pub user: String,
    pub muted: bool,
    pub mentioned: bool,
    /// In this conversation.
    pub unread: u64,
    /// In all that the user has not muted.
    pub unread_total: u64,
}

fn load<'a>(facts: &'a Facts, range: &Range) -> Outcome<(&'a Vec<Logged>, u64)> {
    let expired = facts.conversations.get(range.conversation)?.as_ref().map_or(0, |conversation| conversation.expired);
    let first = range.first.max(expired + 1);
    let last = range.last.min(first + EVENTS - 1);
    let events = facts.forward.get(Run { conversation: range.conversation, first, last })?;
    Ok((events, events.last().map_or(last, |event| event.seq)))
}

pub(super) fn events(facts: &Facts, range: &Range) -> Outcome<Exported> {
    let (events, through) = load(facts, range)?;
    let kind = facts.conversations.get(range.conversation)?.as_ref().map_or("", |conversation| conversation.kind());
    Ok(Exported { kind: kind.to_owned(), events: events.iter().map(Logged::event).collect(), through })
}

pub(super) fn unnoticed(facts: &Facts, range: &Range, after: &str) -> Outcome<Unnoticed> {
    let id = range.conversation;
    let (Some(conversation), mut found) = (facts.conversations.get(id)?, Unnoticed::default()) else {
        return Ok(Unnoticed::default());
    };
    let members: Vec<(&String, &Member)> = if conversation.group.is_some() {
        let page = Roster {
            conversation: id,
            standing: Standing::Group,
            after: after.to_owned(),
            delivered: 0,
            read: 0,
            limit: RECIPIENTS,
        };
        let page = facts.rosters.get(page)?;
        found.next = page.last().filter(|_| page.len() == RECIPIENTS as usize).map(|(user, _)| user.clone());
        page.iter().map(|(user, member)| (user, member)).collect()
    } else {
        let rows = conversation
            .roster
            .iter()
            .map(|user| Ok(facts.members.get((id, parse("user", user)?))?.as_ref().map(|row| (user, row))));
        gather(rows)?.into_iter().flatten().collect()
    };
    let ((events, _), mut recipients) = (load(facts, range)?, std::collections::BTreeMap::<_, Vec<_>>::new());
    let steps = members.into_iter().map(|(name, member)| {
        let seen = member.noticed.max(member.unread_after(conversation));
        let missed: Vec<_> = events
            .iter()
            .filter(|event| event.seq > seen && event.is_live_message() && event.body.sender != *name)
            .collect();
        if missed.is_empty() {
            return Ok(());
        }
        let user: UserId = parse("user", name)?;
        let (unread, unread_total) =
            (View { facts, id, conversation, member, user: Some(&user) }.unread(), unread_total(facts, &user));
        let recipient = Recipient {
            user: name.clone(),
            muted: member.muted,
            mentioned: false,
            unread: unread?,
            unread_total: unread_total?,
        };
        for event in missed {
            let mentioned =
                event.body.message().is_some_and(|message| message.mention_all || message.mentions.contains(name));
            recipients.entry(event.seq).or_default().push(Recipient { mentioned, ..recipient.clone() });
        }
        Ok(())
    });
    gather(steps)?;
    let messages = events.iter().filter_map(|logged| Some((logged, recipients.remove(&logged.seq)?))).map(
        |(logged, recipients)| {
            let edit = match logged.body.replaced_by {
                0 => None,
                seq => facts.events.get((id, seq))?.as_ref(),
            };
            Ok((logged.as_edited(edit), recipients))
        },
    );
    found.messages = gather(messages)?;
    Ok(found)
}

fn unread_total(facts: &Facts, user: &UserId) -> Outcome<u64> {
    let actor = Actor::Api(user.clone());
    let each = facts.unfinished.get(user.clone())?.iter().map(|&id| {
        View::open(facts, &actor, id)?.filter(|view| !view.member.muted).map_or(Ok(0), |view| view.unread())
    });
    Ok(gather(each)?.into_iter().sum())
}
