import { ClientFrame } from "../../../libs/im-client-js/src/index.js";
import { expect, numbered, test } from "./fixtures.js";
import { Tab } from "./tab.js";

test("the server is killed in mid-conversation, and nothing is lost or doubled", async ({ signIn, server }) => {
  const [alice, bob] = [await signIn("alice"), await signIn("bob")];
  await alice.chatWith("bob");
  await bob.chatWith("alice");
  const talk = Promise.all([alice.say(...numbered("a", 1, 15)), bob.say(...numbered("b", 1, 15))]);
  await expect(bob.message("a3")).toBeVisible();
  await server.kill();
  await talk;
  await alice.say("a16");
  await expect(alice.banner).toContainText("You are offline");
  await expect(alice.message("a16").getByRole("img", { name: "Sending" })).toBeVisible();

  await server.start();
  for (const tab of [alice, bob]) {
    await expect(tab.log.locator("[data-seq] .text")).toHaveCount(31);
    await expect(tab.banner).toBeEmpty();
  }
  const texts = await alice.texts.allTextContents();
  expect(texts.filter((text) => text.startsWith("a"))).toEqual(numbered("a", 1, 16));
  expect(texts.filter((text) => text.startsWith("b"))).toEqual(numbered("b", 1, 15));
  await expect(bob.texts).toHaveText(texts);
});

test("a reload keeps an unsent message, and does not double one whose ack was lost", async ({
  signIn,
  link,
  server,
}) => {
  const alice = await signIn("alice");
  await alice.chatWith("bob");
  await alice.say("Stored");
  await expect(alice.log.getByRole("img", { name: "Sent" })).toBeVisible();
  link.set("deaf");
  await alice.say("Unacked");
  const stored = () => server.api("GET", "/v1/users/bob/conversations");
  await expect.poll(stored).toMatchObject({ conversations: [{ last_seq: 2 }] });
  link.set("cut");
  await alice.say("Unsent");

  await alice.page.reload();
  await expect(alice.texts).toHaveText(["Unacked", "Unsent"]);
  await expect(alice.log.getByRole("img", { name: "Sending" })).toHaveCount(2);
  link.set("up");
  await expect(alice.log.getByRole("img", { name: "Sending" })).toHaveCount(0);
  const bob = await signIn("bob");
  await bob.conversation("alice").click();
  for (const tab of [alice, bob]) await expect(tab.texts).toHaveText(["Stored", "Unacked", "Unsent"]);
});

test("after a change of network or a sleep, the page checks its link, and replaces a dead one", async ({
  signIn,
  server,
  link,
  context,
}) => {
  let pings = 0;
  context.on("page", (page) =>
    page.on("websocket", (socket) =>
      socket.on("framesent", ({ payload }) => {
        if (ClientFrame.decode(Buffer.from(payload)).body?.$case === "ping") pings++;
      }),
    ),
  );
  await context.clock.install();
  const alice = await signIn("alice");
  await alice.chatWith("bob");
  await expect(alice.log).toContainText("This is the start");

  // On a healthy link the page has no other reason to ping.
  await alice.page.evaluate(() => dispatchEvent(new Event("online")));
  await expect.poll(() => pings).toBe(1);
  await alice.say("Before");
  await expect(alice.log.getByRole("img", { name: "Sent" })).toBeVisible();

  link.set("frozen");
  link.set("up");
  await server.api("POST", "/v1/messages", { from: "bob", to: "alice", text: "Meanwhile" });
  await context.clock.setSystemTime(Date.now() + 3_600_000);
  // Less than the 35 s after which an idle link is questioned anyway.
  await context.clock.runFor(14_000);
  await expect(alice.texts).toHaveText(["Before", "Meanwhile"]);
  expect(link.accepted).toBe(2);
});

test("10,000 messages scroll to the first and back, without jumps and with few in the page", async ({
  signIn,
  server,
}) => {
  const { client } = await server.connect("bob");
  await Promise.all(numbered("m", 1, 10_000).map((text) => client.send({ to: "alice" }, text)));
  await client.close();
  const alice = await signIn("alice");
  await alice.conversation("bob").click();
  await expect(alice.texts.last()).toHaveText("m10000");
  await expect(alice.texts.last()).toBeInViewport();

  /** Scrolls until that text is in the page, and checks at each step that the rows moved by just the scroll. */
  const scrollTo = (goal: string, step: number) =>
    alice.log.evaluate(
      async (list, [goal, step]) => {
        const rows = () => [...list.querySelectorAll(".text")];
        let [mostRows, worstJump] = [0, 0];
        while (!rows().some((row) => row.textContent === goal)) {
          const before = list.scrollTop;
          list.scrollTop += step;
          const witness = list.scrollTop !== before && rows().find((row) => row.getBoundingClientRect().top > 300);
          const top = witness ? witness.getBoundingClientRect().top : 0;
          await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
          if (witness) worstJump = Math.max(worstJump, Math.abs(witness.getBoundingClientRect().top - top));
          mostRows = Math.max(mostRows, rows().length);
        }
        return { mostRows, worstJump };
      },
      [goal, step] as const,
    );
  for (const result of [await scrollTo("m1", -4000), await scrollTo("m1500", 4000)]) {
    expect(result.mostRows).toBeLessThanOrEqual(200);
    expect(result.worstJump).toBeLessThan(2);
  }
  const shown = await alice.texts.allTextContents();
  const first = Number(shown[0]?.slice(1));
  expect(shown).toEqual(numbered("m", first, first + 199));

  await server.api("POST", "/v1/messages", { from: "bob", to: "alice", text: "Newest" });
  await expect(alice.conversation("bob").getByLabel("1 unread")).toBeVisible();
  await expect(alice.texts).toHaveText(shown);
  await alice.click("Jump to the newest");
  await expect(alice.message("Newest")).toBeInViewport();
  await expect(alice.conversation("bob").getByLabel("1 unread")).toBeHidden();
});

test("another site cannot get a development token", async ({ server, request }) => {
  const ask = async (headers: Record<string, string>) =>
    (await request.post(`${server.httpUrl}/dev/token`, { data: { user: "alice" }, headers })).status();
  expect(await ask({ Origin: server.httpUrl })).toBe(200);
  for (const Origin of ["https://example.com", server.apiUrl, "null"]) expect(await ask({ Origin })).toBe(403);
  // As from a site whose name has come to resolve to this machine.
  expect(await ask({ Origin: "http://example.com", Host: "example.com" })).toBe(403);
});

test("both pages forbid inline script, other origins and frames", async ({ server, link, request }) => {
  for (const url of [server.httpUrl, `${server.apiUrl}/console/`]) {
    const policy = (await request.get(url)).headers()["content-security-policy"] ?? "";
    const directives = policy.split(";").map((directive) => directive.trim());
    expect(directives).toEqual(
      expect.arrayContaining(["default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"]),
    );
    const sources = directives.flatMap((directive) => directive.split(/ +/).slice(1));
    expect(["'none'", "'self'", "blob:", "data:", link.wsUrl]).toEqual(expect.arrayContaining(sources));
  }
});

test.describe("outside development", () => {
  test.use({ command: "serve" });

  test("the page takes a token, and asks for another when it is revoked", async ({ open, server, request }) => {
    // There is no such route, and the page's files take only GET.
    expect((await request.post(`${server.httpUrl}/dev/token`, { data: { user: "alice" } })).status()).toBe(405);
    const alice = new Tab(await open(server.httpUrl));
    const enter = async (token: string) => {
      await alice.page.getByRole("textbox", { name: "Token" }).fill(token);
      await alice.page.keyboard.press("Enter");
    };
    await enter("not a token");
    await expect(alice.page.getByRole("alert")).not.toBeEmpty();
    await enter(server.token("alice"));
    await alice.chatWith("bob");

    await server.api("POST", "/v1/users/alice/revoke");
    await expect(alice.banner).toContainText("Your token has been revoked.");
    await alice.say("Waiting");
    await alice.click("Enter a new token");
    await enter(server.token("alice"));
    await expect(alice.log.getByRole("img", { name: "Sent" })).toBeVisible();

    await alice.click("Your profile");
    await alice.click("Sign out");
    await expect(alice.button("Sign in")).toBeVisible();
    expect(await alice.page.evaluate(() => sessionStorage.length)).toBe(0);
  });
});
