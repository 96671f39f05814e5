//! What reaches the gateway from the rest of the cluster.

mod journal;
mod routes;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt as _, stream::BoxStream};
use im_proto::{
    internal::{Entry, ListBansRequest},
    now_ms,
};
use im_runtime::trace::Span;
use prost::Message as _;
use tokio::task::JoinHandle;

pub(crate) use self::{journal::readmit, routes::Routes};
use crate::gateway::Gateway;

/// For the calls to im-business that do not go on a stream.
const CALL_TIMEOUT: Duration = Duration::from_secs(2);

/// Starts hearing from the cluster. Clients may come once this returns: whatever is committed from
/// then on is either pushed or found in the journal. The task that is returned keeps the routes.
pub(crate) async fn join(gateway: &Arc<Gateway>) -> anyhow::Result<JoinHandle<()>> {
    tokio::spawn(receive_pushes(gateway.clone(), gateway.cluster.bus.subscribe(gateway.id).await?));
    let heads = gateway.runtime.wait_for("im-business", || journal::heads(gateway)).await;
    gateway.runtime.wait_for("im-business", || load_bans(gateway)).await;
    gateway.registry.lock().follow_from(&heads.positions);
    tokio::spawn(journal::follow(gateway.clone(), heads));
    tokio::spawn(keep_bans(gateway.clone()));
    Ok(tokio::spawn(routes::keep(gateway.clone())))
}

async fn receive_pushes(gateway: Arc<Gateway>, pushes: BoxStream<'static, Bytes>) {
    let mut pushes = pushes.ready_chunks(64);
    while let Some(payloads) = pushes.next().await {
        let entries: Vec<_> = payloads.into_iter().filter_map(|payload| Entry::decode(payload).ok()).collect();
        let frames = entries.iter().flat_map(|entry| &entry.changes).flat_map(|change| &change.frames);
        let traced = frames.filter(|frame| !frame.traceparent.is_empty());
        let _spans: Vec<_> = traced.map(|frame| Span::follow("connect.push", &frame.traceparent)).collect();
        gateway.deliver(|context| {
            let mut registry = gateway.registry.lock();
            entries.iter().for_each(|entry| registry.deliver(entry, context));
        });
    }
}

async fn keep_bans(gateway: Arc<Gateway>) {
    loop {
        gateway.bans_changed.notified().await;
        while load_bans(&gateway).await.is_err() {
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }
}

async fn load_bans(gateway: &Gateway) -> anyhow::Result<()> {
    let mut client = gateway.upstream.any_client()?;
    let response =
        tokio::time::timeout(CALL_TIMEOUT, client.list_bans(gateway.upstream.authorized(ListBansRequest {})));
    let bans = response.await??.into_inner().bans;
    gateway.gate.lock().set_bans(bans);
    for link in gateway.links() {
        let verdict = gateway.gate.lock().check_ban(link.address, now_ms());
        verdict.unwrap_or_else(|close| link.close(close));
    }
    Ok(())
}
