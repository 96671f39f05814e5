//! One call at a time, on an idle cluster, as its caller sees it.

use std::{collections::BTreeMap, time::Instant};

use base64::{Engine as _, engine::general_purpose::STANDARD};
use im_client::{Client, MemoryStorage, Options, Start, Target, Update};
use im_proto::v1::{self, Content, content::Kind};
use reqwest::Method;
use serde_json::{Value, json};

use super::{
    Cluster,
    scene::{Scene, Stage},
};
use crate::{
    deployment::SECRET,
    process::{command, output},
};

const SAMPLES: u64 = 11;

/// In the order of the table. `survey.ts` in the TypeScript SDK's tests uses the same names.
const CALLS: [&str; 14] = [
    "Log in on a new device",
    "Resume",
    "List conversations",
    "History",
    "List members",
    "Presence",
    "Send",
    "Edit",
    "React",
    "Mark as read",
    "Signal",
    "Add and remove a member",
    "Upload",
    "Download",
];

/// Median milliseconds, by call.
#[derive(Default, serde::Deserialize)]
pub(super) struct Times(BTreeMap<String, f64>);

impl Times {
    /// Each sample is told its number.
    async fn take<T>(&mut self, name: &str, mut call: impl AsyncFnMut(u64) -> T) {
        let mut times = Vec::new();
        for sample in 0..SAMPLES {
            let started = Instant::now();
            let _answer = call(sample).await;
            times.push(started.elapsed());
        }
        self.0.insert(name.into(), times.select_nth_unstable(SAMPLES as usize / 2).1.as_secs_f64() * 1000.0);
    }
}

pub(super) async fn time_all(cluster: &Cluster, scene: &Scene) -> [Times; 4] {
    let stage = scene.build(cluster).await;
    [rust(&stage).await, typescript(&stage).await, http(cluster, &stage).await, command_line(cluster, &stage).await]
}

pub(super) fn print(small: &[Times], large: &[Times]) {
    println!("\n| ms, small / large | Rust SDK | TypeScript SDK | HTTP | Command line |\n|---|--:|--:|--:|--:|");
    for name in CALLS {
        let cell = |(small, large): (&Times, &Times)| match (small.0.get(name), large.0.get(name)) {
            (Some(small), Some(large)) => format!(" {small:.1} / {large:.1} |"),
            _ => " |".into(),
        };
        println!("| {name} |{}", small.iter().zip(large).map(cell).collect::<String>());
    }
}

async fn rust(stage: &Stage) -> Times {
    let Stage { group, body, .. } = stage;
    let log_in = async |storage: MemoryStorage| {
        let mut options = Options::new(&stage.url, &stage.token).with_storage(storage);
        (options.start, options.device) = (Start::Now, Some("survey".into()));
        let (client, mut updates) = Client::connect(options).unwrap();
        while updates.next().await.unwrap() != Update::CaughtUp {}
        client
    };
    let (mut times, storage) = (Times::default(), MemoryStorage::default());
    times.take("Log in on a new device", async |_| log_in(MemoryStorage::default()).await.close().await).await;
    times.take("Resume", async |_| log_in(storage.clone()).await.close().await).await;

    let (client, target) = (log_in(storage).await, || Target::conversation(group));
    let append = async |kind: Kind| client.send(target(), kind).await.unwrap();
    let history = |sample| v1::History {
        conversation: group.clone(),
        before: Some(stage.messages - sample),
        ..Default::default()
    };
    let members = || v1::ListMembers { conversation: group.clone(), ..Default::default() };
    times.take("List conversations", async |_| client.conversations(Default::default()).await.unwrap()).await;
    times.take("History", async |sample| client.history(history(sample)).await.unwrap()).await;
    times.take("List members", async |_| client.members(members()).await.unwrap()).await;
    times.take("Presence", async |_| client.watch(stage.watched.iter().collect()).await.unwrap()).await;
    let mut seq = 0;
    times.take("Send", async |_| seq = client.send(target(), Content::text(body)).await.unwrap().seq).await;
    times
        .take("Edit", async |_| append(Kind::Edit(v1::Edit { target: seq, text: body.clone(), custom: None })).await)
        .await;
    let reaction = |sample| v1::Reaction { target: seq - sample, emoji: "+".into(), remove: false };
    times.take("React", async |sample| append(Kind::Reaction(reaction(sample))).await).await;
    let mark = |sample| v1::Mark { read: 1 + sample, ..Default::default() };
    times.take("Mark as read", async |sample| client.mark(target(), mark(sample)).await.unwrap()).await;
    let typing = || v1::Signal { r#type: "typing".into(), ..Default::default() };
    times.take("Signal", async |_| client.signal(target(), typing()).await.unwrap()).await;
    let guest = || v1::Users::from_iter(["guest"]);
    let visit = async |_| (append(Kind::MembersAdded(guest())).await, append(Kind::MembersRemoved(guest())).await);
    times.take("Add and remove a member", visit).await;
    client.close().await;
    times
}

async fn typescript(stage: &Stage) -> Times {
    let mut node = command("node --import tsx libs/im-client-js/test/survey.ts");
    node.arg(json!(stage).to_string());
    serde_json::from_str(&output(node).await.unwrap()).unwrap()
}

async fn http(cluster: &Cluster, stage: &Stage) -> Times {
    let Stage { group, user, body, .. } = stage;
    let (client, mut times) = (reqwest::Client::builder().no_proxy().build().unwrap(), Times::default());
    let request = |method, path: &str| {
        client.request(method, format!("http://127.0.0.1:{}{path}", cluster.businesses[0].api.port)).bearer_auth(SECRET)
    };
    let send = async |request: reqwest::RequestBuilder| request.send().await.unwrap().error_for_status().unwrap();
    let call = async |request| send(request).await.json::<Value>().await.unwrap();
    let get = async |path: String| call(request(Method::GET, &path)).await;
    let post = async |path: &str, body: Value| call(request(Method::POST, path).json(&body)).await;
    let append = async |content: Value| {
        post("/v1/events", json!({ "from": user, "conversation": group, "content": content })).await
    };
    let sync = async |mut token: String| loop {
        let changes = get(format!("/v1/users/{user}/changes?token={token}")).await;
        token = changes["token"].as_str().unwrap().into();
        if changes["more"] == false {
            break token;
        }
    };

    let (mut token, mut seq, members) = (String::new(), 0, format!("/v1/groups/{group}/members"));
    times.take("Log in on a new device", async |_| token = sync(String::new()).await).await;
    times.take("Resume", async |_| sync(token.clone()).await).await;
    times.take("List conversations", async |_| get(format!("/v1/users/{user}/conversations")).await).await;
    let history = |sample| format!("/v1/conversations/{group}/events?as={user}&before={}", stage.messages - sample);
    times.take("History", async |sample| get(history(sample)).await).await;
    times.take("List members", async |_| get(members.clone()).await).await;
    times.take("Presence", async |_| get(format!("/v1/users/{user}/presence")).await).await;
    let message = json!({ "from": user, "conversation": group, "text": body });
    times.take("Send", async |_| seq = post("/v1/messages", message.clone()).await["seq"].as_u64().unwrap()).await;
    times.take("Edit", async |_| append(json!({ "type": "edit", "target": seq, "text": body })).await).await;
    times
        .take("React", async |sample| append(json!({ "type": "reaction", "target": seq - sample, "emoji": "+" })).await)
        .await;
    let marks = format!("/v1/users/{user}/marks");
    times
        .take("Mark as read", async |sample| post(&marks, json!({ "conversation": group, "read": 101 + sample })).await)
        .await;
    times
        .take("Signal", async |_| {
            post("/v1/signals", json!({ "from": user, "conversation": group, "type": "typing" })).await
        })
        .await;
    let visit = async |_| {
        post(&members, json!({ "users": ["guest"] })).await;
        call(request(Method::DELETE, &format!("{members}/guest"))).await
    };
    times.take("Add and remove a member", visit).await;

    let (bytes, mut location) = (bytes::Bytes::from(vec![7; stage.file_bytes]), String::new());
    let tus = |method, path: &str| request(method, path).header("tus-resumable", "1.0.0");
    let upload = async |_| {
        let create = tus(Method::POST, "/files").header("upload-length", bytes.len());
        let created = send(create.header("upload-metadata", format!("conversation {}", STANDARD.encode(group)))).await;
        location = created.headers()["location"].to_str().unwrap().into();
        let patch = tus(Method::PATCH, &location).header("content-type", "application/offset+octet-stream");
        send(patch.header("upload-offset", 0).body(bytes.clone())).await
    };
    times.take("Upload", upload).await;
    let file = location.rsplit('/').next().unwrap();
    post("/v1/messages", json!({ "conversation": group, "attachments": [{ "id": file }] })).await;
    let download = async |_| {
        let link = get(format!("/v1/files/{file}/link?as={user}")).await;
        assert_eq!(send(request(Method::GET, link["url"].as_str().unwrap())).await.bytes().await.unwrap(), bytes);
    };
    times.take("Download", download).await;
    times
}

async fn command_line(cluster: &Cluster, stage: &Stage) -> Times {
    let Stage { url, token, group, body, .. } = stage;
    let (line, mut times) =
        (format!("longline send --url {url} --token {token} --conversation {group} {body}"), Times::default());
    times.take("Send", async |_| output(cluster.site.command(&line)).await.unwrap()).await;
    times
}
