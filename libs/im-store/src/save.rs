//! The statements that store a transaction's changes.

use im_chat::{Writes, records::Logged};
use prost::Message as _;

use crate::sql::{Call, key, sql};

/// Each statement once, with the keys of all the partitions.
pub(crate) fn plan(partitions: &[Writes]) -> Vec<Call> {
    let merge = |all: Vec<Call>, next| all.into_iter().zip(next).map(|(all, next)| all.and(next)).collect();
    let mut calls = partitions.iter().map(every_statement).reduce(merge).unwrap_or_default();
    calls.retain(|call| call.keys > 0);
    calls
}

fn every_statement(writes: &Writes) -> Vec<Call> {
    let journal = sql!(Each, "INSERT INTO journal VALUES ($1, $2, $3)");
    let mut calls = vec![Call::one(journal, key![writes.partition, writes.position, writes.journal.clone()])];
    calls.extend(rows(writes, writes.position));
    calls.extend(log(writes));
    calls.extend(recalls(writes));
    calls.extend(expiries(writes));
    calls.extend(files_and_devices(writes));
    calls
}

fn rows(writes: &Writes, position: u64) -> [Call; 5] {
    [
        Call::new(
            sql!(
                Insert,
                "INSERT INTO conversations VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (id) DO UPDATE SET
                   position = excluded.position, last_seq = excluded.last_seq, active_at = excluded.active_at,
                   oldest_at = excluded.oldest_at, class = excluded.class, record = excluded.record"
            ),
            writes.conversations.iter().map(|(id, row)| {
                key![
                    *id,
                    position,
                    row.last_seq,
                    row.active_at,
                    row.oldest_at,
                    row.class() as i64,
                    row.kind(),
                    row.encode_to_vec()
                ]
            }),
        ),
        Call::new(
            sql!(
                Insert,
                "INSERT INTO members VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
                 ON CONFLICT (user_id, conversation) DO UPDATE SET
                   position = excluded.position, standing = excluded.standing, delivered = excluded.delivered,
                   read = excluded.read, pinned = excluded.pinned, left_at = excluded.left_at, record = excluded.record"
            ),
            writes.members.iter().map(|((id, user), row)| {
                let (standing, left_at) = (i64::from(row.standing), row.outside.as_ref().map_or(0, |out| out.since));
                key![*id, position, standing, row.delivered, row.read, row.pinned, left_at, user, row.encode_to_vec()]
            }),
        ),
        Call::new(
            sql!(Insert, "INSERT INTO users VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET record = excluded.record"),
            writes.users.iter().map(|(user, row)| key![user, row.encode_to_vec()]),
        ),
        Call::new(
            sql!(Each, "DELETE FROM bans WHERE network = $1"),
            writes.bans.iter().map(|(network, _)| key![network]),
        ),
        Call::new(
            sql!(Insert, "INSERT INTO bans VALUES ($1, $2)"),
            writes.bans.iter().filter_map(|(network, ban)| Some(key![network, ban.as_ref()?.encode_to_vec()])),
        ),
    ]
}

fn log(writes: &Writes) -> [Call; 5] {
    [
        Call::new(
            sql!(Insert, "INSERT INTO events VALUES ($1, $2, $3, $4, $5, $6, $7)"),
            writes.appended.iter().map(|event| {
                let Logged { conversation, seq, id, messages_before, body } = event;
                key![
                    *conversation,
                    *seq,
                    *id,
                    *messages_before,
                    event.is_live_message(),
                    &body.sender,
                    body.encode_to_vec()
                ]
            }),
        ),
        Call::new(
            sql!(Each, "UPDATE events SET live = $3, body = $4 WHERE conversation = $1 AND seq = $2"),
            writes
                .rewritten
                .iter()
                .map(|event| key![event.conversation, event.seq, event.is_live_message(), event.body.encode_to_vec()]),
        ),
        Call::new(
            sql!(Insert, "INSERT INTO mentions VALUES ($1, $2, $3, $4)"),
            writes.mentions.iter().map(|((id, seq), user, sender)| key![*id, *seq, user, sender]),
        ),
        Call::new(
            sql!(Insert, "INSERT INTO reactions VALUES ($1, $2, $3, $4)"),
            writes.reactions_added.iter().map(|((id, seq), user, emoji)| key![*id, *seq, user, emoji]),
        ),
        Call::new(
            sql!(Each, "DELETE FROM reactions WHERE conversation = $1 AND seq = $2 AND user_id = $3 AND emoji = $4"),
            writes.reactions_removed.iter().map(|((id, seq), user, emoji)| key![*id, *seq, user, emoji]),
        ),
    ]
}

fn recalls(writes: &Writes) -> [Call; 3] {
    let for_each = |statement| Call::new(statement, writes.recalls.iter().map(|(id, seq)| key![*id, *seq]));
    let count = sql!(
        Each,
        "INSERT INTO recalls VALUES ($1, 1, $2, 1), ($1, 64, $2 / 64 * 64, 1), ($1, 4096, $2 / 4096 * 4096, 1)
         ON CONFLICT (conversation, width, first_seq) DO UPDATE SET recalled = recalls.recalled + 1"
    );
    [
        sql!(Each, "DELETE FROM mentions WHERE conversation = $1 AND seq = $2"),
        sql!(Each, "DELETE FROM reactions WHERE conversation = $1 AND seq = $2"),
        count,
    ]
    .map(for_each)
}

fn expiries(writes: &Writes) -> [Call; 4] {
    let statements = [
        sql!(Each, "DELETE FROM events WHERE conversation = $1 AND seq <= $2"),
        sql!(Each, "DELETE FROM mentions WHERE conversation = $1 AND seq <= $2"),
        sql!(Each, "DELETE FROM reactions WHERE conversation = $1 AND seq <= $2"),
        // The widest stretches stay: they carry the count of all those before.
        sql!(Each, "DELETE FROM recalls WHERE conversation = $1 AND width IN (1, 64) AND first_seq < $2 / 4096 * 4096"),
    ];
    statements.map(|statement| Call::new(statement, writes.expired.iter().map(|(id, seq)| key![*id, *seq])))
}

fn files_and_devices(writes: &Writes) -> [Call; 3] {
    [
        Call::new(
            sql!(
                Insert,
                "INSERT INTO files VALUES ($1, $2, $3, $4)
                 ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at, record = excluded.record"
            ),
            writes.files.iter().map(|(id, file)| key![*id, file.expires_at, &file.owner, file.encode_to_vec()]),
        ),
        Call::new(
            sql!(Insert, "INSERT INTO file_parts VALUES ($1, $2, $3, $4)"),
            writes.parts.iter().map(|(id, part)| key![*id, part.stop, part.start, part.attempt]),
        ),
        Call::new(
            sql!(
                Insert,
                "INSERT INTO devices VALUES ($1, $2, $3)
                 ON CONFLICT (id) DO UPDATE SET next_expiry = excluded.next_expiry, record = excluded.record"
            ),
            writes.devices.iter().map(|(id, device)| key![id, device.next_expiry(), device.encode_to_vec()]),
        ),
    ]
}
