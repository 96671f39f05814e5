// The client's duties towards a server that reorders, doubles, loses and refuses.

import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { deflateRawSync } from "node:zlib";
import { CloseReason, ErrorCode, memoryStorage, ServerFrame, type Options } from "../src/index.js";
import { backoff } from "../src/time.js";
import { App } from "./support/app.js";
import { CONVERSATION as conversation, message, ScriptedServer } from "./support/scripted-server.js";
import { eventually, numbered, sleep } from "./support/wait.js";

/** A client that has synced, and starts after `lastSeq`. */
async function start(t: TestContext, lastSeq = 0n, options: Partial<Options> = {}) {
  const server = await ScriptedServer.start(t);
  const app = await App.open(t, { url: server.url, token: "token", start: "now", ...options });
  const conversations = [{ conversation, lastSeq }];
  (await server.take("sync")).reply({ $case: "changes", value: { token: "1", conversations } });
  await app.caughtUp();
  const push = (...seqs: bigint[]) => seqs.forEach((seq) => server.send({ $case: "event", value: message(seq) }));
  return { server, app, push };
}

test("pushes that are doubled, swapped or missing reach the app once and in order", async (t) => {
  const { server, app, push } = await start(t);
  push(2n, 1n, 1n, 2n, 5n);
  const fetch = await server.take("fetch");
  assert.deepEqual(fetch.value.positions, [{ conversation, after: 2n }]);
  push(3n);
  fetch.reply({ $case: "pages", value: { pages: [{ conversation, lastSeq: 4n, events: [3n, 4n].map(message) }] } });
  await app.hasTexts(numbered("m", 1, 5));
});

test("a last push that was lost is fetched when the server asks for a sync, even if that fails at first", async (t) => {
  const { server, app } = await start(t);
  server.send({ $case: "syncNeeded", value: {} });
  server.send({ $case: "error", value: { code: ErrorCode.BUSY, retryAfterMs: 20 } }, (await server.take("sync")).id);
  const sync = await server.take("sync");
  assert.equal(sync.value.token, "1");
  sync.reply({ $case: "changes", value: { token: "2", conversations: [{ conversation, lastSeq: 1n }] } });
  const pages = [{ conversation, lastSeq: 1n, events: [message(1n)] }];
  (await server.take("fetch")).reply({ $case: "pages", value: { pages } });
  await app.hasTexts(["m1"]);
});

test("numbers above 2^53 stay exact in events, recalls, marks, paging and storage", async (t) => {
  const [big, storage] = [2n ** 63n + 1n, memoryStorage()];
  const { server, app, push } = await start(t, big, { storage, deliveryReceipts: false });
  push(big + 2n, big + 1n);
  await app.hasTexts([`m${big + 1n}`, `m${big + 2n}`]);
  const seq = app.events[0]?.seq ?? 0n;

  app.client.markRead(conversation, seq);
  assert.equal((await server.take("mark")).value.read, big + 1n);
  const page = app.client.history(conversation, { before: seq });
  const history = await server.take("history");
  assert.equal(history.value.before, big + 1n);
  history.reply({ $case: "page", value: { lastSeq: big } });
  assert.equal((await page).lastSeq, big);
  const recall = assert.rejects(app.client.recall({ conversation }, seq), { code: ErrorCode.UNAVAILABLE });
  await server.take("send");
  await app.client.close();
  await recall;

  const again = await App.open(t, { url: server.url, token: "token", storage });
  assert.deepEqual((await server.take("send")).value.content, {
    kind: { $case: "recall", value: { target: big + 1n } },
  });
  push(big + 2n, big + 3n);
  await again.hasTexts([`m${big + 3n}`]);
});

test("after a retryable refusal, sends start again from the oldest, each naming the one before", async (t) => {
  const { server, app } = await start(t);
  const sends = ["a", "b"].map((clientMsgId) => app.client.send({ conversation }, "text", { clientMsgId }));
  for (const code of [ErrorCode.BUSY, ErrorCode.OUT_OF_ORDER]) {
    server.send({ $case: "error", value: { code, retryAfterMs: 10 } }, (await server.take("send")).id);
  }
  for (const [seq, clientMsgId, previous] of [[1n, "a", ""] as const, [2n, "b", "a"] as const]) {
    const { value, reply } = await server.take("send");
    assert.deepEqual([value.clientMsgId, value.previous], [clientMsgId, previous]);
    reply({ $case: "ack", value: { conversation, seq } });
  }
  const seqs = (await Promise.all(sends)).map((ack) => ack.seq);
  assert.deepEqual(seqs, [1n, 2n]);
});

test("a delivery says whether the app was in the background", async (t) => {
  const { server, app, push } = await start(t);
  for (const [seq, background] of [[1n, true] as const, [2n, false] as const]) {
    app.client.setBackground(background);
    push(seq);
    const { value } = await server.take("mark");
    assert.deepEqual([value.delivered, value.background], [seq, background]);
  }
});

test("a compressed frame keeps its place, and one that inflates without end costs only the link", async (t) => {
  const { server, app } = await start(t);
  const signal = (text: string) => ({ $case: "signal" as const, value: { text } });
  const deflated = deflateRawSync(ServerFrame.encode(ServerFrame.create({ body: signal("first") })).finish());
  server.send({ $case: "deflated", value: deflated });
  server.send(signal("second"));
  server.send({ $case: "deflated", value: deflateRawSync(Buffer.alloc(8 * 1024 * 1024)) });
  await eventually(() => assert.equal(app.seen.connected.length, 2));
  assert.deepEqual(app.closeReasons, [CloseReason.PROTOCOL_ERROR]);
  const texts = app.seen.signal.map(([{ text }]) => text);
  assert.deepEqual(texts, ["first", "second"]);
});

test("the waits between attempts are spread out, grow, and end at 10 s", () => {
  const waits = (failures: number) => Array.from({ length: 1000 }, () => backoff(failures));
  const [first, late] = [waits(0), waits(2000)];
  assert.ok(Math.max(...first) <= 200 && Math.max(...late) <= 10_000);
  assert.equal(new Set(late.map((ms) => Math.floor(ms / 1000))).size, 9);
});

test("a close's retry_after is respected", async (t) => {
  const { server, app } = await start(t);
  server.send({ $case: "close", value: { reason: CloseReason.RATE_LIMITED, retryAfterMs: 60_000 } });
  await sleep(1000);
  assert.deepEqual([app.closeReasons, app.seen.connected.length], [[CloseReason.RATE_LIMITED], 1]);
});

test("a request that is never answered fails, and the next one still goes out", async (t) => {
  const { server, app } = await start(t, 0n, { requestTimeoutMs: 3000 });
  await assert.rejects(app.client.setProfile({ name: "first" }), { code: ErrorCode.UNAVAILABLE });
  const second = app.client.setProfile({ name: "second" });
  await server.take("setProfile");
  (await server.take("setProfile")).reply(undefined);
  await second;
});
