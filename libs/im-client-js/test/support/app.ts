// A client with a record of all that it was told.

import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import { Client, type Event, type Options, type Updates } from "../../src/index.js";
import type { Server } from "./server.js";
import { eventually } from "./wait.js";

export const textsOf = (events: Event[]) =>
  events.flatMap(({ content }) => (content?.kind?.$case === "message" ? [content.kind.value.text.trimEnd()] : []));

export class App {
  readonly seen: { [Name in keyof Updates]: Updates[Name][] } = {
    event: [],
    skipped: [],
    conversation: [],
    profile: [],
    marks: [],
    receipt: [],
    presence: [],
    signal: [],
    restored: [],
    connected: [],
    caughtUp: [],
    disconnected: [],
    reset: [],
    error: [],
  };

  private constructor(readonly client: Client) {
    for (const name of Object.keys(this.seen) as (keyof Updates)[]) {
      client.on(name, (...args: unknown[]) => this.seen[name].push(args as never));
    }
  }

  /** Starts connecting. It is closed when the test ends. */
  static async open(t: TestContext, options: Options): Promise<App> {
    const app = new App(await Client.open(options));
    t.after(() => app.client.close());
    app.client.connect();
    return app;
  }

  static async logIn(t: TestContext, server: Server, user: string, options: Partial<Options> = {}): Promise<App> {
    const app = await App.open(t, {
      url: server.wsUrl,
      httpUrl: server.httpUrl,
      token: server.token(user),
      ...options,
    });
    await app.caughtUp();
    return app;
  }

  get user(): string {
    return this.client.user;
  }

  get events(): Event[] {
    return this.seen.event.map(([event]) => event);
  }

  get closeReasons() {
    return this.seen.disconnected.map(([close]) => close.reason);
  }

  caughtUp(times = 1): Promise<void> {
    return eventually(() => assert.ok(this.seen.caughtUp.length >= times, JSON.stringify(this.seen.disconnected)));
  }

  hasTexts(texts: string[]): Promise<void> {
    return eventually(() => assert.deepEqual(textsOf(this.events), texts));
  }
}
