// Each test gets a server of its own. It fails if a page throws, breaks its content security policy,
// or asks another origin for anything.

import { test as base, expect, type Page } from "@playwright/test";
import { Proxy } from "../../../libs/im-client-js/test/support/proxy.js";
import { Server } from "../../../libs/im-client-js/test/support/server.js";
import { Tab } from "./tab.js";

interface Fixtures {
  command: Server["command"];
  settings: Server["settings"];
  configFile: string;
  /** Between the pages and the gateway. */
  link: Proxy;
  server: Server;
  open: (url: string) => Promise<Page>;
  signIn: (name: string) => Promise<Tab>;
  openConsole: () => Promise<Page>;
}

export const test = base.extend<Fixtures>({
  command: ["dev", { option: true }],
  settings: [{}, { option: true }],
  configFile: ["", { option: true }],

  // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern.
  link: async ({}, use) => {
    const link = await Proxy.start();
    await use(link);
    link.stop();
  },

  server: async ({ command, settings, configFile, link }, use) => {
    const server = await Server.start({ BUSINESS__PUBLIC_WS_URL: link.wsUrl, ...settings }, command, configFile);
    link.targetPort = server.ports.ws;
    await use(server);
    await server.stop();
  },

  open: async ({ context, server }, use) => {
    const problems: string[] = [];
    context.on("weberror", (error) => problems.push(String(error.error().stack)));
    context.on(
      "console",
      (line) => /Content.Security.Policy|^longline:/.test(line.text()) && problems.push(line.text()),
    );
    context.on("request", (request) => {
      if (![server.httpUrl, server.apiUrl].includes(new URL(request.url()).origin)) problems.push(request.url());
    });
    await use(async (url) => {
      const page = await context.newPage();
      await page.goto(url);
      return page;
    });
    expect(problems).toEqual([]);
  },

  signIn: ({ open, server }, use) =>
    use(async (name) => {
      const tab = new Tab(await open(server.httpUrl));
      await tab.page.getByLabel("Your name").fill(name);
      await tab.click("Sign in");
      await expect(tab.button("Your profile")).toContainText("Connected");
      return tab;
    }),

  openConsole: ({ open, server }, use) =>
    use(async () => {
      const page = await open(`${server.apiUrl}/console`);
      await page.getByLabel("API key").fill(server.apiKey);
      await page.keyboard.press("Enter");
      await expect(page.getByRole("region", { name: "Gateways" })).toContainText("Serving");
      return page;
    }),
});

export { expect };
export { numbered } from "../../../libs/im-client-js/test/support/wait.js";
