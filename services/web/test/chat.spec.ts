import { randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import { expect, test } from "./fixtures.js";

// The other tests reach the gateway through a proxy. This one finds it as a newcomer's page does.
const outOfTheBox = test.extend({ settings: { BUSINESS__PUBLIC_WS_URL: "" } });

outOfTheBox("two users chat, with unread counts, marks, typing and presence", async ({ signIn }) => {
  const alice = await signIn("alice");
  await alice.chatWith("bob");
  await alice.say("Hello");
  await expect(alice.message("Hello").getByRole("img", { name: "Sent" })).toBeVisible();

  const bob = await signIn("bob");
  await alice.say("Are you there?");
  await expect(alice.message("Are you there?").getByRole("img", { name: "Delivered" })).toBeVisible();
  await expect(bob.conversation("alice").getByLabel("2 unread")).toBeVisible();
  await expect(bob.page).toHaveTitle("(2) bob · Longline");

  await bob.conversation("alice").click();
  await expect(alice.log.getByRole("img", { name: "Read" })).toHaveCount(2);
  await expect(bob.page).toHaveTitle("bob · Longline");
  await bob.composer.pressSequentially("Yes");
  await expect(alice.header).toContainText("typing…");
  await bob.composer.press("Enter");
  for (const tab of [alice, bob]) {
    await expect(tab.texts).toHaveText(["Hello", "Are you there?", "Yes"]);
    await expect(tab.header).toContainText("Online");
  }
});

test("reply, reaction, edit and recall show live, and again from history", async ({ signIn }) => {
  const [alice, bob] = [await signIn("alice"), await signIn("bob")];
  await alice.chatWith("bob");
  await bob.chatWith("alice");
  await alice.say("Lunch at 12?", "Wrong chat");
  // A row that arrives moves the others from under the pointer.
  await expect(bob.texts).toHaveCount(2);
  await bob.act("Lunch", "Reply");
  await bob.say("Make it later");
  await expect(bob.log.locator("[data-seq] .text")).toHaveCount(3);
  await bob.act("Lunch", "React");
  await bob.click("👍");
  await alice.click("👍 1");
  await alice.act("Lunch", "Edit");
  await alice.say("Lunch at 1?");
  await alice.act("Wrong chat", "Recall");

  for (const reload of [false, true]) {
    if (reload) await bob.page.reload();
    await expect(bob.texts).toHaveText(["Lunch at 1?", "Make it later"]);
    await expect(bob.message("Lunch")).toContainText("edited");
    await expect(bob.button("👍 2")).toHaveAttribute("aria-pressed", "true");
    await expect(bob.message("Make it later").locator(".quote")).toContainText("Lunch at 1?");
    await expect(bob.log).toContainText("Message recalled");
  }
  await bob.click("👍 2");
  await expect(alice.button("👍 1")).toBeVisible();
});

test("a group of three talks, and its owner manages it", async ({ signIn }) => {
  const [alice, bob, carol] = [await signIn("alice"), await signIn("bob"), await signIn("carol")];
  await alice.createGroup("Team", "bob, carol");
  await alice.click("Details");
  await expect(alice.page.getByLabel("Manage bob")).toBeVisible();
  await alice.say("Welcome @bob");
  await expect(bob.conversation("Team").getByLabel("1 unread")).toHaveText("@ 1");
  for (const [tab, text] of [[bob, "Thanks"] as const, [carol, "Hi all"] as const]) {
    await tab.conversation("Team").click();
    await tab.say(text);
    await expect(alice.message(text)).toBeVisible();
  }
  for (const tab of [alice, bob, carol]) await expect(tab.texts).toHaveText(["Welcome @bob", "Thanks", "Hi all"]);

  await alice.page.getByLabel("Group name").fill("Crew");
  await alice.click("Rename");
  await expect(bob.header).toContainText("Crew");
  await alice.page.getByRole("switch", { name: "Allow join requests" }).click();
  await alice.page.getByLabel("Manage carol").click();
  await alice.click("Mute");
  await expect(carol.page.getByText("An admin has muted you.")).toBeVisible();
  await alice.confirm("Remove");
  await expect(carol.page.getByText("You are not a member of this group.")).toBeVisible();
  await alice.say("Just us");
  await expect(bob.message("Just us")).toBeVisible();

  await carol.click("New group");
  await carol.page.getByLabel("Or join one by its id").fill(new URL(alice.page.url()).hash.slice(1));
  await carol.click("Ask to join");
  await alice.click("Admit");
  await alice.say("Back again");
  await expect(carol.texts).toHaveText(["Welcome @bob", "Thanks", "Hi all", "Back again"]);

  await bob.click("Details");
  await bob.confirm("Leave group");
  await expect(alice.header).toContainText("2 members");
});

test("users become friends, and a blocked one is told that a message was not sent", async ({ signIn }) => {
  const [alice, bob] = [await signIn("alice"), await signIn("bob")];
  await alice.click("Friends");
  await alice.page.getByLabel("Add a friend").fill("bob");
  await alice.click("Send request");
  await bob.conversation("alice").click();
  await bob.click("Accept");
  await alice.click("Open chat");
  await expect(alice.header).toContainText("Online");

  await bob.click("Details");
  const block = bob.page.getByRole("switch", { name: "Block" });
  await block.click();
  await expect(block).toBeChecked();
  await alice.say("Hello?");
  await expect(alice.message("Hello?")).toContainText("Not sent.");
  await block.click();
  await expect(block).not.toBeChecked();
  await alice.click("Retry");
  await expect(bob.texts).toHaveText(["Hello?"]);
  await bob.confirm("Clear history");
  await expect(bob.texts).toHaveCount(0);
});

test("a bot's reply shows as it is written, and becomes one message", async ({ signIn, server }) => {
  const alice = await signIn("alice");
  await alice.chatWith("bot");
  await alice.say("Question");
  await expect(alice.log.getByRole("img", { name: "Sent" })).toBeVisible();
  const reply = { from: "bot", to: "alice", stream: "s1" };
  await server.api("POST", "/v1/signals", { ...reply, type: "stream", text: "答え" });
  await server.api("POST", "/v1/signals", { ...reply, type: "stream", text: " is", offset: 6 });
  await expect(alice.texts).toHaveText(["Question", "答え is"]);
  await server.api("POST", "/v1/messages", { ...reply, text: "答え is 42" });
  await expect(alice.texts).toHaveText(["Question", "答え is 42"]);
});

test("a picture and a file are uploaded with progress, and arrive whole", async ({ signIn }) => {
  const [alice, bob] = [await signIn("alice"), await signIn("bob")];
  await alice.chatWith("bob");
  await bob.chatWith("alice");
  await alice.attach(
    "shot.png",
    "image/png",
    await alice.page.screenshot({ clip: { x: 0, y: 0, width: 90, height: 60 } }),
  );
  await expect(bob.log.getByAltText("shot.png")).toHaveJSProperty("naturalWidth", 90);

  // The second chunk is held back, so that the progress after the first can be seen.
  let release = () => undefined as unknown;
  const held = new Promise<void>((resolve) => (release = resolve));
  await alice.page.route("**/files/*", async (route) => {
    if (Number(route.request().headers()["upload-offset"]) > 0) await held;
    await route.continue();
  });
  const bytes = randomBytes(600_000);
  await alice.attach("data.bin", "application/octet-stream", bytes);
  await expect(alice.log).toContainText("131.1 kB of 600.0 kB");
  release();

  const download = bob.page.waitForEvent("download");
  await bob.log.getByRole("button", { name: "data.bin" }).click();
  expect((await download).suggestedFilename()).toBe("data.bin");
  expect((await readFile(await (await download).path())).equals(bytes)).toBe(true);
});

test("markup in a message, a name, a group name and a file name stays text", async ({ signIn }) => {
  const markup = (mark: string) => `<img src=x onerror=alert(1) id=injected><u>${mark}`;
  const [alice, bob] = [await signIn(markup("id")), await signIn("bob")];
  await alice.click("Your profile");
  await alice.page.getByLabel("Display name").fill(markup("name"));
  await alice.click("Save");
  await alice.createGroup(markup("group"), "bob");
  await alice.say(`${markup("text")} javascript:alert(1) https://example.com/a?b=1.`);
  await alice.attach(markup("file"), "text/html", Buffer.from(markup("content")));
  await bob.conversation(markup("group")).click();
  await bob.click("Details");
  for (const mark of ["name", "text", "file"]) await expect(bob.log).toContainText(markup(mark));
  await expect(bob.page.getByRole("complementary")).toContainText(markup("id"));
  await expect(bob.log.getByRole("link")).toHaveText(["https://example.com/a?b=1"]);
  for (const { page } of [alice, bob]) await expect(page.locator("#injected, u")).toHaveCount(0);
});

test("Enter does not send while an input method is composing", async ({ signIn, server, context }) => {
  const alice = await signIn("alice");
  await alice.chatWith("bob");
  const keyboard = await context.newCDPSession(alice.page);
  const compose = (text: string) =>
    keyboard.send("Input.imeSetComposition", { text, selectionStart: text.length, selectionEnd: text.length });
  await compose("に");
  // A redraw in mid-composition must not disturb it.
  await server.api("POST", "/v1/messages", { from: "bob", to: "alice", text: "你好" });
  await expect(alice.texts).toHaveText(["你好"]);
  await compose("にほん");
  await keyboard.send("Input.dispatchKeyEvent", { type: "rawKeyDown", key: "Enter", windowsVirtualKeyCode: 229 });
  await keyboard.send("Input.insertText", { text: "日本" });
  await expect(alice.composer).toHaveValue("日本");
  await alice.page.keyboard.press("Enter");
  await expect(alice.texts).toHaveText(["你好", "日本"]);
});

test("the keyboard alone signs in, writes, edits, replies and changes conversation", async ({ open, server }) => {
  await server.api("POST", "/v1/messages", { from: "carol", to: "alice", text: "Older" });
  const page = await open(server.httpUrl);
  const { keyboard } = page;
  const enter = async (text: string) => {
    await keyboard.type(text);
    await keyboard.press("Enter");
  };
  const texts = page.getByRole("log").locator(".text");
  await expect(page.getByLabel("Your name")).toBeFocused();
  await enter("alice");
  await expect(page.getByText("Connected")).toBeVisible();
  await keyboard.press("Control+k");
  await enter("bob");
  await enter("Hello");
  await expect(page.getByRole("img", { name: "Sent" })).toBeVisible();
  await keyboard.press("ArrowUp");
  await enter(" there");
  await expect(texts).toHaveText(["Hello there"]);

  for (const key of ["Shift+Tab", "Shift+Tab", "ArrowUp", "Tab", "Tab", "Enter"]) await keyboard.press(key);
  await expect(page.getByText("Replying to alice")).toBeVisible();
  await keyboard.press("Escape");
  await expect(page.getByText("Replying to alice")).toBeHidden();
  await keyboard.press("Alt+ArrowDown");
  await expect(texts).toHaveText(["Older"]);
});

test("a file is sent by pasting it, and by dropping it", async ({ signIn }) => {
  const alice = await signIn("alice");
  await alice.chatWith("bob");
  await alice.composer.evaluate((field) => {
    const holding = (name: string) => {
      const data = new DataTransfer();
      data.items.add(new File(["text"], name));
      return data;
    };
    field.dispatchEvent(new ClipboardEvent("paste", { clipboardData: holding("pasted.txt"), bubbles: true }));
    field.dispatchEvent(new DragEvent("drop", { dataTransfer: holding("dropped.txt"), bubbles: true }));
  });
  for (const name of ["pasted.txt", "dropped.txt"]) await expect(alice.log.getByRole("button", { name })).toBeVisible();
});

test.describe("on a phone", () => {
  test.use({ viewport: { width: 375, height: 720 }, isMobile: true, hasTouch: true });

  test("taps open a conversation, react, send and go back", async ({ signIn, server }) => {
    await server.api("POST", "/v1/messages", { from: "bob", to: "alice", text: "Hello" });
    const alice = await signIn("alice");
    await alice.conversation("bob").tap();
    await expect(alice.composer).not.toBeFocused();
    await alice.texts.tap();
    for (const name of ["React", "👍"]) await alice.button(name).tap();
    await expect(alice.button("👍 1")).toBeVisible();
    await alice.composer.fill("Hi");
    await alice.button("Send").tap();
    await alice.button("Back").tap();
    await expect(alice.conversation("bob")).toContainText("You: Hi");
    await expect(alice.log).toBeHidden();
  });
});
