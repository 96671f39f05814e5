//! Sending, flat out or at a set rate.

use std::{
    collections::BTreeSet,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use futures_util::{FutureExt as _, StreamExt as _, future::BoxFuture, stream::FuturesUnordered};
use im_chat::limits::USERS_PER_EVENT;
use im_client::{Client, Target};
use im_proto::v1::{Content, GroupCreated, Users, content::Kind};
use im_runtime::Config;

use super::{
    Figures, Load,
    fleet::{Fleet, show_progress},
    ledger::Ledger,
    meter::Meter,
};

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
    let mut figures = drive(load, &fleet.ledger, writers.collect()).await?;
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
    let mut figures = drive(load, &fleet.ledger, writers.collect()).await?;
    figures.extend([("mode".into(), "group".into()), ("members".into(), (count + offline).into())]);
    figures.extend(fleet.finish().await);
    Ok(figures)
}

/// Sends a message that was due at the given time. The future ends with its ack.
pub(super) type Writer = Box<dyn FnMut(Instant) -> BoxFuture<'static, ()> + Send>;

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

pub(super) async fn drive(load: &Load, ledger: &Arc<Ledger>, mut writers: Vec<Writer>) -> anyhow::Result<Figures> {
    let (meter, time) = (Meter::new(&load.setup.pids)?, Duration::from_secs(load.setup.seconds));
    let (cpu, started) = (meter.cpu(), Instant::now());
    if load.rate == 0 {
        for mut write in writers {
            let mut unacked: FuturesUnordered<_> = (0..load.in_flight).map(|_| write(Instant::now())).collect();
            tokio::spawn(async move {
                while unacked.next().await.is_some() {
                    unacked.extend((started.elapsed() < time).then(|| write(Instant::now())));
                }
            });
        }
    } else {
        let (rate, executor) = (u64::from(load.rate), tokio::runtime::Handle::current());
        // A thread of its own: the runtime's timers tick once a millisecond, which would count as latency.
        let pace = move || {
            for (number, turn) in (0..rate * time.as_secs()).zip((0..writers.len()).cycle()) {
                let due = started + Duration::from_secs_f64(number as f64 / rate as f64);
                std::thread::sleep(due.saturating_duration_since(Instant::now()));
                executor.spawn(writers[turn](due));
            }
        };
        tokio::join!(tokio::task::spawn_blocking(pace), show_progress(ledger, time)).0?;
    }
    if load.rate == 0 {
        show_progress(ledger, time).await;
    }
    ledger.settle().await;
    let mut figures = ledger.rates(started.elapsed());
    meter.report_cpu(cpu, "message", ledger.acked.load(Relaxed), &mut figures);
    Ok(figures)
}
