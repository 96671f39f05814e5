//! A conversation as one user sees it, with their exact unread count.

use im_proto::{
    ConversationId, UserId,
    v1::{self, content::Kind},
};
use prost::Message as _;

use crate::{
    Actor, Facts,
    facts::UserSpan,
    limits::{PAGE_BYTES, PREVIEW_BYTES},
    outcome::{Outcome, gather, parse},
    records::{Conversation, Group, Member, Standing},
    write::room,
};

/// A conversation with the reader's row in it.
pub(super) struct View<'a> {
    pub facts: &'a Facts,
    pub id: ConversationId,
    pub conversation: &'a Conversation,
    pub member: &'a Member,
    /// `None` for the backend.
    pub user: Option<&'a UserId>,
}

/// The backend's stand-in for a row: it sees the whole log.
static EVERYTHING: std::sync::LazyLock<Member> = std::sync::LazyLock::new(Member::direct);

impl<'a> View<'a> {
    /// `None` unless the reader has a row in the conversation.
    pub fn open(facts: &'a Facts, actor: &'a Actor, id: ConversationId) -> Outcome<Option<Self>> {
        room::want(facts, actor, id);
        let Some(conversation) = facts.conversations.get(id)? else { return Ok(None) };
        let member = match actor.user() {
            Some(user) => facts.members.get((id, user.clone()))?.as_ref(),
            None => Some(&*EVERYTHING),
        };
        Ok(member.map(|member| Self { facts, id, conversation, member, user: actor.user() }))
    }

    pub fn end(&self) -> u64 {
        self.member.end(self.conversation)
    }

    pub fn sees(&self, seq: u64) -> bool {
        self.member.sees(self.conversation, seq)
    }

    pub fn span(&self, user: &UserId, first: u64, last: u64) -> UserSpan {
        UserSpan { conversation: self.id, user: user.clone(), first, last }
    }

    fn summary(&self) -> Outcome<v1::Conversation> {
        let Self { conversation, member, .. } = self;
        // Each is started before any is awaited with `?`, so that they load together.
        let (unread, mentioned, preview, direct) = (self.unread(), self.mentioned(), self.preview(), self.direct());
        Ok(v1::Conversation {
            conversation: self.id.to_string(),
            last_seq: self.end(),
            active_at: member.outside.as_ref().map_or(conversation.active_at, |outside| outside.since),
            unread: unread?,
            unread_after: member.unread_after(conversation),
            mentioned: mentioned?,
            preview: preview?,
            marks: self.user.map(|user| member.marks(user, self.id, conversation)),
            direct: direct?,
            group: conversation.group.as_ref().map(|group| self.group(group)),
        })
    }

    /// The difference of two running counts, less the user's own: the same work however long the log.
    pub fn unread(&self) -> Outcome<u64> {
        let (after, end) = (self.member.unread_after(self.conversation), self.end());
        if self.user.is_none() || after >= end.min(self.conversation.last_message_seq) {
            return Ok(0);
        }
        let at_cursor = self.live_before(after + 1);
        let at_end = if self.member.is_present() {
            self.conversation.messages - self.conversation.recalled
        } else {
            self.live_before(end)?
        };
        Ok(at_end
            .saturating_sub(at_cursor?)
            .saturating_sub(self.conversation.sent_by(self.user.map_or("", |user| user), self.member).unread))
    }

    fn live_before(&self, seq: u64) -> Outcome<u64> {
        if self.conversation.recalled > 0 {
            return self.facts.live_before.get((self.id, seq)).copied();
        }
        // Often the event that the preview loads anyway.
        Ok(self.facts.events.get((self.id, seq))?.as_ref().map_or(0, |event| event.messages_before))
    }

    fn mentioned(&self) -> Outcome<bool> {
        let after = self.member.unread_after(self.conversation);
        match self.user {
            Some(user) if self.conversation.last_mention_seq > after => {
                self.facts.mentioned.get(self.span(user, after + 1, self.end())).copied()
            }
            _ => Ok(false),
        }
    }

    fn preview(&self) -> Outcome<Option<v1::Event>> {
        let seq = self.member.outside.as_ref().map_or(self.conversation.last_message_seq, |out| out.last_message_seq);
        let load =
            |seq| if self.sees(seq) { self.facts.events.get((self.id, seq)).map(Option::as_ref) } else { Ok(None) };
        let Some(logged) = load(seq)? else { return Ok(None) };
        let mut event = logged.as_edited(load(logged.body.replaced_by)?);
        if let Some(Kind::Message(message)) = event.content.as_mut().and_then(|content| content.kind.as_mut()) {
            message.text.truncate(message.text.floor_char_boundary(PREVIEW_BYTES));
            message.custom.iter_mut().for_each(|custom| custom.data.clear());
            message.mentions.clear();
        }
        Ok(Some(event))
    }

    fn direct(&self) -> Outcome<Option<v1::Direct>> {
        let (Some(user), None) = (self.user, &self.conversation.group) else { return Ok(None) };
        let peer = self.conversation.peer(user);
        let theirs = self.facts.members.get((self.id, parse("peer", peer)?))?.as_ref();
        Ok(Some(v1::Direct {
            peer: peer.to_owned(),
            relation: self.conversation.relation(user).into(),
            peer_delivered: theirs.map_or(0, |member| member.delivered),
            peer_read: theirs.map_or(0, |member| member.read),
        }))
    }

    fn group(&self, group: &Group) -> v1::Group {
        if let Some(outside) = &self.member.outside {
            let asking = self.member.standing() == Standing::JoinRequested;
            return v1::Group {
                standing: if asking { v1::Standing::JoinRequested } else { v1::Standing::Out }.into(),
                profile: Some(v1::Profile { name: outside.name.clone(), ..v1::Profile::default() }),
                kind: group.kind.clone(),
                ..v1::Group::default()
            };
        }
        v1::Group {
            standing: self.user.map_or(v1::Standing::Unspecified, |_| v1::Standing::Member).into(),
            profile: group.profile.clone(),
            kind: group.kind.clone(),
            owner: group.owner.clone(),
            member_count: group.member_count,
            role: self.member.role,
            member_silenced: self.member.silenced,
            history: group.history,
            joinable: group.joinable,
            silenced: group.silenced,
            frozen: group.frozen,
            dissolved: group.dissolved,
        }
    }
}

/// The summaries of those of `ids` that the reader has a part in.
pub(super) fn summaries(
    facts: &Facts,
    actor: &Actor,
    ids: &[ConversationId],
) -> Outcome<Vec<Option<v1::Conversation>>> {
    gather(ids.iter().map(|&id| {
        // A conversation with no events exists only for the marks of one side, such as a block.
        let shown = |view: &View| match view.member.erased {
            0 => view.conversation.last_seq > 0 || view.member.revision > 0,
            erased => view.end() > erased || view.member.standing() == Standing::JoinRequested,
        };
        View::open(facts, actor, id)?.filter(shown).map(|view| view.summary()).transpose()
    }))
}

/// The summaries that fit a page, and how many of `ids` they account for.
pub(super) fn page(facts: &Facts, user: &UserId, ids: &[ConversationId]) -> Outcome<(Vec<v1::Conversation>, usize)> {
    let mut summaries = summaries(facts, &Actor::Client(user.clone()), ids)?;
    let mut bytes = 0;
    let fits = |summary: &&Option<v1::Conversation>| {
        bytes += summary.as_ref().map_or(0, |summary| summary.encoded_len());
        bytes <= PAGE_BYTES
    };
    let count = summaries.iter().take_while(fits).count();
    summaries.truncate(count);
    Ok((summaries.into_iter().flatten().collect(), count))
}
