//! Paged lists: conversations, members, contacts and profiles.

use im_proto::{
    ConversationId, UserId,
    v1::{self, ErrorCode},
};
use prost::Message as _;

use super::{
    page_limit,
    summary::{self, View},
};
use crate::{
    Actor, Facts,
    facts::{Changed, Contacts, Recent, Roster},
    limits::*,
    outcome::{Outcome, at_most, check_optional_id, ensure, gather, invalid, not_a_member, parse, refuse},
    records::Standing,
    write::room::Rank,
};

pub(super) fn conversations(
    facts: &Facts,
    user: &UserId,
    request: &v1::ListConversations,
) -> Outcome<v1::Conversations> {
    check_optional_id("kind", &request.kind)?;
    let before = match request.cursor.as_str() {
        "" => (i64::MAX, ConversationId([0; 16])),
        cursor => cursor
            .split_once('-')
            .and_then(|(at, id)| at.parse().ok().zip(id.parse().ok()))
            .ok_or_else(|| invalid("`cursor` is not one that this list gave out"))?,
    };
    let limit = page_limit(request.limit, 50, CONVERSATIONS_PER_PAGE);
    let key = Recent {
        user: user.clone(),
        before,
        kind: request.kind.clone(),
        only_pinned: request.pinned,
        limit: limit + 1,
    };
    let recent = facts.recent.get(key)?;
    let ids: Vec<_> = recent.iter().take(limit as usize).map(|(_, id)| *id).collect();
    let (conversations, count) = summary::page(facts, user, &ids)?;
    Ok(v1::Conversations { conversations, next: next(recent, count, |(at, id)| format!("{at}-{id}")) })
}

pub(super) fn named_conversations(
    facts: &Facts,
    actor: &Actor,
    request: &v1::GetConversations,
) -> Outcome<v1::Conversations> {
    at_most("conversations", request.conversations.len(), CONVERSATIONS_PER_GET)?;
    let ids = request.conversations.iter().map(|id| parse("conversations", id)).collect::<Result<Vec<_>, _>>()?;
    let conversations = summary::summaries(facts, actor, &ids)?.into_iter().flatten().collect();
    Ok(v1::Conversations { conversations, next: String::new() })
}

pub(super) fn members(facts: &Facts, actor: &Actor, request: &v1::ListMembers) -> Outcome<v1::Members> {
    check_optional_id("cursor", &request.cursor)?;
    let view = match View::open(facts, actor, parse("conversation", &request.conversation)?)? {
        Some(view) if view.member.is_present() => view,
        None if *actor == Actor::Backend => return refuse(ErrorCode::NotFound, "no such conversation"),
        _ => return Err(not_a_member()),
    };
    ensure(view.conversation.group.is_some(), ErrorCode::Invalid, "this only works in a group")?;
    let admin = view.user.is_none() || Rank::from(view.member.role()) >= Rank::Admin;
    ensure(admin || !request.join_requests, ErrorCode::Forbidden, "only admins can list join requests")?;

    let limit = page_limit(request.limit, 100, PAGE_ITEMS);
    let rows = facts.rosters.get(Roster {
        conversation: view.id,
        standing: if request.join_requests { Standing::JoinRequested } else { Standing::Group },
        after: request.cursor.clone(),
        delivered: request.delivered.min(MAX_SEQ),
        read: request.read.min(MAX_SEQ),
        limit: limit + 1,
    })?;
    let (mut members, mut count, mut bytes) = (Vec::new(), 0, 0);
    for (user, row) in rows.iter().take(limit as usize) {
        count += 1;
        // A cursor also passes the events that its owner was never shown.
        let shown =
            |seq: u64| seq == 0 || row.spans.iter().any(|span| (span.first..=span.last.unwrap_or(seq)).contains(&seq));
        if shown(request.read) && shown(request.delivered) {
            let note = row.outside.as_ref().map(|outside| outside.note.clone()).unwrap_or_default();
            let (role, silenced, delivered, read) = (row.role, row.silenced, row.delivered, row.read);
            let member = v1::Member { user: user.clone(), role, silenced, delivered, read, note };
            bytes += member.encoded_len();
            members.push(member);
        }
        if bytes >= PAGE_BYTES {
            break;
        }
    }
    Ok(v1::Members { members, next: next(rows, count, |(user, _)| user.clone()) })
}

pub(super) fn contacts(facts: &Facts, user: &UserId, request: &v1::ListContacts) -> Outcome<v1::Contacts> {
    let after = if request.cursor.is_empty() { ConversationId([0; 16]) } else { parse("cursor", &request.cursor)? };
    let limit = page_limit(request.limit, 100, PAGE_ITEMS);
    let ids = facts.contacts.get(Contacts { user: user.clone(), after, limit: limit + 1 })?;
    let rows = gather(ids.iter().take(limit as usize).map(|&id| facts.conversations.get(id)))?;
    let contacts = ids.iter().zip(&rows).filter_map(|(id, conversation)| {
        let conversation = conversation.as_ref()?;
        let (relation, blocked) = (conversation.relation(user), conversation.blocking & conversation.side(user) != 0);
        (blocked || relation != v1::Relation::None).then(|| v1::Contact {
            user: conversation.peer(user).to_owned(),
            conversation: id.to_string(),
            relation: relation.into(),
            blocked,
        })
    });
    Ok(v1::Contacts { contacts: contacts.collect(), next: next(ids, rows.len(), ToString::to_string) })
}

pub(super) fn profiles(facts: &Facts, request: &v1::Users) -> Outcome<v1::Profiles> {
    at_most("users", request.users.len(), PROFILES_PER_GET)?;
    let profiles = gather(request.users.iter().map(|user| {
        let profile = facts.users.get(parse("users", user)?)?.as_ref().and_then(|record| record.profile.clone());
        Ok(v1::UserProfile { user: user.clone(), profile: Some(profile.unwrap_or_default()) })
    }))?;
    Ok(v1::Profiles { profiles })
}

pub(super) fn memberships(facts: &Facts, user: &UserId, after: ConversationId) -> Outcome<Vec<ConversationId>> {
    let first = ConversationId(u128::from_be_bytes(after.0).saturating_add(1).to_be_bytes());
    facts
        .changed
        .get(Changed { user: user.clone(), first, last: ConversationId([0xff; 16]), position: 0, limit: PAGE_ITEMS })
        .cloned()
}

/// The cursor after the first `used` rows, or an empty one if those were all.
fn next<T>(rows: &[T], used: usize, cursor: impl Fn(&T) -> String) -> String {
    rows[..used].last().filter(|_| used < rows.len()).map(cursor).unwrap_or_default()
}
