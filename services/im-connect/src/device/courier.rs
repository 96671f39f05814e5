//! Fetches a device's open commands for it: at login, when there is a new one, and again for as
//! long as any is not acked. A push only says that there is something to fetch, so order, expiry
//! and superseding are all decided by the database.

use std::{sync::Arc, time::Duration};

use im_core::link::Link;
use im_proto::{
    internal::{DeviceCall, OpenCommands, answer::Outcome, call, device_call::Kind},
    v1::{ServerFrame, server_frame::Body},
};
use tokio::{sync::Notify, time::Instant};
use tokio_util::task::AbortOnDropHandle;

use crate::gateway::Gateway;

pub(super) struct Courier {
    news: Arc<Notify>,
    _task: AbortOnDropHandle<()>,
}

impl Courier {
    pub fn start(gateway: Arc<Gateway>, link: Arc<Link>) -> Self {
        let news = Arc::new(Notify::new());
        Self { _task: AbortOnDropHandle::new(tokio::spawn(run(gateway, link, news.clone()))), news }
    }

    pub fn wake(&self) {
        self.news.notify_one();
    }
}

async fn run(gateway: Arc<Gateway>, link: Arc<Link>, news: Arc<Notify>) {
    let (mut after, mut resend_at) = (0, None);
    loop {
        while link.state.lock().outbox.slow_since().is_some() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        let call = call::Kind::Device(DeviceCall { kind: Some(Kind::CommandsAfter(after)) });
        let Some(Outcome::Commands(OpenCommands { events, more })) = gateway.ask(&link.user, link.id, call).await
        else {
            tokio::time::sleep(Duration::from_millis(rand::random_range(500..1000))).await;
            continue;
        };
        if let Some(last) = events.last() {
            after = last.seq;
            resend_at.get_or_insert(Instant::now() + gateway.runtime.config().devices.resend_after);
        }
        let go_on = more && !events.is_empty();
        gateway.reply(
            &link,
            0,
            &events.into_iter().map(|event| ServerFrame::push(Body::Event(event))).collect::<Vec<_>>(),
        );
        match resend_at {
            _ if go_on => {}
            None => news.notified().await,
            Some(at) => {
                if Instant::now() >= at || tokio::time::timeout_at(at, news.notified()).await.is_err() {
                    (after, resend_at) = (0, None);
                }
            }
        }
    }
}
