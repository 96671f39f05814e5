//! What happened in a run, and the check of the six promises against it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

#[derive(Clone, Default)]
pub struct History {
    /// In the order in which the apps gave them to their SDKs.
    pub sends: Vec<Sent>,
    pub devices: Vec<Device>,
    /// By conversation, as the database has them at the end.
    pub logs: HashMap<String, Log>,
    /// The time to wait that each refusal for overload or an outage gave.
    pub retry_after_ms: Vec<u32>,
}

#[derive(Clone, Debug)]
pub struct Sent {
    pub conversation: String,
    /// Only a retry has the same.
    pub text: String,
    /// The client whose order it must keep. Retries and reports have none.
    pub client: Option<usize>,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Unanswered,
    Acked(u64),
    Refused,
}

#[derive(Clone, Default)]
pub struct Device {
    pub user: String,
    /// Conversation, seq and id, as the app was handed them.
    pub events: Vec<(String, u64, String)>,
}

#[derive(Clone, Default)]
pub struct Log {
    /// Of a direct conversation.
    pub pair: Vec<String>,
    pub events: Vec<Stored>,
}

#[derive(Clone, Default)]
pub struct Stored {
    pub seq: u64,
    pub id: String,
    /// Empty unless it is a message or a report.
    pub text: String,
    pub joined: Vec<String>,
    pub left: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Breach {
    /// 1: an ack means stored.
    Lost,
    /// Stored, though nobody sent it or its sender was told that it was refused.
    Unwanted,
    /// 2: a retry never duplicates.
    StoredTwice,
    /// 3: one order.
    Gap,
    Reordered,
    Disagreement,
    /// 4: every device catches up, with each event once and in order.
    Missed,
    HandedTwice,
    HandedOutOfOrder,
    /// 5: only members see events.
    Leaked,
    /// 6: no silent drop, and a refusal says when to retry.
    Unanswered,
    NoRetryTime,
}

/// For each kind: how often, and the first case.
#[derive(Default, Debug)]
pub struct Breaches(pub BTreeMap<Breach, (usize, String)>);

impl Breaches {
    fn unless(&mut self, holds: bool, breach: Breach, case: impl std::fmt::Debug) {
        if !holds {
            self.0.entry(breach).or_insert_with(|| (0, format!("{case:?}"))).0 += 1;
        }
    }
}

impl Log {
    fn at(&self, seq: u64) -> Option<&Stored> {
        self.events.binary_search_by_key(&seq, |event| event.seq).ok().map(|index| &self.events[index])
    }

    /// From joining to removal, both included.
    fn visible_to(&self, user: &String) -> impl Iterator<Item = u64> {
        let mut is_member = self.pair.contains(user);
        self.events.iter().filter_map(move |event| {
            let sees = is_member || event.joined.contains(user);
            is_member = sees && !event.left.contains(user);
            sees.then_some(event.seq)
        })
    }
}

impl History {
    pub fn check(&self) -> Breaches {
        let mut breaches = Breaches::default();
        self.check_sends(&mut breaches);
        self.check_logs(&mut breaches);
        self.devices.iter().for_each(|device| self.check_device(device, &mut breaches));
        breaches.unless(!self.retry_after_ms.contains(&0), Breach::NoRetryTime, ());
        breaches
    }

    /// Each message once, however often it was sent.
    pub fn acked(&self) -> HashSet<(&str, &str)> {
        let acked = self.sends.iter().filter(|sent| matches!(sent.outcome, Outcome::Acked(_)));
        acked.map(|sent| (&*sent.conversation, &*sent.text)).collect()
    }

    fn stored(&self, conversation: &str, seq: u64) -> Option<&Stored> {
        self.logs.get(conversation)?.at(seq)
    }

    fn check_sends(&self, breaches: &mut Breaches) {
        let mut latest = HashMap::new();
        for sent in &self.sends {
            breaches.unless(sent.outcome != Outcome::Unanswered, Breach::Unanswered, sent);
            let Outcome::Acked(seq) = sent.outcome else { continue };
            let is_there = self.stored(&sent.conversation, seq).is_some_and(|event| event.text == sent.text);
            breaches.unless(is_there, Breach::Lost, sent);
            if let Some(client) = sent.client {
                breaches.unless(latest.insert((client, &sent.conversation), seq) < Some(seq), Breach::Reordered, sent);
            }
        }
    }

    fn check_logs(&self, breaches: &mut Breaches) {
        let acked = self.acked();
        for (id, log) in &self.logs {
            let mut texts = HashSet::new();
            for (expected, Stored { seq, text, .. }) in (1..).zip(&log.events) {
                breaches.unless(*seq == expected, Breach::Gap, (id, seq));
                if !text.is_empty() {
                    breaches.unless(texts.insert(text), Breach::StoredTwice, (id, text));
                    breaches.unless(acked.contains(&(id, text)), Breach::Unwanted, (id, text));
                }
            }
        }
    }

    fn check_device(&self, Device { user, events }: &Device, breaches: &mut Breaches) {
        let visible = self.logs.iter().flat_map(|(id, log)| log.visible_to(user).map(move |seq| (id, seq)));
        let (visible, mut handed, mut latest) = (BTreeSet::from_iter(visible), BTreeSet::new(), HashMap::new());
        for (conversation, seq, id) in events {
            let case = (user, conversation, seq);
            breaches.unless(
                self.stored(conversation, *seq).is_some_and(|event| event.id == *id),
                Breach::Disagreement,
                case,
            );
            breaches.unless(visible.contains(&(conversation, *seq)), Breach::Leaked, case);
            breaches.unless(handed.insert((conversation, *seq)), Breach::HandedTwice, case);
            breaches.unless(latest.insert(conversation, seq) <= Some(seq), Breach::HandedOutOfOrder, case);
        }
        visible.iter().for_each(|event| breaches.unless(handed.contains(event), Breach::Missed, (user, event)));
    }

    /// Shows that the check can fail: breaks each promise in a copy of this history, which must be
    /// a good one with messages in a group that someone has left. Gives what went unnoticed.
    pub fn unnoticed_damage(&self) -> Vec<Breach> {
        type Damage = fn(&mut History);
        let damages: [(Breach, Damage); 12] = [
            (Breach::Lost, |history| history.first_message().text.clear()),
            (Breach::Unwanted, |history| history.first_message().text.push('!')),
            (Breach::StoredTwice, |history| {
                let copy = history.first_message().clone();
                let log =
                    history.logs.values_mut().find(|log| log.events.iter().any(|event| event.id == copy.id)).unwrap();
                log.events.push(Stored { seq: log.events.len() as u64 + 1, ..copy });
            }),
            (Breach::Gap, |history| history.first_message().seq += 1),
            (Breach::Reordered, |history| history.sends.reverse()),
            (Breach::Disagreement, |history| history.devices[0].events[0].2.push('!')),
            (Breach::Missed, |history| drop(history.devices[0].events.pop())),
            (Breach::HandedTwice, |history| history.devices[0].events.extend_from_within(..1)),
            (Breach::HandedOutOfOrder, |history| history.devices[0].events.reverse()),
            (Breach::Leaked, |history| {
                let (id, user, next) = history
                    .logs
                    .iter()
                    .find_map(|(id, log)| {
                        let mut pairs = log.events.iter().zip(&log.events[1.min(log.events.len())..]);
                        let (removal, next) =
                            pairs.find(|(event, next)| !event.left.is_empty() && next.joined.is_empty())?;
                        Some((id, &removal.left[0], next))
                    })
                    .unwrap();
                let device = history.devices.iter_mut().find(|device| device.user == *user).unwrap();
                device.events.push((id.clone(), next.seq, next.id.clone()));
            }),
            (Breach::Unanswered, |history| history.sends[0].outcome = Outcome::Unanswered),
            (Breach::NoRetryTime, |history| history.retry_after_ms.push(0)),
        ];
        let unnoticed = damages.into_iter().filter(|(breach, damage)| {
            let mut damaged = self.clone();
            damage(&mut damaged);
            !damaged.check().0.contains_key(breach)
        });
        unnoticed.map(|(breach, _)| breach).collect()
    }

    fn first_message(&mut self) -> &mut Stored {
        self.logs.values_mut().flat_map(|log| &mut log.events).find(|event| !event.text.is_empty()).unwrap()
    }
}
