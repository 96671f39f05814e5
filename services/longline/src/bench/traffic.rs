//! Direct and group messages.

use std::{collections::BTreeSet, time::Duration};

use futures_util::FutureExt as _;
use im_chat::limits::USERS_PER_EVENT;
use im_client::{Client, Target};
use im_load::{Figures, Writer};
use im_proto::v1::{Content, GroupCreated, Users, content::Kind};
use im_runtime::Config;

use super::{Load, fleet::Fleet};

pub(super) async fn direct(load: &Load, recipients: usize, config: &Config) -> anyhow::Result<Figures> {
    let fleet = Fleet::connect(&load.setup, load.receipts, config).await?;
    let count = fleet.clients.len();
    let writers = (0..count).map(|sender| {
        let mut others = BTreeSet::from([(sender ^ 1) % count]);
        while others.len() < recipients.min(count - 1) {
            others.insert((sender + rand::random_range(1..count)) % count);
        }
        writer(&fleet, sender, others.into_iter().map(|other| Target::User(fleet.user(other))).collect(), 1, load.size)
    });
    let mut figures = load.drive(&fleet.ledger, writers.collect()).await?;
    figures.insert("mode".into(), "direct".into());
    figures.extend(fleet.finish().await);
    Ok(figures)
}

pub(super) async fn group(load: &Load, senders: usize, offline: usize, config: &Config) -> anyhow::Result<Figures> {
    let fleet = Fleet::connect(&load.setup, load.receipts, config).await?;
    let (count, owner) = (fleet.clients.len(), &fleet.clients[0]);
    let group = Target::Conversation(owner.create_group(GroupCreated::default()).await?.conversation);
    // Those online come last, so that they are not sent the joining of all the others.
    for users in (1..count + offline).rev().map(|index| fleet.user(index)).collect::<Vec<_>>().chunks(USERS_PER_EVENT) {
        owner.send(group.clone(), Kind::MembersAdded(Users { users: users.to_vec() })).await?;
    }
    tokio::time::sleep(Duration::from_secs(1)).await;
    let writers =
        (0..senders.min(count)).map(|sender| writer(&fleet, sender, vec![group.clone()], count as u64 - 1, load.size));
    let mut figures = load.drive(&fleet.ledger, writers.collect()).await?;
    figures.extend([("mode".into(), "group".into()), ("members".into(), (count + offline).into())]);
    figures.extend(fleet.finish().await);
    Ok(figures)
}

fn writer(fleet: &Fleet, sender: usize, targets: Vec<Target>, receivers: u64, size: usize) -> Writer {
    let (client, ledger): (Client, _) = (fleet.clients[sender].clone(), fleet.ledger.clone());
    let mut numbers = vec![0; targets.len()];
    Box::new(move |due| {
        let (pick, ledger) = (rand::random_range(0..targets.len()), ledger.clone());
        let text = ledger.compose(sender, numbers[pick], due, size);
        numbers[pick] += 1;
        client
            .send(targets[pick].clone(), Content::text(text))
            .map(move |outcome| ledger.answered(outcome, due, receivers))
            .boxed()
    })
}
