//! One request's private copy of a conversation. Rules change it freely: it reaches the draft only
//! if the request succeeds, which is how a refusal comes to change nothing.

use im_proto::{
    ConversationId, FileId, UserId,
    v1::{ErrorCode, Role},
};

use super::draft::Draft;
use crate::{
    Actor, Facts, Permission,
    actor::Target,
    outcome::{Outcome, ensure, not_a_member, parse, refuse},
    records::{BOTH, Conversation, File, Group, Logged, Member, Sent},
};

/// Asks for what every rule about a conversation starts with.
pub(crate) fn want(facts: &Facts, actor: &Actor, id: ConversationId) {
    facts.conversations.want(id);
    if let Some(user) = actor.user() {
        facts.members.want((id, user.clone()));
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    Member,
    Admin,
    Owner,
    Backend,
}

impl From<Role> for Rank {
    fn from(role: Role) -> Self {
        match role {
            Role::Unspecified | Role::Member => Self::Member,
            Role::Admin => Self::Admin,
            Role::Owner => Self::Owner,
        }
    }
}

pub(crate) struct Room<'a> {
    pub draft: &'a Draft<'a>,
    pub actor: &'a Actor,
    pub id: ConversationId,
    pub conversation: Conversation,
    pub effects: Effects,
}

/// What a request changes besides the conversation's own row.
#[derive(Default)]
pub(crate) struct Effects {
    members: foldhash::HashMap<UserId, Member>,
    pub rewritten: Vec<Logged>,
    pub recalled: Vec<u64>,
    pub files: Vec<(FileId, File)>,
    /// The user's reactions to a message, from now on.
    pub reactions: Option<(u64, UserId, Vec<String>)>,
    pub joined: Vec<String>,
    pub left: Vec<String>,
    /// Outsiders whose row changed, and whom the event does not reach.
    pub nudged: Vec<String>,
}

impl Effects {
    pub fn apply(self, id: ConversationId, draft: &mut Draft) {
        self.members.into_iter().for_each(|(user, member)| draft.put_member(id, user, member));
        self.rewritten.into_iter().for_each(|event| draft.rewrite(event));
        draft.writes.recalls.extend(self.recalled.into_iter().map(|seq| (id, seq)));
        draft.files.extend(self.files);
        draft.reactions.extend(self.reactions.map(|(seq, user, emojis)| (((id, seq), user), emojis)));
        if !self.nudged.is_empty() {
            draft.nudge(self.nudged);
        }
    }
}

impl<'a> Room<'a> {
    pub fn new(draft: &'a Draft<'a>, actor: &'a Actor, id: ConversationId, conversation: Conversation) -> Self {
        Self { draft, actor, id, conversation, effects: Effects::default() }
    }

    /// Opens a conversation, and starts it if it is a direct one named by its peer.
    pub fn open(draft: &'a Draft<'a>, actor: &'a Actor, target: &Target) -> Outcome<Self> {
        match (draft.conversation(target.id)?, actor.user(), &target.peer) {
            (Some(conversation), None, _) if conversation.is_device_log => {
                refuse(ErrorCode::Invalid, "this is a device's log: send it a command")
            }
            (Some(conversation), ..) => Ok(Self::new(draft, actor, target.id, conversation.clone())),
            (None, Some(user), Some(peer)) => {
                let mut room = Self::new(draft, actor, target.id, Conversation::direct(user, peer));
                room.put(user.clone(), Member::direct());
                room.put(peer.clone(), Member::direct());
                Ok(room)
            }
            (None, Some(_), None) => Err(not_a_member()),
            (None, None, _) => refuse(ErrorCode::NotFound, "no such conversation"),
        }
    }

    /// The seq that this request's event will get.
    pub fn seq(&self) -> u64 {
        self.conversation.last_seq + 1
    }

    /// The time that this request's event will get. Instances' clocks differ; a log's times do not go back.
    pub fn now(&self) -> i64 {
        self.draft.now.max(self.conversation.active_at)
    }

    pub fn member(&self, user: &UserId) -> Outcome<Option<&Member>> {
        match self.effects.members.get(user) {
            Some(member) => Ok(Some(member)),
            None => self.draft.member(self.id, user),
        }
    }

    /// A copy of a named user's row to change and [`put`](Self::put) back; blank if they have none.
    pub fn checkout(&self, user: &str) -> Outcome<(UserId, Member)> {
        let user = parse("user", user)?;
        let member = self.member(&user)?.cloned().unwrap_or_default();
        Ok((user, member))
    }

    pub fn put(&mut self, user: UserId, member: Member) {
        self.effects.members.insert(user, member);
    }

    /// Changes the counts of what a member has written, wherever they are kept.
    pub fn change_sent(&mut self, user: &str, change: impl FnOnce(&mut Sent)) -> Outcome<()> {
        if self.conversation.group.is_none() {
            change(self.conversation.sent_by_side(user));
        } else {
            let (user, mut member) = self.checkout(user)?;
            change(member.sent.get_or_insert_default());
            self.put(user, member);
        }
        Ok(())
    }

    /// The actor's row, or `None` for the backend. Refuses anyone who is not a member now.
    pub fn me(&self) -> Outcome<Option<&Member>> {
        let Some(user) = self.actor.user() else { return Ok(None) };
        self.member(user)?.filter(|member| member.is_present()).map(Some).ok_or_else(not_a_member)
    }

    pub fn rank(&self) -> Outcome<Rank> {
        Ok(self.me()?.map_or(Rank::Backend, |member| member.role().into()))
    }

    pub fn require(&self, permission: Permission) -> Outcome<()> {
        Ok(self.actor.require(permission, self.draft.settings)?)
    }

    pub fn group(&mut self) -> Outcome<&mut Group> {
        match &mut self.conversation.group {
            Some(group) => Ok(group),
            None => refuse(ErrorCode::Invalid, "this only works in a group"),
        }
    }

    pub fn ensure_not_dissolved(&self) -> Outcome<()> {
        let dissolved = self.conversation.group.as_ref().is_some_and(|group| group.dissolved);
        ensure(!dissolved, ErrorCode::ReadOnly, "the group is dissolved")
    }

    pub fn ensure_writable(&self) -> Outcome<()> {
        self.ensure_not_dissolved()?;
        let frozen = self.conversation.group.as_ref().is_some_and(|group| group.frozen);
        ensure(!frozen || *self.actor == Actor::Backend, ErrorCode::ReadOnly, "the group is frozen")
    }

    pub fn ensure_not_blocked(&self) -> Outcome<()> {
        ensure(self.conversation.blocking == 0, ErrorCode::Blocked, "one of you has blocked the other")
    }

    /// Whether the actor may put words before the other members: a message, edit, reaction or signal.
    pub fn ensure_may_speak(&self) -> Outcome<()> {
        let conversation = &self.conversation;
        if let Some(group) = &conversation.group {
            let me = self.me()?;
            self.ensure_writable()?;
            let silenced = me.is_some_and(|me| me.silenced || (group.silenced && Rank::from(me.role()) < Rank::Admin));
            return ensure(!silenced, ErrorCode::Silenced, "an admin has muted you");
        }
        let Some(user) = self.actor.user() else { return Ok(()) };
        if conversation.side(user) == 0 {
            return Err(not_a_member());
        }
        self.ensure_not_blocked()?;
        let friends = conversation.befriending == BOTH || conversation.roster.len() == 1;
        let stranger_allowed = !self.actor.is_client() || !self.draft.settings.friends_only;
        ensure(friends || stranger_allowed, ErrorCode::NotFriends, "direct messages are for friends only")?;
        if conversation.messages == 0 {
            self.require(Permission::StartDirect)?;
        }
        Ok(())
    }
}
