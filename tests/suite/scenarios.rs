//! Runs the stories in `tests/scenarios`, which the TypeScript SDK passes too. Its README explains them.

use std::{collections::HashMap, sync::Arc};

use futures_util::{FutureExt as _, future::BoxFuture};
use im_client::{ConversationId, MemoryStorage, Start, Target, Update};
use im_proto::v1::{self, Ack, Content, Error, content::Kind};
use im_tests::{Deployment, Flow, Proxy, User, in_time, random_name, until};
use parking_lot::Mutex;
use serde::Deserialize;

#[derive(Deserialize)]
struct Scenario {
    steps: Vec<Step>,
}

#[derive(Deserialize, Default, Debug)]
#[serde(default, deny_unknown_fields)]
struct Step {
    r#do: String,
    client: String,
    user: String,
    device: String,
    start: String,
    state: String,
    r#in: String,
    texts: Option<Vec<String>>,
    id: Option<String>,
    pad: usize,
    seqs: Option<Vec<u64>>,
    error: Option<String>,
    users: Vec<String>,
    seq: u64,
    unread: Option<u64>,
    reason: String,
}

struct Installation {
    name: String,
    proxy: Proxy,
    is_up: bool,
    storage: MemoryStorage,
    updates: Arc<Mutex<Vec<Update>>>,
    user: Option<User>,
    sends: Vec<BoxFuture<'static, Result<Ack, Error>>>,
}

#[tokio::test]
async fn the_rust_sdk_passes_every_shared_scenario() {
    let deployment = Deployment::single("").await;
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios")).unwrap();
    let files = files.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some_and(|it| it == "json"));
    let scenarios = files.map(|path| serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap());
    let runs = futures_util::future::join_all(scenarios.map(|scenario| run(scenario, deployment.gateways[0].ws))).await;
    assert!(!runs.is_empty());
}

async fn run(scenario: Scenario, port: u16) {
    let (prefix, mut clients, mut groups) = (random_name(), HashMap::new(), HashMap::new());
    let unique = |user: &str| format!("{prefix}-{user}");
    for step in scenario.steps {
        if !clients.contains_key(&step.client) {
            let (name, storage, updates, user, sends) = Default::default();
            let installation =
                Installation { name, proxy: Proxy::to(port).await, is_up: true, storage, updates, user, sends };
            clients.insert(step.client.clone(), installation);
        }
        let client = clients.get_mut(&step.client).unwrap();
        let (target, id) = match step.r#in.strip_prefix('@').map(unique) {
            Some(peer) => (Target::user(&peer), ConversationId::direct(&client.name, &peer).to_string()),
            None => groups
                .get(&step.r#in)
                .map(|id: &String| (Target::conversation(id), id.clone()))
                .unwrap_or((Target::user(""), String::new())),
        };
        let (what, users) = (format!("{step:?}"), step.users.iter().map(|user| unique(user)).collect::<v1::Users>());
        let texts = step.texts.as_ref().map(|texts| texts.iter().flat_map(|text| expand(text)).collect::<Vec<_>>());
        match (&*step.r#do, &client.user) {
            ("open", _) => {
                client.name = unique(&step.user);
                client.open(&step).await;
            }
            ("close", _) => {
                client.sends.clear();
                client.user.take().unwrap().client.close().await;
            }
            ("link", _) => {
                let flows = [("up", Flow::Up), ("cut", Flow::Cut), ("frozen", Flow::Frozen), ("deaf", Flow::Deaf)];
                client.proxy.set(HashMap::from(flows)[&*step.state]);
                client.is_up = step.state == "up";
            }
            ("send", Some(user)) => client.sends.extend(texts.unwrap().into_iter().map(|text| {
                let content = Content::text(text + &" ".repeat(step.pad));
                match step.id.clone() {
                    Some(id) => user.send_with_id(target.clone(), id, content).boxed(),
                    None => user.send(target.clone(), content).boxed(),
                }
            })),
            ("acked", _) => {
                let outcomes = in_time(&what, futures_util::future::join_all(client.sends.drain(..))).await;
                for outcome in &outcomes {
                    assert_eq!(outcome.as_ref().err().map(|error| error.code().name().to_uppercase()), step.error);
                }
                let seqs: Vec<_> = outcomes.into_iter().flatten().map(|ack| ack.seq).collect();
                assert!(step.seqs.is_none_or(|expected| expected == seqs), "{what}: {seqs:?}");
            }
            ("create", Some(user)) => {
                let created = user.create_group(v1::GroupCreated { members: users.users, ..Default::default() });
                groups.insert(step.r#in, created.await.unwrap().conversation);
            }
            ("add", Some(user)) => drop(user.send(target, Kind::MembersAdded(users)).await.unwrap()),
            ("remove", Some(user)) => drop(user.send(target, Kind::MembersRemoved(users)).await.unwrap()),
            ("read", Some(user)) => user.mark_read(&id, step.seq),
            ("expect", Some(user)) => {
                let handed = |update: &Update| match update {
                    Update::Event(event) if event.conversation == id => {
                        Some(event.message()?.text.trim_end().to_owned())
                    }
                    _ => None,
                };
                until(&what, async || texts.as_ref().is_none_or(|texts| user.heard(handed) == *texts)).await;
                until(&what, async || step.unread.is_none() || step.unread == Some(user.unread(&id).await)).await;
            }
            ("stopped", Some(user)) => {
                let is_it = |close: &v1::Close| close.reason().name().to_uppercase() == step.reason;
                until(&what, async || user.closes().iter().any(is_it)).await;
            }
            _ => panic!("cannot do {what}"),
        }
    }
    for client in clients.values() {
        let mut positions = HashMap::new();
        for update in client.updates.lock().iter() {
            if let Update::Event(event) = update {
                assert!(positions.insert(&event.conversation, event.seq) < Some(event.seq), "{event:?} came again");
            }
        }
    }
}

impl Installation {
    async fn open(&mut self, step: &Step) {
        let mut options = User::options(self.proxy.port, &self.name, &step.device).with_storage(self.storage.clone());
        let starts =
            [("", Start::Beginning), ("beginning", Start::Beginning), ("unread", Start::Unread), ("now", Start::Now)];
        options.start = HashMap::from(starts)[&*step.start];
        let earlier = self.updates.lock().len();
        self.user = Some(User::start(options, self.updates.clone()));
        until("it has caught up", async || !self.is_up || self.updates.lock()[earlier..].contains(&Update::CaughtUp))
            .await;
    }
}

/// `m{1..3}` stands for `m1`, `m2` and `m3`.
fn expand(text: &str) -> Vec<String> {
    let Some((stem, range)) = text.strip_suffix('}').and_then(|text| text.split_once('{')) else {
        return vec![text.into()];
    };
    let (first, last) = range.split_once("..").unwrap();
    (first.parse::<u32>().unwrap()..=last.parse().unwrap()).map(|number| format!("{stem}{number}")).collect()
}
