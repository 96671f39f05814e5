//! Following the journal, to find out what was not pushed.
//!
//! Each poll reads only as far as the heads of the poll before, which gives pushes time to arrive.

use std::{sync::Arc, time::Duration};

use anyhow::Context as _;
use futures_util::StreamExt as _;
use im_core::link::Link;
use im_proto::internal::{Positions, ReadJournalRequest, ReadJournalResponse};

use super::CALL_TIMEOUT;
use crate::{gateway::Gateway, stages::admit};

/// Two of these bound how late a lost revocation takes effect.
const POLL: Duration = Duration::from_millis(350);

pub(super) async fn heads(gateway: &Gateway) -> anyhow::Result<Positions> {
    read(gateway, ReadJournalRequest::default()).await?.heads.context("no heads")
}

pub(super) async fn follow(gateway: Arc<Gateway>, heads: Positions) {
    let (mut after, mut through) = (heads.clone(), heads);
    let mut behind = false;
    loop {
        if !std::mem::take(&mut behind) {
            tokio::time::sleep(POLL).await;
        }
        let request = ReadJournalRequest { after: Some(after.clone()), through: Some(through.clone()) };
        let Ok(ReadJournalResponse { heads: Some(heads), entries, lost }) = read(&gateway, request).await else {
            continue;
        };
        if lost {
            tracing::warn!("lost the place in the journal: every client will sync");
            gateway.registry.lock().follow_from(&heads.positions);
            (after, through) = (heads.clone(), heads);
            gateway.bans_changed.notify_one();
            tokio::spawn(readmit(gateway.clone(), gateway.links()));
            continue;
        }
        for entry in &entries {
            gateway.deliver(|context| gateway.registry.lock().follow(entry, context));
            if let Some(position) = after.positions.get_mut(entry.partition as usize) {
                *position = entry.position;
            }
        }
        behind = after != through;
        if !behind {
            through = heads;
        }
    }
}

async fn read(gateway: &Gateway, request: ReadJournalRequest) -> anyhow::Result<ReadJournalResponse> {
    let mut client = gateway.upstream.any_client()?;
    Ok(tokio::time::timeout(CALL_TIMEOUT, client.read_journal(gateway.upstream.authorized(request)))
        .await??
        .into_inner())
}

/// For connections that may have missed anything: checks their tokens and reads their topics again,
/// and has them sync.
pub(crate) async fn readmit(gateway: Arc<Gateway>, links: Vec<Arc<Link>>) {
    let gateway = &gateway;
    let each = |link: Arc<Link>| async move {
        let issued_at = link.state.lock().issued_at;
        match admit(gateway, &link, issued_at).await {
            Ok(admission) => {
                gateway.registry.lock().subscribe(&link, &admission.subscriptions);
                link.request_sync();
            }
            Err(close) => link.close(close),
        }
    };
    futures_util::stream::iter(links).for_each_concurrent(256, each).await;
}
