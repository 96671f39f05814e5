//! One stream to one instance of im-business. Each message on it holds all the calls that were waiting.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{anyhow, bail};
use foldhash::HashMap;
use im_core::link::Link;
use im_proto::{
    internal::{Answer, Call, ExchangeRequest, ExchangeResponse, answer::Outcome},
    v1::Error,
};
use im_runtime::trace::Span;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;
use tonic::Streaming;

use super::{Client, answers::unavailable};
use crate::gateway::Gateway;

/// In the units of [`Pending::cost`]. Keeps a batch under gRPC's message limit.
const BATCH_COST: i64 = 1024;

pub(super) struct Lane {
    pub client: Client,
    state: Mutex<State>,
    wake_sender: Notify,
}

#[derive(Default)]
struct State {
    unsent: VecDeque<(Call, i64)>,
    pending: HashMap<u64, Pending>,
    next_id: u64,
    ended: bool,
}

pub(super) struct Pending {
    pub waiter: Waiter,
    /// 1, and 1 more for each KiB.
    pub cost: i64,
    pub since: Instant,
    pub _span: Span,
}

pub(super) enum Waiter {
    Client { link: Arc<Link>, frame_id: u64, weight: u32 },
    Gateway(oneshot::Sender<Option<Outcome>>),
}

impl State {
    /// How many of the unsent calls go into the next batch.
    fn fitting(&self) -> usize {
        let mut room = BATCH_COST;
        let fits = |(_, cost): &&(Call, i64)| {
            room -= cost;
            room + cost > 0
        };
        self.unsent.iter().take_while(fits).count()
    }

    fn fits_one_batch(&self) -> bool {
        self.fitting() == self.unsent.len()
    }
}

impl Lane {
    pub fn submit(&self, call: Call, pending: Pending) -> Result<(), Error> {
        let mut state = self.state.lock();
        if state.ended {
            return Err(unavailable());
        }
        state.next_id += 1;
        let id = state.next_id;
        state.unsent.push_back((Call { id, ..call }, pending.cost));
        state.pending.insert(id, pending);
        if state.unsent.len() == 1 {
            self.wake_sender.notify_one();
        }
        Ok(())
    }

    async fn next_batch(&self) -> Option<ExchangeRequest> {
        loop {
            // Lets every connection that has something to say get into this batch. With a full one
            // waiting, that would only hold a busy gateway to one batch for each turn of its tasks.
            if self.state.lock().fits_one_batch() {
                tokio::task::yield_now().await;
            }
            {
                let mut state = self.state.lock();
                let fitting = state.fitting();
                if state.ended || fitting > 0 {
                    let calls = state.unsent.drain(..fitting).map(|(call, _)| call).collect();
                    return (!state.ended).then_some(ExchangeRequest { calls });
                }
            }
            self.wake_sender.notified().await;
        }
    }
}

/// Opens a stream, and serves it until it fails or has been retired and has answered everything.
pub(super) async fn run(gateway: &Arc<Gateway>, mut client: Client, retired: &CancellationToken) -> anyhow::Result<()> {
    let lane = Arc::new(Lane { client: client.clone(), state: Mutex::default(), wake_sender: Notify::new() });
    let batches = futures_util::stream::unfold(lane.clone(), |lane| async { Some((lane.next_batch().await?, lane)) });
    let opened =
        tokio::time::timeout(Duration::from_secs(3), client.exchange(gateway.upstream.authorized(batches))).await;
    let result = match opened {
        Ok(Ok(response)) => {
            offer(gateway, &lane, true);
            let result = receive(gateway, &lane, response.into_inner(), retired).await;
            offer(gateway, &lane, false);
            result.inspect_err(|error| tracing::warn!("lost a stream to im-business: {error:#}"))
        }
        Ok(Err(status)) => Err(anyhow!("{}", status.message())),
        Err(_) => Err(anyhow!("no answer")),
    };
    let unanswered = std::mem::replace(&mut *lane.state.lock(), State { ended: true, ..State::default() }).pending;
    lane.wake_sender.notify_one();
    let failure = Answer { outcome: Some(Outcome::Error(unavailable())), ..Answer::default() };
    gateway.settle(unanswered.into_values().map(|pending| (pending, failure.clone())));
    result
}

async fn receive(
    gateway: &Arc<Gateway>,
    lane: &Arc<Lane>,
    mut responses: Streaming<ExchangeResponse>,
    retired: &CancellationToken,
) -> anyhow::Result<()> {
    let mut watchdog = tokio::time::interval(Duration::from_millis(250));
    let mut winding_down = false;
    loop {
        tokio::select! {
            response = responses.message() => {
                let response = response.map_err(|status| anyhow!("{}", status.message()))?;
                let Some(ExchangeResponse { answers, draining }) = response else { bail!("it ended the stream") };
                if draining && !std::mem::replace(&mut winding_down, true) {
                    offer(gateway, lane, false);
                }
                let mut state = lane.state.lock();
                let answered: Vec<_> = answers.into_iter().filter_map(|answer| Some((state.pending.remove(&answer.id)?, answer))).collect();
                drop(state);
                gateway.settle(answered.into_iter());
            }
            _ = watchdog.tick() => {
                if retired.is_cancelled() && !std::mem::replace(&mut winding_down, true) {
                    offer(gateway, lane, false);
                }
                let mut state = lane.state.lock();
                match state.pending.values().map(|pending| pending.since).min() {
                    Some(oldest) if oldest.elapsed() > gateway.runtime.config().connect.request_timeout => bail!("a request timed out"),
                    Some(_) => {}
                    None if winding_down => return Ok(()),
                    // Gives back what a burst has taken.
                    None => (state.pending, state.unsent) = Default::default(),
                }
            }
        }
    }
}

/// Adds the lane to those that take new calls, or takes it out.
fn offer(gateway: &Gateway, lane: &Arc<Lane>, open: bool) {
    gateway.upstream.lanes.rcu(|lanes| {
        let others = lanes.iter().filter(|other| !Arc::ptr_eq(other, lane));
        others.chain(open.then_some(lane)).cloned().collect::<Vec<_>>()
    });
    gateway.metrics.business_streams.set(gateway.upstream.lanes.load().len() as i64);
}
