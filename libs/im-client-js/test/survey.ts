// This SDK's part of `tests/run survey`: times each call, and prints the medians in milliseconds.

import { Client, type ClientStorage, memoryStorage } from "../src/index.js";

const SAMPLES = 11;

const stage = JSON.parse(process.argv[2] ?? "") as {
  url: string;
  httpUrl: string;
  token: string;
  group: string;
  messages: number;
  watched: string[];
  body: string;
  fileBytes: number;
};
const { url, httpUrl, token, group, body } = stage;
const medians: Record<string, number | undefined> = {};

async function time(name: string, call: (sample: bigint) => Promise<unknown>): Promise<void> {
  const times = [];
  for (let sample = 0n; sample < SAMPLES; sample++) {
    const started = performance.now();
    await call(sample);
    times.push(performance.now() - started);
  }
  medians[name] = times.sort((one, other) => one - other)[SAMPLES >> 1];
}

async function logIn(storage: ClientStorage): Promise<Client> {
  const client = await Client.open({ url, httpUrl, token, storage, device: "survey", start: "now" });
  await new Promise<void>((resolve) => {
    client.on("caughtUp", resolve);
    client.connect();
  });
  return client;
}

const storage = memoryStorage();
await time("Log in on a new device", async () => (await logIn(memoryStorage())).close());
await time("Resume", async () => (await logIn(storage)).close());

const client = await logIn(storage);
const target = { conversation: group };
const file = new Blob([new Uint8Array(stage.fileBytes)]);
let seq = 0n;
await time("List conversations", () => client.conversations());
await time("History", (sample) => client.history(group, { before: BigInt(stage.messages) - sample }));
await time("List members", () => client.members(group));
await time("Presence", () => client.watch(stage.watched));
await time("Send", async () => ({ seq } = await client.send(target, body)));
await time("Edit", () => client.edit(target, seq, body));
await time("React", (sample) => client.react(target, seq - sample, "+"));
await time("Mark as read", (sample) => client.mark(target, { read: 51n + sample }));
await time("Signal", () => client.signal(target, { type: "typing" }));
await time("Add and remove a member", async () => {
  await client.addMembers(group, ["guest"]);
  await client.removeMembers(group, ["guest"]);
});
await time("Upload", () => client.upload(target, file));
await client.close();
console.log(JSON.stringify(medians));
