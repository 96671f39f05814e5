// Joins the parts: hands each of them the link as it comes and goes, and routes what the server pushes.

import { CatchUp } from "./catch-up.js";
import { Connection } from "./connection.js";
import { unavailable } from "./errors.js";
import { query, type Body } from "./frames.js";
import type { Welcome } from "./gen/longline/v1/frames.js";
import type { Reply } from "./gen/longline/v1/requests.js";
import { randomId } from "./ids.js";
import { Inbox } from "./inbox.js";
import { Lane } from "./lane.js";
import type { Link, Push } from "./link.js";
import { Log } from "./log.js";
import type { Options } from "./options.js";
import { Outbox } from "./outbox.js";
import { Receipts } from "./receipts.js";
import { IDENTITY, Records, type Identity, type Stored } from "./records.js";
import { Tokens } from "./tokens.js";

export class Session {
  readonly inbox = new Inbox();
  readonly identity: Identity;
  readonly tokens: Tokens;
  readonly connection: Connection;
  readonly outbox: Outbox;
  readonly receipts: Receipts;
  /** Calls that change something go one at a time, so that a retry cannot undo a later one. */
  readonly lanes: Record<"queries" | "commands" | "watches", Lane>;
  /** Set from the welcome to the close. */
  link: Link | undefined;

  readonly #records: Records;
  readonly #log: Log;
  #catchUp: CatchUp | undefined;
  /** Links in a row that have not caught up. */
  #catchUpTries = 0;
  #watched: string[] = [];
  #overflowed = false;

  constructor(options: Options, stored: Stored) {
    const { start = "beginning", deliveryReceipts = true, requestTimeoutMs = 30_000, maxUnsent = 10_000 } = options;
    const { inbox } = this;
    const report = (error: unknown) => inbox.push("error", [error]);
    const saved = JSON.parse(stored.get(IDENTITY) ?? "{}") as Partial<Identity>;
    this.identity = { user: "", syncToken: "", ...saved, device: options.device ?? saved.device ?? randomId() };

    this.tokens = new Tokens(options, report);
    this.connection = new Connection(options, this.identity, this.tokens, {
      connected: (link, welcome) => this.#connected(link, welcome),
      pushed: (push) => this.#pushed(push),
      disconnected: (close, recovery) => {
        this.#disconnected();
        inbox.push("disconnected", [close, recovery]);
      },
    });
    this.#records = new Records(options.storage, report);
    this.receipts = new Receipts(stored, this.#records);
    this.#log = new Log(stored, this.identity, start, this.#records, inbox, {
      handed: (event) => {
        if (deliveryReceipts) this.receipts.delivered(event, this.identity.user);
      },
      needsSync: () => this.#catchUp?.wantSync(),
      needsFetch: () => this.#catchUp?.wantFetch(),
    });
    this.outbox = new Outbox(stored, this.#records, maxUnsent, {
      // The ack of a repeated send comes without its event.
      acked: (ack) => this.#log.reaches(ack.conversation, ack.seq),
      restored: (send, outcome) => inbox.push("restored", [send, outcome]),
    });
    const lane = (width: number) => new Lane(width, requestTimeoutMs);
    this.lanes = { queries: lane(2), commands: lane(1), watches: lane(1) };
    inbox.onRoom = (overflowed) => {
      this.#overflowed ||= overflowed;
      this.#catchUp?.resume();
      if (this.#overflowed) this.#restoreState();
    };
    this.#saveIdentity();
  }

  watch(users: string[]): Promise<Reply> {
    this.#watched = users;
    return this.lanes.watches.call(query({ $case: "watch", value: { users } }));
  }

  /** Neither queued nor retried. */
  requestNow(body: Body): Promise<Reply> {
    return this.link?.request(body) ?? Promise.reject(unavailable("there is no connection"));
  }

  close(): Promise<void> {
    this.inbox.close();
    this.receipts.flush();
    this.outbox.close();
    for (const lane of Object.values(this.lanes)) lane.close();
    this.#disconnected();
    this.connection.close();
    this.tokens.close();
    return this.#records.close();
  }

  #connected(link: Link, welcome: Welcome): void {
    this.link = link;
    this.identity.user = welcome.user;
    this.#saveIdentity();
    this.inbox.push("connected", [welcome]);
    link.pulse.leniency = 2 ** Math.min(this.#catchUpTries++, 4);
    const caughtUp = () => {
      this.#catchUpTries = 0;
      link.pulse.leniency = 1;
    };
    this.#catchUp = new CatchUp(link, this.#log, this.inbox, () => this.receipts.clear(), caughtUp);
    this.outbox.connected(link, welcome.user);
    for (const part of [this.receipts, ...Object.values(this.lanes)]) part.use(link);
    this.#restoreState();
  }

  #disconnected(): void {
    this.#catchUp?.stop();
    this.link = this.#catchUp = undefined;
    this.outbox.disconnected();
    for (const part of [this.receipts, ...Object.values(this.lanes)]) part.use(undefined);
  }

  /** Asks again for the presence, and any other state, that the app has missed. */
  #restoreState(): void {
    if (!this.#catchUp) return;
    if (this.#overflowed) this.#catchUp.wantEverything();
    this.#overflowed = false;
    // If this fails, the next connection tries again.
    if (this.#watched.length > 0) this.watch(this.#watched).catch(() => undefined);
  }

  #pushed(push: Push): void {
    switch (push.$case) {
      case "event":
        return this.#log.pushed(push.value);
      case "syncNeeded":
        return this.#catchUp?.wantSync();
      case "marks":
      case "receipt":
      case "presence":
      case "signal":
        return this.inbox.push(push.$case, [push.value] as never);
      default:
    }
  }

  #saveIdentity(): void {
    this.#records.put(IDENTITY, JSON.stringify(this.identity));
  }
}
