// Updates on their way to the app: in order, one at a time, and bounded however slow the app is.

import type { LonglineError, Recovery } from "./errors.js";
import type { Event, Profile } from "./gen/longline/v1/events.js";
import type { Close, Welcome } from "./gen/longline/v1/frames.js";
import type { Ack, Send, Skipped } from "./gen/longline/v1/requests.js";
import type { Conversation, Marks, Presence, Receipt, Signal } from "./gen/longline/v1/state.js";

/** What `Client.on` can listen to, with the listener's arguments. */
export interface Updates {
  /** Once each, and in the order of `seq` within a conversation. The user's own are among them. */
  event: [event: Event];
  /** Events that the user will not get. */
  skipped: [conversation: string, range: Skipped];
  /** A conversation's state, after it changed while this device was not listening. */
  conversation: [conversation: Conversation];
  /** The user's own. */
  profile: [profile: Profile];
  marks: [marks: Marks];
  receipt: [receipt: Receipt];
  presence: [presence: Presence];
  signal: [signal: Signal];
  /** The outcome of a send that was restored from storage, and so has no promise to await. */
  restored: [send: Send, outcome: Ack | LonglineError];
  connected: [welcome: Welcome];
  /** All that had happened before the connection was made has been handed over. */
  caughtUp: [];
  /** A connection ended, or an attempt failed. */
  disconnected: [close: Close, recovery: Recovery];
  /** The server's database is not the one that this device knew. Forget what you have: it comes again. */
  reset: [];
  /** The storage, the token callback or a listener threw. The SDK goes on. Without a listener, it is logged. */
  error: [error: unknown];
}

export type Listener<Name extends keyof Updates> = (...args: Updates[Name]) => unknown;

/** Past this, events are left in the server's log and signals are dropped. */
const ROOM = 2048;
/** Past this, state is dropped too, and fetched again once the app has caught up. */
const LIMIT = 4 * ROOM;
const NEVER_DROPPED: (keyof Updates)[] = ["event", "skipped", "restored", "reset"];

interface Item {
  name?: keyof Updates;
  args: unknown[];
  /** Runs when the app has finished with this item. Only items that move a position have it. */
  done?: (() => void) | undefined;
}

export class Inbox {
  /** Called when there is room again, and told whether state was dropped meanwhile. */
  onRoom: ((overflowed: boolean) => void) | undefined;

  readonly #listeners = new Map<keyof Updates, Set<(...args: never) => unknown>>();
  #items: Item[] = [];
  #inHand: Item | undefined;
  #draining = false;
  #overflowed = false;
  #closed = false;

  get hasRoom(): boolean {
    return this.#items.length < ROOM;
  }

  on<Name extends keyof Updates>(name: Name, listener: Listener<Name>): () => void {
    const listeners = this.#listeners.get(name) ?? new Set();
    this.#listeners.set(name, listeners.add(listener));
    return () => listeners.delete(listener);
  }

  push<Name extends keyof Updates>(name: Name, args: Updates[Name], done?: () => void): void {
    if (name === "signal" && !this.hasRoom) return;
    if (this.#items.length >= LIMIT && !NEVER_DROPPED.includes(name)) this.#overflowed = true;
    else this.#enqueue({ name, args, done });
  }

  /** Runs `done` when the app has had all that is queued now. */
  afterwards(done: () => void): void {
    this.#enqueue({ args: [], done });
  }

  /** Takes out what refers to positions that no longer mean anything. */
  dropPositions(): void {
    this.#items = this.#items.filter((item) => !item.done);
    this.#inHand = undefined;
  }

  /** A listener that is still running is not stopped, so its event counts as handed over. */
  close(): void {
    this.#finish();
    this.#closed = true;
    this.#items = [];
  }

  #enqueue(item: Item): void {
    if (this.#closed) return;
    this.#items.push(item);
    if (this.#draining) return;
    this.#draining = true;
    // Not at once: a listener must not find the SDK in the middle of a change.
    queueMicrotask(() => void this.#drain());
  }

  async #drain(): Promise<void> {
    while ((this.#inHand = this.#items.shift())) {
      const { name, args } = this.#inHand;
      if (this.#items.length === ROOM - 1) {
        this.onRoom?.(this.#overflowed);
        this.#overflowed = false;
      }
      const listeners = [...((name && this.#listeners.get(name)) ?? [])];
      if (name === "error" && listeners.length === 0) console.error("longline:", ...args);
      for (const listener of listeners) {
        try {
          const result = listener(...(args as never));
          if (result instanceof Promise) await result;
        } catch (error) {
          if (name === "error") console.error("longline:", error);
          else this.push("error", [error]);
        }
      }
      this.#finish();
    }
    this.#draining = false;
  }

  #finish(): void {
    this.#inHand?.done?.();
    this.#inHand = undefined;
  }
}
