//! What gateways ask for themselves.

use im_proto::{
    ConversationId, UserId,
    internal::{Admission, Admit, Ban, Entry, ReadJournalRequest, ReadJournalResponse, Watching},
    v1::{Presence, Users},
};
use prost::Message as _;

use crate::{
    Actor, Facts, Permission, Settings,
    facts::Journal,
    limits::WATCHED_USERS,
    outcome::{Outcome, at_most, gather, parse},
    records::BOTH,
    write::bans::in_force,
};

pub(super) fn admit(facts: &Facts, user: &UserId, admit: &Admit) -> Outcome<Admission> {
    if let Some(id) = user.as_device() {
        let welcome = facts
            .devices
            .get(id.to_owned())?
            .as_ref()
            .is_some_and(|device| !device.disabled && device.rekeyed_at < admit.issued_at);
        return Ok(Admission { revoked: !welcome, ..Admission::default() });
    }
    let (record, subscriptions) = (facts.users.get(user.clone()), facts.subscriptions.get(user.clone()));
    let revoked_at = record?
        .as_ref()
        .map_or(0, |record| record.revoked_at.max(record.revoked_devices.get(&admit.device).copied().unwrap_or(0)));
    Ok(Admission {
        revoked: revoked_at != 0 && admit.issued_at <= revoked_at,
        subscriptions: subscriptions?.clone(),
        wants_notices: false,
    })
}

pub(super) fn last_seen(facts: &Facts, user: &UserId) -> Outcome<i64> {
    Ok(facts.users.get(user.clone())?.as_ref().map_or(0, |record| record.last_seen))
}

pub(super) fn watch(facts: &Facts, settings: &Settings, actor: &Actor, request: &Users) -> Outcome<Watching> {
    actor.require(Permission::WatchPresence, settings)?;
    at_most("users", request.users.len(), WATCHED_USERS)?;
    let watcher = actor.require_user()?;
    facts.in_many_groups.want(watcher.clone());
    let users = gather(request.users.iter().map(|user| {
        let user: UserId = parse("users", user)?;
        let last_seen = last_seen(facts, &user);
        let allowed = match facts.conversations.get(ConversationId::direct(watcher, &user))? {
            _ if user == *watcher => true,
            Some(direct) if direct.blocking != 0 => false,
            Some(direct) if direct.befriending == BOTH || direct.spoke == BOTH => true,
            _ if *facts.in_many_groups.get(watcher.clone())? && !*facts.in_many_groups.get(user.clone())? => {
                *facts.share_group.get((user.clone(), watcher.clone()))?
            }
            _ => *facts.share_group.get((watcher.clone(), user.clone()))?,
        };
        let presence = Presence { user: (&user).into(), online: false, last_seen: last_seen? };
        Ok(allowed.then_some(presence))
    }))?;
    Ok(Watching { users: users.into_iter().flatten().collect() })
}

pub(super) fn bans(facts: &Facts, now: i64) -> Outcome<Vec<Ban>> {
    Ok(facts.bans.get(())?.iter().filter(|ban| in_force(ban, now)).cloned().collect())
}

pub(super) fn journal(facts: &Facts, request: &ReadJournalRequest) -> Outcome<ReadJournalResponse> {
    let heads = facts.heads.get(())?;
    let response = |entries, lost| Ok(ReadJournalResponse { heads: Some(heads.clone()), entries, lost });
    let (Some(after), Some(through)) = (&request.after, &request.through) else { return response(Vec::new(), false) };
    let same_history = [after, through].iter().all(|point| {
        (&point.database, &point.timeline, point.positions.len())
            == (&heads.database, &heads.timeline, heads.positions.len())
            && point.positions.iter().zip(&heads.positions).all(|(position, head)| position <= head)
    });
    if !same_history {
        return response(Vec::new(), true);
    }
    let wanted =
        after.positions.iter().zip(&through.positions).enumerate().filter(|(_, (after, through))| after < through);
    let runs = gather(wanted.map(|(partition, (&after, &through))| {
        facts.journal.get(Journal { partition, after, through }).map(|run| (after, run))
    }))?;
    // Every position has an entry, so a run that starts late has been trimmed.
    if runs.iter().any(|(after, run)| run.first().map(|(position, _)| *position) != Some(after + 1)) {
        return response(Vec::new(), true);
    }
    match runs.into_iter().flat_map(|(_, run)| run).map(|(_, entry)| Entry::decode(entry.clone())).collect() {
        Ok(entries) => response(entries, false),
        Err(_) => response(Vec::new(), true),
    }
}
