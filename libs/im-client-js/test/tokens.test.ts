import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { CloseReason, memoryStorage } from "../src/index.js";
import { App } from "./support/app.js";
import { Proxy } from "./support/proxy.js";
import { Server, unique } from "./support/server.js";
import { eventually, sleep } from "./support/wait.js";

const server = await Server.start();
after(() => server.stop());

const tell = (to: string, text: string) => server.api("POST", "/v1/messages", { from: "bob", to, text });

/** Long enough for a busy machine to log in, and to renew in the last fifth. */
const LIFETIME_S = 12;
const outliveToken = () => sleep(LIFETIME_S * 1000);

describe("token expiry", { concurrency: true }, () => {
  for (const failures of [0, 1]) {
    /** Gives long-lived tokens, after failing that many times. */
    const callbackFor = (user: string) => {
      let calls = 0;
      return () => (calls++ < failures ? Promise.reject(new Error("the login system is down")) : server.token(user));
    };

    test(`a token is renewed on the open connection, by a callback that fails ${failures} times`, async (t) => {
      const user = unique("alice");
      const alice = await App.logIn(t, server, user, {
        token: server.token(user, LIFETIME_S),
        getToken: callbackFor(user),
      });
      await outliveToken();
      await tell(user, "after the first token");
      await alice.hasTexts(["after the first token"]);
      assert.deepEqual(alice.closeReasons, []);
      assert.equal(alice.seen.error.length, failures);
    });

    test(`a token that expired offline is replaced, by a callback that fails ${failures} times`, async (t) => {
      const user = unique("alice");
      const proxy = await Proxy.start(server.ports.ws);
      t.after(() => proxy.stop());
      const options = { url: proxy.wsUrl, token: server.token(user, -10), getToken: callbackFor(user) };
      await tell(user, "meanwhile");
      const alice = await App.open(t, options);
      await alice.hasTexts(["meanwhile"]);
      assert.deepEqual(alice.closeReasons, [CloseReason.TOKEN_EXPIRED]);
      assert.equal(proxy.accepted, 2);
    });
  }

  for (const when of ["connected", "offline"]) {
    test(`without a callback, a token that expires while ${when} is not tried again, and setToken goes on`, async (t) => {
      const user = unique("alice");
      const proxy = await Proxy.start(server.ports.ws);
      t.after(() => proxy.stop());
      const alice = await App.logIn(t, server, user, { url: proxy.wsUrl, token: server.token(user, LIFETIME_S) });
      if (when === "offline") {
        proxy.set("cut");
        await outliveToken();
        proxy.set("up");
        alice.client.connect();
      }
      await eventually(() => assert.equal(alice.closeReasons.at(-1), CloseReason.TOKEN_EXPIRED));
      assert.equal(alice.seen.disconnected.at(-1)?.[1], "new-token");

      const attempts = proxy.accepted;
      await tell(user, "meanwhile");
      const sent = alice.client.send({ to: "bob" }, "queued");
      alice.client.connect();
      await sleep(1000);
      assert.equal(proxy.accepted, attempts);

      alice.client.setToken(server.token(user));
      await sent;
      await alice.hasTexts(["meanwhile", "queued"]);
    });
  }
});

test("one user's unsent messages are never sent with another user's token", async (t) => {
  const [user, storage] = [unique("alice"), memoryStorage()];
  const alice = await App.logIn(t, server, user, { storage });
  await alice.client.close();

  const mixedUp = await App.open(t, { url: server.wsUrl, token: server.token(unique("bob")), storage });
  const sent = mixedUp.client.send({ to: "carol" }, "mine");
  await eventually(() => assert.deepEqual(mixedUp.closeReasons, [CloseReason.TOKEN_INVALID]));
  mixedUp.client.setToken(server.token(user));
  await sent;
  await eventually(() => assert.equal(mixedUp.events[0]?.sender, user));
});
