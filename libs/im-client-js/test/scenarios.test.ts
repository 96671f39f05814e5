// Runs the scenarios that both SDKs share. tests/scenarios/README.md describes their format.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test, type TestContext } from "node:test";
import {
  CloseReason,
  directConversation,
  ErrorCode,
  LonglineError,
  memoryStorage,
  type Ack,
  type ClientStorage,
  type Event,
  type Start,
} from "../src/index.js";
import { App, textsOf } from "./support/app.js";
import { Proxy, type LinkState } from "./support/proxy.js";
import { Server, unique } from "./support/server.js";
import { eventually, numbered } from "./support/wait.js";

type Step = { client: string } & (
  | { do: "open"; user: string; device?: string; start?: Start }
  | { do: "close" }
  | { do: "link"; state: LinkState }
  | { do: "send"; in: string; texts: string[]; id?: string; pad?: number }
  | { do: "acked"; seqs?: number[]; error?: keyof typeof ErrorCode }
  | { do: "create" | "add" | "remove"; in: string; users: string[] }
  | { do: "read"; in: string; seq: number }
  | { do: "expect"; in: string; texts?: string[]; unread?: number }
  | { do: "stopped"; reason: keyof typeof CloseReason }
);

interface Installation {
  proxy: Proxy;
  link: LinkState;
  storage: ClientStorage;
  user: string;
  /** One for each time it was opened. */
  apps: App[];
  sends: Promise<Ack | LonglineError>[];
}

const server = await Server.start();
after(() => server.stop());

const expand = (texts: string[]) =>
  texts.flatMap((text) => {
    const [, prefix, first, last] = /^(.*)\{(\d+)\.\.(\d+)\}$/.exec(text) ?? [];
    return prefix === undefined ? [text] : numbered(prefix, Number(first), Number(last));
  });

class Run {
  readonly installations = new Map<string, Installation>();
  readonly #groups = new Map<string, string>();
  readonly #suffix = unique("");

  constructor(private readonly t: TestContext) {}

  async perform(step: Step): Promise<void> {
    const own = this.installations.get(step.client) ?? (await this.#install(step.client));
    if (step.do === "link") return own.proxy.set((own.link = step.state));
    if (step.do === "open") {
      const { device, start } = step;
      own.user = this.#id(step.user);
      const options = { url: own.proxy.wsUrl, token: server.token(own.user), storage: own.storage, device, start };
      const app = await App.open(this.t, options);
      own.apps.push(app);
      return own.link === "up" ? app.caughtUp() : undefined;
    }

    const app = own.apps.at(-1) ?? assert.fail(`${step.client} was never opened`);
    const { client } = app;
    const place = "in" in step ? step.in : "";
    const to = place.startsWith("@") ? this.#id(place.slice(1)) : "";
    const conversation = to ? directConversation(own.user, to) : (this.#groups.get(place) ?? "");
    const users = "users" in step ? step.users.map((user) => this.#id(user)) : [];
    switch (step.do) {
      case "close":
        own.sends = [];
        return client.close();
      case "send":
        for (const text of expand(step.texts)) {
          const padded = text + " ".repeat(step.pad ?? 0);
          const sent = client.send(to ? { to } : { conversation }, padded, { clientMsgId: step.id });
          own.sends.push(sent.catch((error: unknown) => error as LonglineError));
        }
        return;
      case "acked": {
        const outcomes = await Promise.all(own.sends.splice(0));
        const codes = outcomes.map((outcome) => (outcome instanceof LonglineError ? outcome.code : undefined));
        assert.deepEqual(new Set(codes), new Set([step.error && ErrorCode[step.error]]));
        const seqs = outcomes.map((ack) => Number((ack as Ack).seq));
        return step.seqs && assert.deepEqual(seqs, step.seqs);
      }
      case "create":
        return void this.#groups.set(place, (await client.createGroup({ members: users })).conversation);
      case "add":
        await client.addMembers(conversation, users);
        return;
      case "remove":
        await client.removeMembers(conversation, users);
        return;
      case "read":
        return client.markRead(conversation, BigInt(step.seq));
      case "expect":
        return eventually(async () => {
          const events = eventsOf(own).filter((event) => event.conversation === conversation);
          if (step.texts) assert.deepEqual(textsOf(events), expand(step.texts));
          if (step.unread === undefined) return;
          assert.equal((await client.getConversations([conversation]))[0]?.unread, BigInt(step.unread));
        });
      case "stopped":
        return eventually(() => assert.ok(app.closeReasons.includes(CloseReason[step.reason])));
      default:
        assert.fail(`unknown step ${JSON.stringify(step)}`);
    }
  }

  #id(user: string): string {
    return user + this.#suffix;
  }

  async #install(name: string): Promise<Installation> {
    const proxy = await Proxy.start(server.ports.ws);
    this.t.after(() => proxy.stop());
    const installation: Installation = { proxy, link: "up", storage: memoryStorage(), user: "", apps: [], sends: [] };
    this.installations.set(name, installation);
    return installation;
  }
}

const eventsOf = ({ apps }: Installation) => apps.flatMap((app) => app.events);

function assertRising(events: Event[]): void {
  const last = new Map<string, bigint>();
  for (const { conversation, seq } of events) {
    assert.ok(seq > (last.get(conversation) ?? 0n), `event ${seq} came twice or out of order`);
    last.set(conversation, seq);
  }
}

const folder = join(import.meta.dirname, "../../../tests/scenarios");
for (const file of readdirSync(folder).filter((name) => name.endsWith(".json"))) {
  const { about, steps } = JSON.parse(readFileSync(join(folder, file), "utf8")) as { about: string; steps: Step[] };
  test(`${file}: ${about}`, async (t) => {
    const run = new Run(t);
    for (const step of steps) await run.perform(step);
    for (const installation of run.installations.values()) assertRising(eventsOf(installation));
  });
}
