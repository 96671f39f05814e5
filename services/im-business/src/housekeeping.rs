//! Chores that every instance does. Each is safe when several do it at once.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use im_chat::{Extra, Store as _, Write, write::devices::Request};
use im_cluster::Cluster;
use im_proto::now_ms;
use im_runtime::Runtime;
use im_store::Database;

use crate::Service;

const CLAIM: Duration = Duration::from_secs(6);
/// An export that no instance has served for this long loses its backlog, and stops holding the journal.
const ABANDONED_MS: i64 = 3600 * 1000;
/// Journal entries deleted in one transaction.
const TRIM_STEP: u64 = 5_000;

pub(crate) fn start(service: &Arc<Service>) {
    tokio::spawn(keep_namespace(service.clone()));
    tokio::spawn(trim_journal(service.clone()));
    tokio::spawn(crate::retention::run(service.clone()));
    tokio::spawn(sweep_files(service.clone()));
    tokio::spawn(scrub(service.clone()));
    tokio::spawn(expire_commands(service.clone()));
}

/// Two deployments in one namespace would get each other's pushes. The claim of one that has just
/// stopped is waited out.
pub(crate) async fn claim_namespace(runtime: &Runtime, cluster: &Cluster, database: &Database) -> anyhow::Result<()> {
    let deadline = Instant::now() + CLAIM;
    while !runtime.wait_for("Redis", || cluster.directory.claim(database.id(), CLAIM)).await {
        let namespace = runtime.config().namespace.clone();
        anyhow::ensure!(
            Instant::now() < deadline,
            "namespace {namespace:?} is in use by a deployment with another database"
        );
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    Ok(())
}

async fn keep_namespace(service: Arc<Service>) {
    loop {
        tokio::time::sleep(CLAIM / 4).await;
        if let Ok(false) = service.cluster.directory.claim(service.database.id(), CLAIM).await {
            tracing::error!("a deployment with another database has taken this namespace");
        }
    }
}

/// The journal has no times, so this notes the heads now and then, and trims to those of a while ago.
async fn trim_journal(service: Arc<Service>) {
    let settings = service.runtime.config().business.clone();
    let mut notes: VecDeque<(Instant, Vec<u64>)> = VecDeque::new();
    let mut old = vec![0; service.database.partitions()];
    loop {
        tokio::time::sleep((settings.journal_age / 4).min(Duration::from_secs(10))).await;
        let abandoned =
            service.database.drop_abandoned_exports(now_ms() - ABANDONED_MS, &service.exports.names()).await;
        abandoned
            .into_iter()
            .flatten()
            .for_each(|export| tracing::warn!(export, "dropped an export that is no longer configured"));
        let Ok(heads) = service.heads().await else { continue };
        notes.push_back((Instant::now(), heads.positions.clone()));
        while let Some((_, positions)) = notes.pop_front_if(|(at, _)| at.elapsed() >= settings.journal_age) {
            old = positions;
        }
        for (partition, (old, head)) in old.iter().zip(heads.positions).enumerate() {
            let through = head.saturating_sub(settings.journal_entries).max(*old).min(head);
            while service.database.trim_journal(partition, through, TRIM_STEP).await.is_ok_and(|more| more) {}
        }
    }
}

async fn sweep_files(service: Arc<Service>) {
    loop {
        tokio::time::sleep(Duration::from_secs(2)).await;
        // A failure has been logged, and the next round takes up what is left.
        let _ = service.sweep_files().await;
    }
}

async fn scrub(service: Arc<Service>) {
    loop {
        tokio::time::sleep(Duration::from_secs(10)).await;
        service.database.scrub().await;
    }
}

async fn expire_commands(service: Arc<Service>) {
    loop {
        let devices = service.database.devices_with_expired_commands(now_ms()).await.unwrap_or_default();
        let writes = devices.iter().filter_map(|device| Write::device(device, Request::ExpireCommands).ok());
        let mut expired = 0;
        for done in futures_util::future::join_all(writes.map(|write| service.write(write))).await.into_iter().flatten()
        {
            if let Extra::CommandsExpired(count) = done.extra {
                expired += count;
            }
        }
        service.metrics.commands_expired.inc_by(expired);
        if expired == 0 {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}
