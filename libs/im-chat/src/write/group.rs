//! Groups: their settings, who is in them, and in which role.

use im_proto::{
    UserId,
    v1::{ErrorCode, GroupCreated, GroupUpdated, JoinRequested, MemberSilenced, Role, RoleChanged},
};

use super::room::{Rank, Room};
use crate::{
    Permission,
    limits::{JOIN_REQUESTS, SPANS},
    outcome::{Outcome, ensure, gather, not_a_member},
    records::{Group, Member, Outside, Span, Standing},
};

pub(super) fn create(room: &mut Room, created: &mut GroupCreated) -> Outcome<()> {
    room.require(Permission::CreateGroup)?;
    ensure(room.draft.conversation(room.id)?.is_none(), ErrorCode::Conflict, "the group exists already")?;
    if let Some(user) = room.actor.user() {
        let own = created.owner.is_empty() || created.owner == **user;
        ensure(own, ErrorCode::Forbidden, "only the backend can create a group for someone else")?;
        created.owner = user.into();
    }
    room.conversation.group = Some(Box::new(Group {
        profile: created.profile.clone(),
        kind: created.kind.clone(),
        owner: created.owner.clone(),
        history: created.history,
        joinable: created.joinable,
        ..Group::default()
    }));
    if !created.owner.is_empty() {
        created.members.push(created.owner.clone());
    }
    for (user, member) in checkout_newcomers(room, &mut created.members)? {
        let role = if *user == created.owner { Role::Owner } else { Role::Member };
        join(room, user, member, role)?;
    }
    Ok(())
}

pub(super) fn update(room: &mut Room, update: &GroupUpdated) -> Outcome<()> {
    let rank = manage(room, Rank::Admin)?;
    let may_freeze = update.frozen.is_none() || rank == Rank::Backend;
    ensure(may_freeze, ErrorCode::Forbidden, "only the backend can freeze a group")?;
    let group = room.group()?;
    group.profile = update.profile.clone().or(group.profile.take());
    group.history = update.history.unwrap_or(group.history);
    group.joinable = update.joinable.unwrap_or(group.joinable);
    group.silenced = update.silenced.unwrap_or(group.silenced);
    group.frozen = update.frozen.unwrap_or(group.frozen);
    Ok(())
}

pub(super) fn dissolve(room: &mut Room) -> Outcome<()> {
    manage(room, Rank::Owner)?;
    room.group()?.dissolved = true;
    Ok(())
}

pub(super) fn add(room: &mut Room, users: &mut Vec<String>) -> Outcome<()> {
    manage(room, Rank::Admin)?;
    ensure_roster_is_open(room)?;
    for (user, member) in checkout_newcomers(room, users)? {
        if !member.is_present() {
            join(room, user, member, Role::Member)?;
        }
    }
    users.clone_from(&room.effects.joined);
    ensure(!users.is_empty(), ErrorCode::Conflict, "they are members already")
}

pub(super) fn remove(room: &mut Room, users: &mut Vec<String>) -> Outcome<()> {
    let leaving = names_only_the_actor(room, users);
    let rank = if leaving {
        let rank = room.rank()?;
        room.ensure_not_dissolved()?;
        room.require(Permission::LeaveGroup)?;
        ensure(rank != Rank::Owner, ErrorCode::Conflict, "the owner must hand the group over or dissolve it")?;
        rank
    } else {
        manage(room, Rank::Admin)?
    };
    ensure_roster_is_open(room)?;
    for (user, member) in checkout_all(room, users)? {
        if member.is_present() {
            let allowed = leaving || Rank::from(member.role()) < rank;
            ensure(allowed, ErrorCode::Forbidden, "you can only remove members of a lower role")?;
            leave(room, user, member)?;
        }
    }
    users.clone_from(&room.effects.left);
    ensure(!users.is_empty(), ErrorCode::NotFound, "they are not members")
}

pub(super) fn change_role(room: &mut Room, change: &RoleChanged) -> Outcome<()> {
    manage(room, Rank::Owner)?;
    let (user, mut member) = checkout_member(room, &change.user)?;
    ensure(member.role() != change.role(), ErrorCode::Conflict, "they have that role already")?;
    ensure(member.role() != Role::Owner, ErrorCode::Conflict, "the owner must hand the group over first")?;
    if change.role() == Role::Owner {
        // Nobody outranks an owner enough to lift a mute.
        member.silenced = false;
        let old_owner = std::mem::replace(&mut room.group()?.owner, change.user.clone());
        if !old_owner.is_empty() {
            let (user, mut member) = room.checkout(&old_owner)?;
            member.set_role(Role::Admin);
            room.put(user, member);
        }
    }
    member.role = change.role;
    room.put(user, member);
    Ok(())
}

pub(super) fn silence(room: &mut Room, change: &MemberSilenced) -> Outcome<()> {
    let rank = manage(room, Rank::Admin)?;
    let (user, mut member) = checkout_member(room, &change.user)?;
    ensure(Rank::from(member.role()) < rank, ErrorCode::Forbidden, "you can only mute members of a lower role")?;
    ensure(member.silenced != change.silenced, ErrorCode::Conflict, "it is so already")?;
    member.silenced = change.silenced;
    room.put(user, member);
    Ok(())
}

pub(super) fn request_join(room: &mut Room, request: &mut JoinRequested) -> Outcome<()> {
    let (user, mut member) = room.checkout(room.actor.require_user()?)?;
    ensure(!member.is_present(), ErrorCode::Conflict, "you are a member already")?;
    if !room.conversation.group.as_ref().is_some_and(|group| group.joinable) {
        return Err(not_a_member());
    }
    room.ensure_writable()?;
    room.require(Permission::RequestJoin)?;
    ensure(member.standing() == Standing::Out, ErrorCode::Conflict, "you have asked already")?;
    let since = room.now();
    let group = room.group()?;
    ensure(group.join_requests < JOIN_REQUESTS, ErrorCode::Full, "the group has too many open join requests")?;
    group.join_requests += 1;
    member.set_standing(Standing::JoinRequested);
    let outside = member.outside.get_or_insert_with(|| Box::new(Outside { name: name(group), ..Outside::default() }));
    // The note is for admins. In the event it would let anyone write to the whole group.
    (outside.since, outside.note) = (since, std::mem::take(&mut request.note));
    room.effects.nudged.push((&user).into());
    room.put(user, member);
    Ok(())
}

pub(super) fn decline_join(room: &mut Room, users: &mut Vec<String>) -> Outcome<()> {
    if names_only_the_actor(room, users) {
        if room.checkout(room.actor.name())?.1.standing() == Standing::Out {
            return Err(not_a_member());
        }
        room.ensure_not_dissolved()?;
    } else {
        manage(room, Rank::Admin)?;
        ensure_roster_is_open(room)?;
    }
    for (user, mut member) in checkout_all(room, users)? {
        if member.standing() == Standing::JoinRequested {
            member.set_standing(Standing::Out);
            room.group()?.join_requests -= 1;
            room.effects.nudged.push((&user).into());
            room.put(user, member);
        }
    }
    users.clone_from(&room.effects.nudged);
    ensure(!users.is_empty(), ErrorCode::NotFound, "there is no such join request")
}

fn join(room: &mut Room, user: UserId, mut member: Member, role: Role) -> Outcome<()> {
    let (seq, max_members) = (room.seq(), room.draft.settings.max_group_members);
    let group = room.group()?;
    ensure(group.member_count < max_members, ErrorCode::Full, "the group is full")?;
    ensure(member.spans.len() < SPANS, ErrorCode::Full, "this user has joined the group too many times")?;
    group.member_count += 1;
    group.join_requests -= u32::from(member.standing() == Standing::JoinRequested);

    let mut first = seq.saturating_sub(group.history).max(1);
    while let Some(earlier) = member.spans.pop_if(|span| span.last.is_none_or(|last| last + 1 >= first)) {
        first = first.min(earlier.first);
    }
    member.spans.push(Span { first, last: None });
    member.set_standing(Standing::Group);
    member.set_role(role);
    (member.joined_seq, member.sent, member.outside) = (seq, None, None);
    room.effects.joined.push((&user).into());
    room.put(user, member);
    Ok(())
}

pub(super) fn leave(room: &mut Room, user: UserId, mut member: Member) -> Outcome<()> {
    let (seq, since, last_message_seq) = (room.seq(), room.now(), room.conversation.last_message_seq);
    let group = room.group()?;
    group.member_count -= 1;
    if member.role() == Role::Owner {
        group.owner.clear();
    }
    if let Some(span) = member.spans.last_mut() {
        span.last = Some(seq);
    }
    member.set_standing(Standing::Out);
    member.set_role(Role::Unspecified);
    member.outside = Some(Box::new(Outside { since, last_message_seq, name: name(group), note: String::new() }));
    room.effects.left.push((&user).into());
    room.put(user, member);
    Ok(())
}

/// Checks that the actor can run this group with at least that rank, and returns their own.
fn manage(room: &mut Room, needed: Rank) -> Outcome<Rank> {
    let rank = room.rank()?;
    room.group()?;
    room.ensure_writable()?;
    room.require(Permission::ManageGroup)?;
    let message = if needed == Rank::Owner { "only the owner can do this" } else { "only admins can do this" };
    ensure(rank >= needed, ErrorCode::Forbidden, message)?;
    Ok(rank)
}

fn ensure_roster_is_open(room: &mut Room) -> Outcome<()> {
    let open = !room.group()?.owner.is_empty() || !room.actor.is_client();
    ensure(open, ErrorCode::Forbidden, "only the backend changes the members of a group without an owner")
}

fn names_only_the_actor(room: &Room, users: &[String]) -> bool {
    users.iter().all(|user| user == room.actor.name())
}

fn checkout_all(room: &Room, users: &mut Vec<String>) -> Outcome<Vec<(UserId, Member)>> {
    users.sort();
    users.dedup();
    gather(users.iter().map(|user| room.checkout(user)))
}

/// A group must not be a way round a block.
fn checkout_newcomers(room: &Room, users: &mut Vec<String>) -> Outcome<Vec<(UserId, Member)>> {
    let blocks = gather(users.iter().filter(|_| room.actor.is_client()).map(|user| {
        let direct = room.draft.conversation(im_proto::ConversationId::direct(room.actor.name(), user))?;
        Ok(direct.is_some_and(|direct| direct.blocking & direct.side(user) != 0))
    }));
    let newcomers = checkout_all(room, users)?;
    ensure(!blocks?.contains(&true), ErrorCode::Blocked, "one of them has blocked you")?;
    Ok(newcomers)
}

fn checkout_member(room: &Room, user: &str) -> Outcome<(UserId, Member)> {
    let (user, member) = room.checkout(user)?;
    ensure(member.is_present(), ErrorCode::NotFound, "they are not a member")?;
    Ok((user, member))
}

fn name(group: &Group) -> String {
    group.profile.as_ref().map(|profile| profile.name.clone()).unwrap_or_default()
}
