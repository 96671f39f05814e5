// Delivered and read marks, merged so that a run of messages costs the server one write.

import { retryDelay } from "./errors.js";
import { command } from "./frames.js";
import type { Event } from "./gen/longline/v1/events.js";
import { directConversation, max } from "./ids.js";
import type { Link } from "./link.js";
import { READ, recordsOf, type Records, type Stored } from "./records.js";
import { now, type Timer } from "./time.js";

/** Long enough for an app that reads at once to get both marks into one request. */
const SOON_MS = 50;
/** Nobody is shown a group's deliveries as they happen, and every member sends them. */
const IN_A_GROUP_MS = 2000;
const MAX_IN_FLIGHT = 32;

interface Owed {
  delivered: bigint;
  read: bigint;
  /** Whether the app was in the background at the latest delivery. */
  background: boolean;
  dueAt: number;
}

export class Receipts {
  background = false;

  readonly #owed = new Map<string, Owed>();
  /** The read marks that are in the storage. */
  readonly #kept = new Map<string, bigint>();
  #link: Link | undefined;
  #inFlight = 0;
  #timer: Timer | undefined;
  #timerAt = Infinity;

  constructor(
    stored: Stored,
    private readonly records: Records,
  ) {
    for (const [conversation, seq] of recordsOf(stored, READ)) this.read(conversation, BigInt(seq));
  }

  delivered({ conversation, seq, sender, content }: Event, user: string): void {
    if (sender === user || content?.kind?.$case !== "message") return;
    const soon = !this.#owed.has(conversation) && conversation === directConversation(user, sender);
    const dueAt = now() + (soon ? SOON_MS : IN_A_GROUP_MS);
    this.#owe(conversation, { delivered: seq, read: 0n, background: this.background, dueAt });
  }

  read(conversation: string, seq: bigint): void {
    this.#keep(conversation, max(seq, this.#kept.get(conversation) ?? 0n));
    this.#owe(conversation, { delivered: 0n, read: seq, background: false, dueAt: now() + SOON_MS });
  }

  use(link: Link | undefined): void {
    this.#link = link;
    this.#transmit();
  }

  /** Sends all that is owed, due or not, before the link closes. */
  flush(): void {
    const link = this.#link;
    this.use(undefined);
    if (link) for (const [conversation, owed] of this.#owed) void this.#send(link, conversation, owed);
  }

  clear(): void {
    this.#owed.clear();
    for (const conversation of this.#kept.keys()) this.#keep(conversation, undefined);
  }

  #keep(conversation: string, seq: bigint | undefined): void {
    if (seq === undefined) this.#kept.delete(conversation);
    else this.#kept.set(conversation, seq);
    this.records.put(READ + conversation, seq?.toString());
  }

  #owe(conversation: string, more: Owed): void {
    const owed = this.#owed.get(conversation) ?? more;
    this.#owed.set(conversation, {
      delivered: max(owed.delivered, more.delivered),
      read: max(owed.read, more.read),
      background: (more.delivered > owed.delivered ? more : owed).background,
      dueAt: Math.min(owed.dueAt, more.dueAt),
    });
    this.#wakeAt(more.dueAt);
  }

  #wakeAt(at: number): void {
    if (!this.#link || at >= this.#timerAt) return;
    clearTimeout(this.#timer);
    this.#timerAt = at;
    this.#timer = setTimeout(() => this.#transmit(), Math.max(at - now(), 0));
  }

  #transmit(): void {
    clearTimeout(this.#timer);
    this.#timerAt = Infinity;
    for (const [conversation, owed] of this.#owed) {
      if (!this.#link || this.#inFlight >= MAX_IN_FLIGHT) return;
      if (owed.dueAt > now()) this.#wakeAt(owed.dueAt);
      else void this.#send(this.#link, conversation, owed);
    }
  }

  async #send(link: Link, conversation: string, owed: Owed): Promise<void> {
    const { delivered, read, background } = owed;
    this.#owed.delete(conversation);
    this.#inFlight++;
    const delay = await link
      .request(command({ $case: "mark", value: { conversation, delivered, read, background } }))
      .then(() => undefined, retryDelay);
    this.#inFlight--;
    if (delay !== undefined) this.#owe(conversation, { ...owed, dueAt: now() + delay });
    else if (this.#kept.get(conversation) === read) this.#keep(conversation, undefined);
    this.#transmit();
  }
}
