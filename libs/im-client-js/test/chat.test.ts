// Every chat feature through the SDK, against a real server.

import assert from "node:assert/strict";
import { after, test, type TestContext } from "node:test";
import {
  directConversation,
  ErrorCode,
  FriendAction,
  memoryStorage,
  Relation,
  Role,
  StreamedText,
  type Ack,
} from "../src/index.js";
import { App, textsOf } from "./support/app.js";
import { Proxy } from "./support/proxy.js";
import { Server, unique } from "./support/server.js";
import { eventually, numbered } from "./support/wait.js";

const server = await Server.start({ CONNECT__COMPRESS_ABOVE_BYTES: "1024" });
after(() => server.stop());

const logIn = (t: TestContext, name: string) => App.logIn(t, server, unique(name));

test("reply, edit, react and recall show in history", async (t) => {
  const [alice, bob] = [await logIn(t, "alice"), await logIn(t, "bob")];
  const first = await alice.client.send({ to: bob.user }, "helo");
  const custom = { type: "poll", data: Uint8Array.of(0, 255) };
  const reply = await bob.client.send(first, { text: "hi", replyTo: first.seq, custom });
  await alice.client.edit(first, first.seq, "hello");
  await bob.client.react(first, first.seq, "👍");
  await eventually(() => assert.deepEqual(alice.events[1]?.content, bob.events[1]?.content ?? {}));
  await bob.client.recall(first, reply.seq);
  await assert.rejects(bob.client.edit(first, first.seq, "not mine"), { code: ErrorCode.FORBIDDEN });

  const page = await bob.client.history(first.conversation, { before: 3n });
  assert.deepEqual([page.events[0]?.replacedBy, page.events[1]?.recalled], [3n, true]);
  assert.deepEqual(page.edits[0]?.content?.kind?.value, { target: 1n, text: "hello", custom: undefined });
  assert.deepEqual(page.reactions, [{ target: 1n, emoji: "👍", count: 1, mine: true }]);
});

test("the sender learns of delivery and of reading", async (t) => {
  const [alice, bob] = [await logIn(t, "alice"), await logIn(t, "bob")];
  const { conversation, seq } = await alice.client.send({ to: bob.user }, "hello");
  const receipt = { conversation, user: bob.user, delivered: seq };
  await eventually(() => assert.deepEqual(alice.seen.receipt.at(-1), [{ ...receipt, read: 0n }]));
  bob.client.markRead(conversation, seq);
  await eventually(() => assert.deepEqual(alice.seen.receipt.at(-1), [{ ...receipt, read: seq }]));
});

test("a group is made, joined, managed and dissolved", async (t) => {
  const [alice, bob] = [await logIn(t, "alice"), await logIn(t, "bob")];
  const { conversation } = await alice.client.createGroup({ profile: { name: "Team" }, joinable: true });
  await bob.client.requestJoin(conversation, "please");
  assert.equal((await alice.client.members(conversation, { joinRequests: true })).members[0]?.note, "please");
  await alice.client.declineJoin(conversation, [bob.user]);
  await alice.client.addMembers(conversation, [bob.user]);
  await alice.client.silenceMember(conversation, bob.user, true);
  await assert.rejects(bob.client.send({ conversation }, "hello"), { code: ErrorCode.SILENCED });
  await alice.client.silenceMember(conversation, bob.user, false);
  await alice.client.setRole(conversation, bob.user, Role.ADMIN);
  await bob.client.updateGroup(conversation, { profile: { name: "Crew" } });
  await alice.client.dissolveGroup(conversation);
  const group = (await bob.client.conversations()).conversations[0]?.group;
  assert.deepEqual([group?.profile?.name, group?.role, group?.dissolved], ["Crew", Role.ADMIN, true]);
});

test("friends, profiles, blocks, and presence across a reconnect", async (t) => {
  const proxy = await Proxy.start(server.ports.ws);
  t.after(() => proxy.stop());
  const [alice, bob] = [await App.logIn(t, server, unique("alice"), { url: proxy.wsUrl }), await logIn(t, "bob")];
  await alice.client.friendship(bob.user, FriendAction.REQUEST);
  await bob.client.friendship(alice.user, FriendAction.ACCEPT);
  assert.equal((await alice.client.contacts()).contacts[0]?.relation, Relation.FRIEND);
  await bob.client.setProfile({ name: "Bob" });
  assert.equal((await alice.client.profiles([bob.user]))[0]?.profile?.name, "Bob");

  assert.deepEqual(await alice.client.watch([bob.user, "stranger"]), [bob.user]);
  await eventually(() => assert.equal(alice.seen.presence.pop()?.[0].online, true));
  proxy.set("cut");
  proxy.set("up");
  await alice.caughtUp(2);
  await eventually(() => assert.equal(alice.seen.presence.pop()?.[0].online, true));

  assert.ok((await bob.client.mark({ to: alice.user }, { blocked: true })).blocked);
  await assert.rejects(alice.client.send({ to: bob.user }, "hello"), { code: ErrorCode.BLOCKED });
});

test("typing and streamed words arrive as signals", async (t) => {
  const [alice, bot] = [await logIn(t, "alice"), await logIn(t, "bot")];
  const { conversation } = await alice.client.send({ to: bot.user }, "question");
  bot.client.typing({ conversation });
  for (const [offset, text] of [[0, "答案"] as const, [6, " is"] as const, [20, " after a hole"] as const]) {
    await bot.client.signal({ conversation }, { type: "stream", stream: "s", offset, text });
  }
  await eventually(() => assert.equal(alice.seen.signal.length, 4));
  assert.equal(alice.seen.signal[0]?.[0].type, "typing");
  const streamed = new StreamedText();
  for (const [signal] of alice.seen.signal.slice(1)) streamed.add(signal);
  assert.equal(streamed.text, "答案 is");
});

test("a send that cannot work fails alone, and keeps the connection", async (t) => {
  const alice = await logIn(t, "alice");
  const { client } = alice;
  const to = unique("bob");
  const outcomes = await Promise.allSettled([
    client.send({ to }, "x".repeat(100_000)),
    client.send({ to }, "x".repeat(33_000)),
    client.send({ to }, "bad id", { clientMsgId: "\n" }),
    client.recall({ to }, -1n),
    client.send({ to }, "fine"),
  ]);
  assert.deepEqual(
    outcomes.map((outcome) =>
      outcome.status === "fulfilled" ? outcome.value.seq : (outcome.reason as Error & { code: ErrorCode }).code,
    ),
    [ErrorCode.TOO_LARGE, ErrorCode.TOO_LARGE, ErrorCode.INVALID, ErrorCode.INVALID, 1n],
  );
  assert.deepEqual(alice.closeReasons, []);
});

test("ids that look like numbers above 2^53 stay apart, in the SDK and through JSON.parse", async (t) => {
  const [one, other] = ["9007199254740992", "9007199254740993"];
  const app = await App.logIn(t, server, one);
  const acks = await Promise.all([one, other].map((id) => app.client.send({ to: other }, id, { clientMsgId: id })));
  const path = `/v1/conversations/${directConversation(one, other)}/events`;
  const { events } = await server.api<{ events: { id: string; seq: number; sender: string }[] }>("GET", path);
  assert.deepEqual(
    events.map(({ id, seq, sender }) => [id, BigInt(seq), sender]),
    acks.map(({ id, seq }) => [id, seq, one]),
  );
  await app.hasTexts([one, other]);
});

test("a listener that stalls for more events than the SDK holds loses none", async (t) => {
  const [alice, bob] = [await logIn(t, "alice"), await logIn(t, "bob")];
  let release = () => undefined as unknown;
  const stalled = new Promise<void>((resolve) => (release = resolve));
  bob.client.on("event", () => stalled);
  const texts = numbered("m", 1, 4000);
  await Promise.all(texts.map((text) => alice.client.send({ to: bob.user }, text)));
  assert.deepEqual(textsOf(bob.events), ["m1"]);
  release();
  await bob.hasTexts(texts);
});

test("a listener or a storage that throws is reported, and nothing is lost", async (t) => {
  const [user, inner] = [unique("alice"), memoryStorage()];
  let full = true;
  const save: typeof inner.save = (changes) => (full ? Promise.reject(new Error("full")) : inner.save(changes));
  const alice = await App.logIn(t, server, user, { storage: { load: () => inner.load(), save } });
  alice.client.on("event", () => assert.fail("broken listener"));
  await Promise.all(["m1", "m2"].map((text) => alice.client.send({ to: "bob" }, text)));
  await alice.hasTexts(["m1", "m2"]);
  const errors = () => new Set(alice.seen.error.map(([error]) => (error as Error).message));
  await eventually(() => assert.deepEqual(errors(), new Set(["full", "broken listener"])));
  full = false;
  await alice.client.close();

  const again = await App.logIn(t, server, user, { storage: inner });
  assert.deepEqual([again.client.device, again.events], [alice.client.device, []]);
});

test("the outbox is bounded, and its sends are reported after a restart", async (t) => {
  const [user, storage] = [unique("alice"), memoryStorage()];
  const offline = await App.open(t, { url: server.wsUrl, storage, maxUnsent: 1 });
  const kept = assert.rejects(offline.client.send({ to: "bob" }, "kept"), { code: ErrorCode.UNAVAILABLE });
  await assert.rejects(offline.client.send({ to: "bob" }, "one too many"), { code: ErrorCode.FULL });
  await offline.client.close();
  await kept;

  const alice = await App.logIn(t, server, user, { storage });
  await alice.hasTexts(["kept"]);
  await eventually(() => assert.equal((alice.seen.restored[0]?.[1] as Ack).seq, 1n));
  assert.deepEqual(alice.client.unsent, []);
});
