// What goes into the app's storage. The keys and the shape of their values are a stored format.

import type { ClientStorage } from "./storage.js";

/** Holds an `Identity` as JSON. */
export const IDENTITY = "identity";
/** Followed by a conversation's id. Holds "handed,target". */
export const CURSOR = "cursor/";
/** Followed by a conversation's id. Holds a read mark that the server does not have yet. */
export const READ = "read/";
/** Followed by a number that sorts in the order of sending. Holds the `Send` in base64. */
export const SEND = "send/";

export interface Identity {
  user: string;
  device: string;
  /** Empty until the first sync is done. After that, a conversation without a cursor is a new one. */
  syncToken: string;
}

/** Gathers the changes of one turn of the event loop into one save. */
export class Records {
  #changes = new Map<string, string | undefined>();
  #saving: Promise<void> | undefined;
  #closed = false;

  constructor(
    private readonly storage: ClientStorage | undefined,
    private readonly onError: (error: unknown) => void,
  ) {}

  put(key: string, value: string | undefined): void {
    if (!this.storage || this.#closed) return;
    // Moving it to the end keeps a sync token behind the cursors that it vouches for.
    this.#changes.delete(key);
    this.#changes.set(key, value);
    this.#saving ??= this.#save(this.storage);
  }

  async close(): Promise<void> {
    this.#closed = true;
    if (this.storage) await (this.#saving ?? this.#save(this.storage));
  }

  async #save(storage: ClientStorage): Promise<void> {
    await Promise.resolve();
    while (this.#changes.size > 0) {
      const batch = this.#changes;
      this.#changes = new Map();
      try {
        await storage.save(batch);
      } catch (error) {
        // These go with the next change, not in a loop of their own.
        this.#changes = new Map([...[...batch].filter(([key]) => !this.#changes.has(key)), ...this.#changes]);
        this.onError(error);
        break;
      }
    }
    this.#saving = undefined;
  }
}

export type Stored = ReadonlyMap<string, string>;

/** The records of one kind, sorted by key, with the prefix taken off. */
export function recordsOf(stored: Stored, prefix: string): [string, string][] {
  return [...stored]
    .filter(([key]) => key.startsWith(prefix))
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([key, value]) => [key.slice(prefix.length), value]);
}
