use std::{collections::BTreeSet, time::Instant};

use bytes::Bytes;
use im_proto::internal::{Change, Entry, Frame, Subscription, Topic, change::Control};
use proptest::prelude::*;

use super::*;
use crate::{limits::Settings, link::State, outbox::SYNC_NEEDED};

const GROUP: Bytes = Bytes::from_static(&[7; 16]);

fn link(id: u64, user: &str, device: &str) -> Arc<Link> {
    Arc::new(Link {
        id,
        user: user.parse().unwrap(),
        device: device.into(),
        address: [127, 0, 0, 1].into(),
        since: 100,
        accepts_deflate: false,
        state: State { issued_at: 50, ..State::default() }.into(),
    })
}

fn log_in(registry: &mut Registry, id: u64, user: &str, device: &str) -> Arc<Link> {
    let link = link(id, user, device);
    registry.add(link.clone());
    assert!(registry.activate(&link, "instance", 5));
    link
}

fn with_context(run: impl FnOnce(&mut Context)) -> Tally {
    let settings = Settings::default();
    let mut context = Context { settings: &settings, compress_above: 0, now: Instant::now(), tally: Tally::default() };
    run(&mut context);
    context.tally
}

fn written(link: &Link) -> Vec<Bytes> {
    std::iter::from_fn(|| link.state.lock().outbox.pop()).collect()
}

fn closed(link: &Link) -> Option<CloseReason> {
    link.state.lock().close.as_ref().map(|close| close.reason())
}

fn entry(position: u64, change: Change) -> Entry {
    Entry { partition: 0, position, changes: vec![change] }
}

fn to_bob(position: u64, origin: u64) -> Entry {
    let frames = vec![Frame { payload: "hello".into(), origin, ..Frame::default() }];
    entry(position, Change { users: vec!["bob".into()], frames, ..Change::default() })
}

#[test]
fn the_same_device_replaces_its_old_connection_whose_clean_up_spares_the_new() {
    let mut registry = Registry::default();
    let (old, new) = (log_in(&mut registry, 1, "bob", "phone"), log_in(&mut registry, 2, "bob", "phone"));
    assert_eq!((closed(&old), closed(&new)), (Some(CloseReason::Replaced), None));
    registry.remove(&old);
    with_context(|context| registry.deliver(&to_bob(1, 0), context));
    assert_eq!((written(&old).len(), written(&new).len()), (0, 1));
}

#[test]
fn a_sixth_device_is_refused_but_a_known_one_is_not() {
    let mut registry = Registry::default();
    let _five: Vec<_> = (1..=5).map(|id| log_in(&mut registry, id, "bob", &id.to_string())).collect();
    assert!(!registry.activate(&link(6, "bob", "6"), "", 5));
    assert!(registry.activate(&link(7, "bob", "5"), "", 5));
}

#[test]
fn the_journal_calls_for_a_sync_only_where_a_push_was_missed() {
    let mut registry = Registry::default();
    let (phone, laptop) = (log_in(&mut registry, 1, "bob", "phone"), log_in(&mut registry, 2, "bob", "laptop"));
    with_context(|context| {
        registry.deliver(&to_bob(1, phone.id), context);
        registry.follow(&to_bob(1, 0), context);
    });
    assert_eq!((written(&phone), written(&laptop)), (vec![], vec!["hello".into()]));
    assert_eq!(with_context(|context| registry.follow(&to_bob(2, 0), context)).repaired, 2);
    assert_eq!(written(&phone), std::slice::from_ref(&*SYNC_NEEDED));
}

#[test]
fn a_revocation_reaches_a_login_in_progress_and_spares_newer_tokens() {
    let mut registry = Registry::default();
    let (pending, newer) = (link(1, "bob", "phone"), log_in(&mut registry, 2, "bob", "laptop"));
    registry.add(pending.clone());
    newer.state.lock().issued_at = 61;
    let order =
        Disconnect { user: "bob".into(), reason: CloseReason::TokenRevoked.into(), at: 60, ..Disconnect::default() };
    with_context(|context| {
        registry.follow(&entry(1, Change { control: Some(Control::Disconnect(order)), ..Change::default() }), context)
    });
    assert_eq!((closed(&pending), closed(&newer)), (Some(CloseReason::TokenRevoked), None));
}

#[test]
fn the_sweep_removes_only_links_whose_task_is_gone() {
    let mut registry = Registry::default();
    let (_kept, lost) = (log_in(&mut registry, 1, "alice", "a"), log_in(&mut registry, 2, "bob", "b"));
    registry.subscribe(&lost, &[Subscription { conversation: GROUP, as_of: 1 }]);
    registry.watch(&lost, ["alice", "alice"].into_iter());
    assert!(registry.sweep().is_empty());
    drop(lost);
    assert_eq!(registry.sweep().len(), 1);
    assert_eq!((registry.online_users(), registry.watched_users().len()), (1, 0));
}

/// A topic's log in which each event is a message (`None`) or toggles one of three users.
fn topic_log(events: &[Option<usize>]) -> (Vec<Entry>, Vec<BTreeSet<usize>>) {
    let (mut entries, mut rosters, mut roster_seq) = (Vec::new(), vec![BTreeSet::from([0, 1])], 0);
    for (seq, event) in (1..).zip(events) {
        let (mut roster, mut topic) = (rosters.last().unwrap().clone(), Topic { roster_seq, ..Topic::default() });
        if let Some(user) = *event {
            if roster.insert(user) {
                &mut topic.joined
            } else {
                roster.remove(&user);
                &mut topic.left
            }
            .push(user.to_string());
            roster_seq = seq;
        }
        let frames = vec![Frame { payload: seq.to_string().into(), ..Frame::default() }];
        entries.push(entry(
            seq,
            Change {
                conversation: GROUP,
                first_seq: seq,
                last_seq: seq,
                topic: Some(topic),
                frames,
                ..Change::default()
            },
        ));
        rosters.push(roster);
    }
    (entries, rosters)
}

proptest! {
    /// Pushes are lost, doubled and reordered at will, and logins see old snapshots.
    #[test]
    fn a_topic_reaches_every_member_and_nobody_else(
        events in prop::collection::vec(prop::option::weighted(0.4, 0..3usize), 1..25),
        steps in prop::collection::vec(prop::option::weighted(0.7, 0..25usize), 0..60),
        subscribed_at in prop::array::uniform3(0..60usize),
    ) {
        let (entries, rosters) = topic_log(&events);
        let mut registry = Registry::default();
        let links: Vec<_> = (0..3).map(|user| log_in(&mut registry, user + 1, &user.to_string(), "d")).collect();
        let (mut followed, mut committed) = (0, 0);
        // For each user: the events pushed, and how far a sync has brought them.
        let mut seen = vec![(BTreeSet::new(), 0); 3];
        let subscribe = |registry: &mut Registry, user: usize, as_of: usize| {
            let topics = rosters[as_of].contains(&user).then_some(Subscription { conversation: GROUP, as_of: as_of as u64 });
            registry.subscribe(&links[user], topics.as_slice());
            links[user].request_sync();
        };
        for (index, step) in steps.into_iter().chain([None; 90]).enumerate() {
            (0..3).filter(|user| subscribed_at[*user] == index).for_each(|user| subscribe(&mut registry, user, 0));
            let tally = with_context(|context| match step {
                Some(pick) => {
                    committed = committed.max(pick % entries.len() + 1);
                    registry.deliver(&entries[pick % entries.len()], context);
                }
                // The last entry waits until everyone has logged in, to reveal what they missed.
                None if followed + usize::from(index < 60) < entries.len() => {
                    followed += 1;
                    committed = committed.max(followed);
                    registry.follow(&entries[followed - 1], context);
                }
                None => {}
            });
            tally.resubscribe.iter().for_each(|link| subscribe(&mut registry, link.id as usize - 1, committed));
            for (user, (pushed, synced)) in seen.iter_mut().enumerate() {
                for frame in written(&links[user]) {
                    match std::str::from_utf8(&frame).ok().and_then(|text| text.parse::<usize>().ok()) {
                        Some(seq) => _ = pushed.insert(seq),
                        None => *synced = committed,
                    }
                }
            }
        }
        for (user, (pushed, synced)) in seen.iter().enumerate() {
            for seq in 1..=entries.len() {
                let member = rosters[seq].contains(&user) || rosters[seq - 1].contains(&user);
                prop_assert!(member || !pushed.contains(&seq), "user {user} was shown {seq}");
                // A later push reveals the gap, which the client then fetches.
                prop_assert!(!member || pushed.last() >= Some(&seq) || seq <= *synced, "user {user} missed {seq}");
            }
        }
    }
}
