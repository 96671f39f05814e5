//! After the commit: one route look-up, and one publish for each gateway concerned.
//!
//! Whatever is dropped here, the gateways find in the journal.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use im_cluster::{
    GatewayId,
    bus::{Destination, MAX_PAYLOAD_BYTES},
};
use im_proto::internal::{Change, Entry};
use im_runtime::trace::Span;
use parking_lot::Mutex;
use prost::Message as _;
use tokio::sync::Notify;

use crate::Service;

const MAX_WAITING_BYTES: usize = 64 * 1024 * 1024;
/// Past this, pushing to every gateway is the quicker way.
const LOOK_UP_TIME: Duration = Duration::from_millis(250);
/// Of `Entry.changes`.
const CHANGES_TAG: u32 = 3;

#[derive(Default)]
pub(crate) struct Publisher {
    state: Mutex<State>,
    wake: Notify,
}

#[derive(Default)]
struct State {
    entries: Vec<Entry>,
    bytes: usize,
    working: bool,
}

impl Publisher {
    pub fn publish(&self, mut entry: Entry) {
        // Events in devices' logs, and in empty groups, are for nobody.
        entry.changes.retain(|change| !change.users.is_empty() || change.topic.is_some() || change.control.is_some());
        let bytes: usize =
            entry.changes.iter().flat_map(|change| &change.frames).map(|frame| frame.payload.len() + 256).sum();
        let mut state = self.state.lock();
        if !entry.changes.is_empty() && state.bytes < MAX_WAITING_BYTES {
            state.entries.push(entry);
            (state.bytes, state.working) = (state.bytes + bytes, true);
            self.wake.notify_one();
        }
    }

    pub fn is_idle(&self) -> bool {
        !self.state.lock().working
    }

    fn take(&self) -> Vec<Entry> {
        let mut state = self.state.lock();
        (state.bytes, state.working) = (0, !state.entries.is_empty());
        std::mem::take(&mut state.entries)
    }
}

pub(super) async fn run(service: Arc<Service>) {
    loop {
        let mut entries = service.engine.publisher.take();
        if entries.is_empty() {
            service.engine.publisher.wake.notified().await;
            continue;
        }
        let frames = entries.iter_mut().flat_map(|entry| &mut entry.changes).flat_map(|change| &mut change.frames);
        let traced = frames.filter(|frame| !frame.traceparent.is_empty()).map(|frame| {
            let span = Span::follow("nats.publish", &frame.traceparent);
            frame.traceparent = span.traceparent();
            span
        });
        let _spans: Vec<_> = traced.collect();
        let routes = look_up(&service, &entries).await;
        for (destination, payload) in entries.iter().flat_map(|entry| pack(entry, routes.as_ref())) {
            if service.cluster.bus.publish(destination, payload.into()).await.is_err() {
                service.metrics.failures.with("nats").inc();
                break;
            }
        }
    }
}

type Routes<'a> = HashMap<&'a str, Vec<GatewayId>>;

/// `None` sends everything to every gateway.
async fn look_up<'a>(service: &Service, entries: &'a [Entry]) -> Option<Routes<'a>> {
    // The bus inside a process has one gateway on it.
    if service.runtime.config().nats.url.is_empty() {
        return None;
    }
    let users: foldhash::HashSet<_> =
        entries.iter().flat_map(|entry| &entry.changes).flat_map(|change| &change.users).collect();
    let users: Vec<_> = users.into_iter().map(String::as_str).collect();
    match tokio::time::timeout(LOOK_UP_TIME, service.cluster.directory.gateways_of(&users)).await {
        Ok(Ok(gateways)) => Some(users.into_iter().zip(gateways).collect()),
        _ => {
            service.metrics.failures.with("redis").inc();
            None
        }
    }
}

/// Each payload is an encoded [`Entry`] with the changes for its destination.
fn pack(entry: &Entry, routes: Option<&Routes>) -> Vec<(Destination, Vec<u8>)> {
    let header = Entry { changes: Vec::new(), ..*entry }.encode_to_vec();
    let mut payloads: Vec<(Destination, Vec<u8>)> = Vec::new();
    let mut open: HashMap<Destination, usize> = HashMap::default();
    let (mut encoded, mut destinations) = (Vec::new(), Vec::new());
    for change in &entry.changes {
        list_destinations(change, routes, &mut destinations);
        encoded.clear();
        prost::encoding::message::encode(CHANGES_TAG, change, &mut encoded);
        for &destination in &destinations {
            match open.get(&destination).map(|&index| &mut payloads[index].1) {
                Some(payload) if payload.len() + encoded.len() <= MAX_PAYLOAD_BYTES => {
                    payload.extend_from_slice(&encoded)
                }
                _ => {
                    open.insert(destination, payloads.len());
                    payloads.push((destination, [&header[..], &encoded].concat()));
                }
            }
        }
    }
    payloads
}

fn list_destinations(change: &Change, routes: Option<&Routes>, destinations: &mut Vec<Destination>) {
    destinations.clear();
    let Some(routes) = routes.filter(|_| !change.users.is_empty()) else {
        return destinations.push(Destination::AllGateways);
    };
    for &gateway in change.users.iter().filter_map(|user| routes.get(user.as_str())).flatten() {
        if !destinations.contains(&Destination::Gateway(gateway)) {
            destinations.push(Destination::Gateway(gateway));
        }
    }
}

#[cfg(test)]
mod tests {
    use im_proto::internal::Frame;

    use super::*;

    #[test]
    fn each_gateway_gets_its_changes_once_in_payloads_that_nats_takes() {
        let change = |index, users: &[&str]| Change {
            index,
            users: users.iter().map(ToString::to_string).collect(),
            frames: vec![Frame { payload: vec![0; 200_000].into(), ..Frame::default() }],
            ..Change::default()
        };
        let changes =
            vec![change(0, &["a", "b"]), change(1, &["a"]), change(2, &["offline"]), change(3, &["a"]), change(4, &[])];
        let routes =
            Routes::from_iter([("a", vec![GatewayId(1), GatewayId(1)]), ("b", vec![GatewayId(1), GatewayId(2)])]);
        let packed =
            pack(&Entry { partition: 2, position: 9, changes }, Some(&routes)).into_iter().map(|(to, payload)| {
                let entry = Entry::decode(&payload[..]).unwrap();
                assert!(payload.len() <= MAX_PAYLOAD_BYTES && (entry.partition, entry.position) == (2, 9));
                (to, entry.changes.iter().map(|change| change.index).collect::<Vec<_>>())
            });
        let to = |gateway| Destination::Gateway(GatewayId(gateway));
        let expected = [(to(1), vec![0, 1]), (to(2), vec![0]), (to(1), vec![3]), (Destination::AllGateways, vec![4])];
        assert_eq!(packed.collect::<Vec<_>>(), expected);
    }
}
