// Clocks, sleep, hidden tabs and rival connections, against a real server.

import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { after, test, type TestContext } from "node:test";
import { WebSocket } from "ws";
import { CloseReason, memoryStorage, type Client, type Event } from "../src/index.js";
import { App, textsOf } from "./support/app.js";
import { Proxy } from "./support/proxy.js";
import { Server, unique } from "./support/server.js";
import { eventually, numbered, sleep } from "./support/wait.js";

// A silent client is dropped after 6 s here, not 135 s.
const DROPPED_AFTER_MS = 6000;
const server = await Server.start({
  HEARTBEAT__CHECK_INTERVAL: "250ms",
  HEARTBEAT__PING_AFTER: "500ms",
  HEARTBEAT__MISS_AFTER: "2s",
});
after(() => server.stop());

const isOnline = async (user: string) =>
  (await server.api<{ online: boolean }>("GET", `/v1/users/${user}/presence`)).online;

async function startProxy(t: TestContext): Promise<Proxy> {
  const proxy = await Proxy.start(server.ports.ws);
  t.after(() => proxy.stop());
  return proxy;
}

async function startPuppet(t: TestContext, user: string, clockErrorMs = 0) {
  const args = [server.wsUrl, server.token(user), String(clockErrorMs)];
  const options = { execArgv: ["--import", "tsx"], serialization: "advanced" as const };
  const child = fork(join(import.meta.dirname, "support/puppet.ts"), args, options);
  t.after(() => child.kill("SIGKILL"));
  const events: Event[] = [];
  child.on("message", ({ event }: { event?: Event }) => event && events.push(event));
  await once(child, "message");
  return { child, events, append: (...call: Parameters<Client["append"]>) => child.send(call) };
}

test("with clocks an hour off, order and times are the server's, and a recall is in time", async (t) => {
  const [alice, bob] = [unique("alice"), unique("bob")];
  const fast = await startPuppet(t, alice, 3_600_000);
  const slow = await startPuppet(t, bob, -3_600_000);
  const startedAt = BigInt(Date.now());
  const turns = [
    () => fast.append({ to: bob }, { $case: "message", value: { text: "first" } }),
    () => slow.append({ to: alice }, { $case: "message", value: { text: "second" } }),
    () => fast.append({ to: bob }, { $case: "recall", value: { target: 1n } }),
    () => slow.append({ to: alice }, { $case: "recall", value: { target: 2n } }),
  ];
  for (const [index, turn] of turns.entries()) {
    turn();
    await eventually(() => assert.deepEqual([fast.events.length, slow.events.length], [index + 1, index + 1]));
  }
  assert.deepEqual(fast.events, slow.events);
  assert.deepEqual(textsOf(fast.events), ["first", "second"]);
  for (const { at } of fast.events) assert.ok(at >= startedAt && at <= BigInt(Date.now()));
});

test("a client frozen past the heartbeat timeout wakes and gets every message once, in order", async (t) => {
  const to = unique("alice");
  const sleeper = await startPuppet(t, to);
  const [bob, carol] = [await App.logIn(t, server, unique("bob")), await App.logIn(t, server, unique("carol"))];
  const send = (from: App, texts: string[]) => Promise.all(texts.map((text) => from.client.send({ to }, text)));
  await send(bob, ["m1"]);

  sleeper.child.kill("SIGSTOP");
  await eventually(async () => assert.equal(await isOnline(to), false));
  await Promise.all([send(bob, numbered("m", 2, 1200)), send(carol, numbered("new", 1, 5))]);
  sleeper.child.kill("SIGCONT");
  for (const text of numbered("m", 1201, 1300)) await send(bob, [text]);

  const from = (app: App) => textsOf(sleeper.events.filter((event) => event.sender === app.user));
  await eventually(() => assert.deepEqual([from(bob), from(carol)], [numbered("m", 1, 1300), numbered("new", 1, 5)]));
});

test("with timers as slow as a hidden tab's, behind a proxy that drops idle links, the link stays up", async (t) => {
  // Four seconds stand for the minute of both the browser and the proxy.
  const MINUTE = 4000;
  const bob = await App.logIn(t, server, unique("bob"));
  const proxy = await startProxy(t);
  proxy.idleMs = MINUTE;
  for (const name of ["setTimeout", "setInterval"] as const) {
    const real = globalThis[name];
    t.mock.method(globalThis, name, (run: () => void, ms = 0) => real(run, Math.ceil(ms / MINUTE || 1) * MINUTE));
  }
  const alice = await App.logIn(t, server, unique("alice"), { url: proxy.wsUrl, patienceMs: MINUTE / 12 });
  for (const text of ["one", "two"]) {
    await sleep(1.75 * MINUTE);
    await bob.client.send({ to: alice.user }, text);
  }
  await alice.hasTexts(["one", "two"]);
  assert.deepEqual(alice.closeReasons, []);
  assert.equal(proxy.accepted, 1);
});

test("of two clients that log in as one device at the same instant, exactly one stays", async (t) => {
  const proxy = await startProxy(t);
  const options = { url: proxy.wsUrl, token: server.token(unique("alice")), device: "phone" };
  const apps = await Promise.all([App.open(t, options), App.open(t, options)]);
  const loser = await eventually(() => apps.find((app) => app.closeReasons.length > 0) ?? assert.fail("both stay"));
  // Longer than the first waits of a client that does come back.
  await sleep(1500);
  assert.deepEqual(loser.closeReasons, [CloseReason.REPLACED]);
  assert.deepEqual(apps.map((app) => app.client.online).sort(), [false, true]);
  assert.equal(proxy.accepted, 2);

  loser.client.connect();
  await eventually(() => assert.ok(apps.every((app) => app.client.online === (app === loser))));
});

test("an idle client notices a dead link, and is not kicked by its own old connection", async (t) => {
  const proxy = await startProxy(t);
  const alice = await App.logIn(t, server, unique("alice"), { url: proxy.wsUrl, patienceMs: 1000 });
  const bob = await App.logIn(t, server, unique("bob"));
  proxy.set("frozen");
  proxy.set("up");
  await alice.caughtUp(2);
  // Until the old connection has timed out on the server.
  await sleep(DROPPED_AFTER_MS);
  await bob.client.send({ to: alice.user }, "still there");
  await alice.hasTexts(["still there"]);
  assert.deepEqual(alice.closeReasons, [CloseReason.HEARTBEAT_TIMEOUT]);
  assert.ok(await isOnline(alice.user));
});

test("given the WebSocket of `ws`, a client lets go of a dead link's socket at once", async (t) => {
  const closes: Promise<unknown>[] = [];
  class Watched extends WebSocket {
    constructor(url: string) {
      super(url);
      closes.push(once(this, "close"));
    }
  }
  const proxy = await startProxy(t);
  const options = { url: proxy.wsUrl, patienceMs: 1000, WebSocket: Watched };
  const alice = await App.logIn(t, server, unique("alice"), options);
  proxy.set("frozen");
  proxy.set("up");
  await alice.caughtUp(2);
  assert.ok(await Promise.race([closes[0], sleep(1000)]), "the first socket is still open");
});

test("the next URL is tried when one does not work", async (t) => {
  const proxy = await startProxy(t);
  proxy.set("cut");
  const alice = await App.logIn(t, server, unique("alice"), { url: [proxy.wsUrl, server.wsUrl] });
  assert.deepEqual(alice.closeReasons, [CloseReason.UNSPECIFIED]);
});

test("against another database, the app is told to forget, and gets the new log from its start", async (t) => {
  const [user, storage] = [unique("alice"), memoryStorage()];
  const before = await App.logIn(t, server, user, { storage });
  await before.client.send({ to: "bob" }, "old");
  await before.hasTexts(["old"]);
  await before.client.close();

  const other = await Server.start();
  t.after(() => other.stop());
  await other.api("POST", "/v1/messages", { from: "bob", to: user, text: "new" });
  const moved = await App.logIn(t, other, user, { storage });
  assert.equal(moved.seen.reset.length, 1);
  await moved.hasTexts(["new"]);
});
