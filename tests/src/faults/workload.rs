//! Users who chat through the SDK, a backend that changes groups, and the record of it all.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::FutureExt as _;
use im_client::{Client, MemoryStorage, Options, Target, Update, Updates};
use im_proto::{ConversationId, v1::Content};
use parking_lot::Mutex;
use rand::{RngExt as _, SeedableRng as _, rngs::StdRng, seq::IndexedRandom as _};
use serde_json::{Value, json};
use tokio::{sync::watch, task::JoinSet};

use super::{
    history::{Device, History, Log, Outcome, Sent, Stored},
    reporter,
    rig::Rig,
};
use crate::{Api, User, deployment::ws_url, sleep_ms};

const USERS: usize = 24;
/// These users have a second device, which keeps going offline.
const ROAMERS: usize = 8;
const REPORTERS: usize = 4;
/// Sends wait in the SDKs during an outage. Past this many, the users hold back.
const MAX_UNANSWERED: usize = 2_000;
const TICK: Duration = Duration::from_millis(20);

pub struct Workload {
    shared: Arc<Shared>,
    clients: Vec<Client>,
    _tasks: JoinSet<()>,
}

pub(super) struct Shared {
    pub history: Mutex<History>,
    pub running: watch::Sender<bool>,
    /// Sends, reports and changes to groups.
    pub unanswered: AtomicUsize,
    acked: AtomicUsize,
    /// Two tasks can use one client. The history must have their sends in the order that the SDK got them.
    sending: Mutex<()>,
    /// For each device: whether it is connected, and the last seq that it has of each conversation.
    states: Mutex<Vec<(bool, HashMap<String, u64>)>>,
}

fn name(user: usize) -> String {
    format!("user-{}", user % USERS)
}

impl Workload {
    /// `rate` is messages a second.
    pub async fn start(rig: &Rig, seed: u64, rate: u32) -> Self {
        let (api, mut tasks) = (*rig.deployment.api(), JoinSet::new());
        let devices = (0..USERS).chain(0..ROAMERS).map(|user| Device { user: name(user), events: Vec::new() });
        let shared = Arc::new(Shared {
            history: Mutex::new(History { devices: devices.collect(), ..History::default() }),
            running: watch::Sender::new(false),
            unanswered: AtomicUsize::new(0),
            acked: AtomicUsize::new(0),
            sending: Mutex::default(),
            states: Mutex::new(vec![Default::default(); USERS + ROAMERS]),
        });
        let random = |task: usize| StdRng::seed_from_u64(seed << 16 | task as u64);
        let (urls, tcp) = (rig.to_gateways.map(|[ws, _]| ws_url(ws.port)), rig.to_gateways.map(|[_, tcp]| tcp.port));
        let options = move |device: usize| {
            let mut options = User::options(0, &name(device), &device.to_string());
            options.urls = urls.to_vec();
            options.urls.rotate_left((device + device / USERS) % 2);
            options
        };

        // The first group is large enough to be a topic.
        let mut groups = Vec::new();
        for (group, crowd) in [40, 0, 0, 0].into_iter().enumerate() {
            let members = Vec::from_iter((0..6).map(|member| name(6 * group + member)));
            let all = members.iter().cloned().chain((0..crowd).map(|number| format!("crowd-{number}")));
            let id = api.group(json!({ "members": Vec::from_iter(all) })).await;
            shared.history.lock().logs.insert(id.clone(), Log::default());
            tasks.spawn(shared.clone().churn(api, id.clone(), members, random(100 + group)));
            groups.push(id);
        }
        let mut clients = Vec::new();
        for user in 0..USERS {
            let (client, mut updates) = Client::connect(options(user)).unwrap();
            let mut places = vec![(Target::conversation(&groups[user / 6]), groups[user / 6].clone())];
            places.extend([1, 5, USERS - 5, USERS - 1].map(|step| shared.direct(user, user + step)));
            let per_tick = f64::from(rate) * TICK.as_secs_f64() / USERS as f64;
            tasks.spawn(shared.clone().chat(client.clone(), user, places, per_tick, random(user)));
            let shared = shared.clone();
            tasks.spawn(async move { shared.listen(user, &mut updates).await });
            clients.push(client);
        }
        for device in USERS..USERS + ROAMERS {
            let options = options.clone();
            tasks.spawn(shared.clone().roam(device, move || options(device), random(device)));
        }
        for number in 0..REPORTERS {
            tasks.spawn(reporter::register(api, number, tcp, shared.clone()).await);
        }
        Self { shared, clients, _tasks: tasks }
    }

    pub fn resume(&self) {
        self.shared.running.send_replace(true);
    }

    pub fn pause(&self) {
        self.shared.running.send_replace(false);
    }

    /// A largest message from each of a few users.
    pub fn send_large(&self) {
        for user in (0..4).filter(|_| self.shared.unanswered.load(Relaxed) < MAX_UNANSWERED) {
            self.shared.send(&self.clients[user], user, &self.shared.direct(user, user + 1), 32_000, false);
        }
    }

    pub fn acked(&self) -> usize {
        self.shared.acked.load(Relaxed)
    }

    pub fn is_connected(&self) -> bool {
        self.shared.states.lock().iter().all(|(connected, _)| *connected)
    }

    /// Waits until every send is answered, and every device has reached the end of each of its user's logs.
    pub async fn caught_up(&self, api: Api) {
        while self.shared.unanswered.load(Relaxed) > 0 {
            sleep_ms(10).await;
        }
        let ends = futures_util::future::join_all((0..USERS).map(async |user| {
            let list =
                retry(async || api.try_get(&format!("/v1/users/{}/conversations", name(user))).await).await.unwrap();
            let end = |found: &Value| (text(&found["conversation"]), found["last_seq"].as_u64().unwrap());
            Vec::from_iter(list["conversations"].as_array().unwrap().iter().map(end))
        }));
        let ends = ends.await;
        let is_there = |(device, (_, positions)): (usize, &(bool, HashMap<String, u64>))| {
            ends[device % USERS].iter().all(|(id, end)| positions.get(id).is_some_and(|seq| seq >= end))
        };
        while !self.shared.states.lock().iter().enumerate().all(is_there) {
            sleep_ms(10).await;
        }
    }

    /// Reads every log back from the database.
    pub async fn finish(self, api: Api) -> History {
        let mut history = self.shared.history.lock().clone();
        let written =
            std::collections::HashSet::<_>::from_iter(history.acked().into_iter().map(|(id, _)| id.to_owned()));
        for (id, log) in history.logs.iter_mut().filter(|(id, log)| log.pair.is_empty() || written.contains(*id)) {
            let list = |users: &Value| Vec::from_iter(users.as_array().into_iter().flatten().map(text));
            let stored = |event: Value| Stored {
                seq: event["seq"].as_u64().unwrap(),
                id: text(&event["id"]),
                text: text(&event["text"]).trim_end().to_owned() + &text(&event["data"]),
                joined: list(&event[if event["type"] == "members_added" { "users" } else { "members" }]),
                left: if event["type"] == "members_removed" { list(&event["users"]) } else { Vec::new() },
            };
            log.events = api.log_as_json(id).await.into_iter().map(stored).collect();
        }
        history
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

async fn retry<F>(call: impl Fn() -> F) -> Result<Value, im_client::Error>
where
    F: Future<Output = Result<Value, im_client::Error>>,
{
    loop {
        match call().await {
            Err(error) if error.retry_after_ms > 0 => sleep_ms(100).await,
            outcome => return outcome,
        }
    }
}

impl Shared {
    pub async fn until_running(&self, wanted: bool) {
        self.running.subscribe().wait_for(|running| *running == wanted).await.map(drop).unwrap();
    }

    /// Gives its place in the history, for [`Self::answered`].
    pub fn sent(&self, conversation: &str, text: Option<String>, client: Option<usize>) -> (usize, String) {
        self.unanswered.fetch_add(1, Relaxed);
        let sends = &mut self.history.lock().sends;
        let text = text.unwrap_or_else(|| format!("m{}", sends.len()));
        sends.push(Sent {
            conversation: conversation.into(),
            text: text.clone(),
            client,
            outcome: Outcome::Unanswered,
        });
        (sends.len() - 1, text)
    }

    pub fn answered(&self, place: usize, seq: Option<u64>) {
        self.history.lock().sends[place].outcome = seq.map_or(Outcome::Refused, Outcome::Acked);
        self.acked.fetch_add(seq.is_some().into(), Relaxed);
        self.unanswered.fetch_sub(1, Relaxed);
    }

    fn direct(&self, user: usize, peer: usize) -> (Target, String) {
        let id = ConversationId::direct(&name(user), &name(peer)).to_string();
        self.history.lock().logs.insert(id.clone(), Log { pair: vec![name(user), name(peer)], events: Vec::new() });
        (Target::User(name(peer)), id)
    }

    /// With `twice`, the app sends it again after its ack, as one that had lost the ack would.
    fn send(self: &Arc<Self>, client: &Client, user: usize, (target, id): &(Target, String), size: usize, twice: bool) {
        let _in_order = self.sending.lock();
        let ((place, text), is_group) = (self.sent(id, None, Some(user)), matches!(target, Target::Conversation(_)));
        let content = Content::text(format!("{text:size$}"));
        let ack = if twice {
            client.send_with_id(target.clone(), text.clone(), content.clone()).left_future()
        } else {
            client.send(target.clone(), content.clone()).right_future()
        };
        let (shared, again) = (self.clone(), twice.then(|| (client.clone(), target.clone(), id.clone())));
        tokio::spawn(async move {
            let seq = match ack.await {
                Ok(ack) => Some(ack.seq),
                Err(error) if is_group && error.code() == im_proto::v1::ErrorCode::NotAMember => None,
                // No other refusal is final here, so it stays unanswered in the history.
                Err(_) => {
                    shared.unanswered.fetch_sub(1, Relaxed);
                    return;
                }
            };
            if let Some((client, target, id)) = again.filter(|_| seq.is_some()) {
                let (place, text) = shared.sent(&id, Some(text), None);
                // A retry of what is stored may not be refused, so a refusal counts as a wrong ack.
                shared.answered(place, Some(client.send_with_id(target, text, content).await.map_or(0, |ack| ack.seq)));
            }
            shared.answered(place, seq);
        });
    }

    async fn chat(
        self: Arc<Self>,
        client: Client,
        user: usize,
        places: Vec<(Target, String)>,
        per_tick: f64,
        mut random: StdRng,
    ) {
        loop {
            tokio::time::sleep(TICK).await;
            self.until_running(true).await;
            for _ in 0..(per_tick + random.random::<f64>()) as usize {
                if self.unanswered.load(Relaxed) < MAX_UNANSWERED {
                    self.send(&client, user, places.choose(&mut random).unwrap(), 128, random.random_bool(0.02));
                }
            }
        }
    }

    async fn listen(&self, device: usize, updates: &mut Updates) {
        while let Some(update) = updates.next().await {
            let (connected, positions) = &mut self.states.lock()[device];
            match update {
                Update::Connected(_) => *connected = true,
                Update::Disconnected(close) => {
                    *connected = false;
                    assert_eq!(close.recovery(), im_client::Recovery::Reconnect, "device {device}: {close:?}");
                }
                Update::Event(event) => {
                    positions.insert(event.conversation.clone(), event.seq);
                    self.history.lock().devices[device].events.push((event.conversation, event.seq, event.id));
                }
                _ => {}
            }
        }
    }

    /// An app that is closed and opened again, except during a pause.
    async fn roam(self: Arc<Self>, device: usize, options: impl Fn() -> Options, mut random: StdRng) {
        let storage = MemoryStorage::default();
        loop {
            let (client, mut updates) = Client::connect(options().with_storage(storage.clone())).unwrap();
            let (online, offline) = (random.random_range(500..4_000), random.random_range(0..2_000));
            let stay = async {
                sleep_ms(online).await;
                self.until_running(true).await;
            };
            tokio::select! { () = self.listen(device, &mut updates) => {}, () = stay => {} }
            self.states.lock()[device].0 = false;
            client.close().await;
            tokio::select! { () = sleep_ms(offline) => {}, () = self.until_running(false) => {} }
        }
    }

    /// Takes a member out of a group and puts them back, over and over.
    async fn churn(self: Arc<Self>, api: Api, group: String, members: Vec<String>, mut random: StdRng) {
        loop {
            let user = members.choose(&mut random).unwrap();
            for change in ["members_removed", "members_added"] {
                sleep_ms(random.random_range(100..600)).await;
                self.until_running(true).await;
                self.unanswered.fetch_add(1, Relaxed);
                let content = json!({ "type": change, "users": [user] });
                let event = json!({ "conversation": group, "client_msg_id": crate::random_name(), "content": content });
                retry(|| api.try_post("/v1/events", &event)).await.unwrap();
                self.unanswered.fetch_sub(1, Relaxed);
            }
        }
    }
}
