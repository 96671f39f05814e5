import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { Page } from "@playwright/test";
import { expect, test } from "./fixtures.js";

const click = (page: Page, name: string) => page.getByRole("button", { name, exact: true }).click();

async function confirm(page: Page, name: string): Promise<void> {
  await click(page, name);
  await page.getByRole("dialog").getByRole("button", { name }).click();
}

test("a wrong key opens nothing", async ({ open, server }) => {
  const page = await open(`${server.apiUrl}/console/`);
  await page.getByLabel("API key").fill("wrong");
  await click(page, "Open console");
  await expect(page.getByRole("alert")).toHaveText("The server does not accept this key");
});

test("the console shows a user's traffic, kicks them, and revokes their token", async ({
  signIn,
  openConsole,
  server,
}) => {
  const alice = await signIn("alice");
  const page = await openConsole();
  const figure = (name: string) => page.getByRole("figure", { name }).locator("b").last();
  await expect(figure("Connections")).toHaveText("1");
  await alice.chatWith("bob");
  await alice.say("One", "Two");
  await expect(figure("Messages")).toHaveText(/[1-9]/);

  await click(page, "Users");
  await page.getByLabel("User id").fill("alice");
  await click(page, "Look up");
  await confirm(page, "Kick");
  await expect(alice.banner).toContainText("An operator has disconnected you.");
  await expect(page.getByText("Not connected.")).toBeVisible();
  await alice.click("Reconnect");
  await expect(page.getByRole("row")).toHaveCount(2);

  const { closed, client } = await server.connect("alice");
  await confirm(page, "Revoke all");
  expect(await closed).toBe("new-token");
  await client.close();
});

test("a ban is set, listed and lifted", async ({ openConsole, server }) => {
  const page = await openConsole();
  await click(page, "Bans");
  await page.getByLabel("Address or network").fill("not a network");
  await click(page, "Ban");
  await expect(page.getByRole("alert")).toBeVisible();
  await page.getByLabel("Address or network").fill("203.0.113.0/24");
  await page.getByLabel("Reason").fill("<b>spam</b>");
  await click(page, "Ban");
  await expect(page.getByRole("row", { name: "203.0.113.0/24" })).toContainText("<b>spam</b>");
  await confirm(page, "Lift");
  await expect(page.getByText("No network is banned.")).toBeVisible();
  expect(await server.api("GET", "/v1/bans")).toMatchObject({ bans: [] });
});

test("a device is listed, looked up, disabled and enabled", async ({ openConsole, server }) => {
  await server.api("POST", "/v1/devices", { id: "sensor-1" });
  const page = await openConsole();
  await click(page, "Devices");
  await confirm(page, "Disable");
  await expect(page.getByRole("row", { name: "sensor-1" })).toContainText("Disabled");
  expect(await server.api("GET", "/v1/devices")).toMatchObject({ devices: [{ disabled: true }] });
  await confirm(page, "Enable");
  await click(page, "Connections");
  await expect(page.getByText("Not connected.")).toBeVisible();
  await confirm(page, "Kick");
  await expect(page.getByRole("dialog")).toBeHidden();
});

const withFailingWebhook = test.extend({
  // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern.
  configFile: async ({}, use) => {
    const receiver = createServer((_, response) => response.writeHead(503).end()).listen(0, "127.0.0.1");
    await once(receiver, "listening");
    const url = `http://127.0.0.1:${(receiver.address() as AddressInfo).port}/`;
    await use(`webhooks = [{ name = "archive", url = "${url}", secret = "${"s".repeat(32)}" }]`);
    receiver.close();
  },
});

withFailingWebhook("the backlog of a webhook that fails is shown", async ({ openConsole, server }) => {
  const page = await openConsole();
  for (const to of ["bob", "bob", "carol"]) await server.api("POST", "/v1/messages", { from: "alice", to, text: "Hi" });
  await expect(page.getByRole("row", { name: "archive" }).getByRole("cell")).toHaveText(["archive", "3", "2"]);
});
