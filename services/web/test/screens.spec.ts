// Every screen, wide and narrow, light and dark. The pictures are left in test-results/ to be looked at.

import type { Page } from "@playwright/test";
import { expect, test } from "./fixtures.js";

const SIZES = { wide: { width: 1200, height: 760 }, narrow: { width: 375, height: 720 } };

async function capture(page: Page, screen: string): Promise<void> {
  for (const [size, viewport] of Object.entries(SIZES).reverse()) {
    await page.setViewportSize(viewport);
    const stickingOut = await page.evaluate(() =>
      [...document.querySelectorAll("button, input, textarea, .bubble, .card")]
        .filter(
          (element) => element.getBoundingClientRect().right > innerWidth || element.getBoundingClientRect().left < 0,
        )
        .map((element) => element.className),
    );
    expect(stickingOut, `${screen}, ${size}`).toEqual([]);
    for (const colorScheme of ["dark", "light"] as const) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: test.info().outputPath(`${screen}-${size}-${colorScheme}.png`) });
    }
  }
}

test("the chat's screens fit", async ({ open, signIn, server, link }) => {
  await capture(await open(server.httpUrl), "sign-in");
  const alice = await signIn("alice");
  const { page } = alice;
  await capture(page, "empty");

  const [{ client: bob }, { client: carol }] = [await server.connect("bob"), await server.connect("carol")];
  await server.api("POST", "/v1/messages", { from: "build-bot", to: "alice", text: "Build 412 passed" });
  await server.api("POST", "/v1/events", {
    from: "dave",
    to: "alice",
    content: { type: "friendship", action: "request" },
  });
  await carol.send({ to: "alice" }, "明日の会議は10時からです");
  await bob.send({ to: "alice" }, "Do you have a minute?");
  await bob.send({ to: "alice" }, "It is about the rollout");
  await alice.createGroup("Release crew", "bob, carol");
  const group = { conversation: new URL(page.url()).hash.slice(1) };
  await bob.send(group, "The release candidate is on staging.");
  const question = await bob.send(group, "Did anyone try it on a bad connection?");
  await alice.act("bad connection", "Reply");
  await alice.say("I wrote all through the train ride. Everything arrived, once and in order.");
  await expect(alice.log.getByRole("img", { name: /Sent|Delivered/ })).toBeVisible();
  for (const client of [bob, carol]) await client.react(group, question.seq + 1n, "🎉");
  const notes = await carol.upload(group, new File([new Uint8Array(48_200)], "release-notes.pdf"));
  await carol.send(group, { text: "Here are the notes, with the 日本語 and 中文 versions.", attachments: [notes] });
  await alice.say("Thanks! We ship after lunch.");
  await expect(alice.message("after lunch").getByRole("img", { name: /Sent|Delivered/ })).toBeVisible();
  bob.markRead(group.conversation, 100n);
  await expect(alice.log.getByRole("img", { name: "Read" })).toHaveCount(2);
  await page.mouse.move(0, 0);
  await capture(page, "thread");

  await alice.click("Details");
  await page.getByLabel("Manage bob").click();
  await capture(page, "details");
  await page.getByRole("complementary").getByRole("button").last().click();
  await capture(page, "confirm");
  await page.keyboard.press("Escape");
  await alice.click("Close details");
  await alice.attach("screen.png", "image/png", await page.screenshot());
  await expect(alice.log.getByAltText("screen.png")).toBeVisible();
  await alice.click("Enlarge screen.png");
  await capture(page, "picture");
  await page.keyboard.press("Escape");
  link.set("cut");
  await alice.say("A".repeat(120));
  await alice.act("after lunch", "Reply");
  await capture(page, "offline");
  link.set("up");

  await page.goBack();
  await expect(alice.banner).toBeEmpty();
  await capture(page, "list");
  for (const dialog of ["Friends", "New group", "New chat", "Your profile"]) {
    await alice.click(dialog);
    await capture(page, dialog.toLowerCase().replace(" ", "-"));
    await page.keyboard.press("Escape");
  }

  await alice.conversation("dave").click();
  await alice.say("Too long. ".repeat(3400));
  await expect(alice.button("Retry")).toBeVisible();
  await capture(page, "refused");
  await alice.click("Details");
  await capture(page, "person");
  await Promise.all([bob.close(), carol.close()]);
});

test.describe("outside development", () => {
  test.use({ command: "serve" });

  test("the screen that takes a token fits", async ({ open, server }) => {
    const page = await open(server.httpUrl);
    await page.getByRole("textbox", { name: "Token" }).fill("not a token");
    await page.keyboard.press("Enter");
    await expect(page.getByRole("alert")).toBeVisible();
    await capture(page, "token");
  });
});

test("the console's screens fit", async ({ open, openConsole, server }) => {
  await capture(await open(`${server.apiUrl}/console/`), "key");
  const page = await openConsole();
  const { client } = await server.connect("alice");
  await server.api("POST", "/v1/bans", { network: "203.0.113.0/24", reason: "Spam" });
  await server.api("POST", "/v1/devices", { id: "sensor-1" });
  for (let count = 0; count < 30; count++) await client.send({ to: "bob" }, "Hello");
  await expect(page.getByRole("figure", { name: "Messages" }).locator("b")).toHaveText(/[1-9]/);
  await capture(page, "overview");
  for (const tab of ["Users", "Devices", "Bans"]) {
    await page.getByRole("button", { name: tab }).click();
    if (tab === "Users") {
      await page.getByLabel("User id").fill("alice");
      await page.keyboard.press("Enter");
    }
    await expect(page.getByRole("row")).toHaveCount(2);
    await capture(page, tab.toLowerCase());
  }
  await client.close();
});
