// This device's place in every conversation. Events enter in any order, and reach the inbox in turn, once each.

import type { Event } from "./gen/longline/v1/events.js";
import type { Changes, Page } from "./gen/longline/v1/requests.js";
import type { Conversation } from "./gen/longline/v1/state.js";
import { max, min } from "./ids.js";
import type { Inbox } from "./inbox.js";
import type { Start } from "./options.js";
import { CURSOR, IDENTITY, recordsOf, type Identity, type Records, type Stored } from "./records.js";

/** How many events that were pushed before their turn are kept. The rest are fetched. */
const MAX_AHEAD = 1024;

interface Cursor {
  /** Everything up to here is in the inbox, or has been. */
  position: bigint;
  /** The app has finished with everything up to here. */
  handed: bigint;
  /** The log is known to reach this far. */
  target: bigint;
}

/** A stretch of a log that has yet to be fetched. */
export interface Gap {
  conversation: string;
  after: bigint;
  target: bigint;
}

export interface LogEvents {
  handed(event: Event): void;
  needsSync(): void;
  needsFetch(): void;
}

export class Log {
  /** Unlike the identity's, this one covers what is still in the inbox. */
  syncToken: string;

  readonly #cursors = new Map<string, Cursor>();
  /** Those whose position is short of their target. */
  readonly #behind = new Map<string, Cursor>();
  readonly #ahead = new Map<string, Map<bigint, Event>>();
  #aheadCount = 0;
  /** The first sync is done, so a conversation without a cursor is a new one. */
  #started: boolean;

  constructor(
    stored: Stored,
    private readonly identity: Identity,
    private readonly start: Start,
    private readonly records: Records,
    private readonly inbox: Inbox,
    private readonly events: LogEvents,
  ) {
    this.syncToken = identity.syncToken;
    this.#started = identity.syncToken !== "";
    for (const [id, value] of recordsOf(stored, CURSOR)) {
      const [handed = 0n, target = 0n] = value.split(",").map(BigInt);
      const cursor = { position: handed, handed, target };
      this.#cursors.set(id, cursor);
      if (handed < target) this.#behind.set(id, cursor);
    }
  }

  gaps(limit: number): Gap[] {
    const gaps = [];
    for (const [conversation, { position, target }] of this.#behind) {
      if (gaps.push({ conversation, after: position, target }) === limit) break;
    }
    return gaps;
  }

  pushed(event: Event): void {
    const { conversation: id, seq } = event;
    const cursor = this.#cursor(id);
    if (cursor && seq <= cursor.position) return;
    if (cursor && seq === cursor.position + 1n && this.inbox.hasRoom) {
      this.#queue(cursor, event);
    } else if (this.#aheadCount < MAX_AHEAD) {
      const ahead = this.#ahead.get(id) ?? new Map<bigint, Event>();
      if (!ahead.has(seq)) this.#aheadCount++;
      this.#ahead.set(id, ahead.set(seq, event));
    }
    this.reaches(id, seq);
  }

  /** Notes that a log reaches `seq`, queues what is now in turn, and has the rest fetched. */
  reaches(id: string, seq: bigint): void {
    const cursor = this.#cursor(id);
    if (!cursor) return this.events.needsSync();
    cursor.target = max(cursor.target, seq);
    this.#releaseAhead(id, cursor);
    if (cursor.position < cursor.target) {
      this.#behind.set(id, cursor);
      this.events.needsFetch();
    } else {
      this.#behind.delete(id);
    }
  }

  synced({ conversations, profile, token, more }: Changes): void {
    for (const conversation of conversations) {
      const id = conversation.conversation;
      const cursor = this.#cursors.get(id) ?? this.#newCursor(id, this.#firstPosition(conversation));
      this.inbox.push("conversation", [conversation]);
      this.reaches(id, conversation.lastSeq);
      this.#save(id, cursor);
    }
    if (profile) this.inbox.push("profile", [profile]);
    this.syncToken = token;
    if (more) return;
    this.inbox.afterwards(() => this.#saveToken(token));
    if (this.#started) return;
    this.#started = true;
    for (const [id, ahead] of this.#ahead) this.reaches(id, [...ahead.keys()].reduce(max));
  }

  fetched(gap: Gap, page: Page): void {
    const id = gap.conversation;
    const cursor = this.#cursors.get(id);
    if (!cursor) return;
    const entries = [...page.events, ...page.skipped.map((range) => ({ seq: range.lastSeq, range }))];
    for (const entry of entries.sort((a, b) => Number(a.seq - b.seq))) {
      if (entry.seq <= cursor.position) continue;
      if ("range" in entry) this.inbox.push("skipped", [id, entry.range], this.#advance(id, cursor, entry.seq));
      else this.#queue(cursor, entry);
    }
    // The user's part of the log can end before a seq that they have heard of, such as that of their own join request.
    if (!page.more && cursor.target === gap.target) cursor.target = cursor.position;
    this.reaches(id, page.lastSeq + BigInt(page.more));
  }

  /** Forgets every position, and goes on as a new device. */
  reset(): void {
    this.#saveToken("");
    for (const id of this.#cursors.keys()) this.records.put(CURSOR + id, undefined);
    for (const map of [this.#cursors, this.#behind, this.#ahead]) map.clear();
    this.#aheadCount = 0;
    this.#started = false;
    this.inbox.dropPositions();
    this.inbox.push("reset", []);
  }

  /** `undefined` while it is not known where this device starts in the conversation. */
  #cursor(id: string): Cursor | undefined {
    return this.#cursors.get(id) ?? (this.#started || this.start === "beginning" ? this.#newCursor(id, 0n) : undefined);
  }

  #newCursor(id: string, position: bigint): Cursor {
    const cursor = { position, handed: position, target: position };
    this.#cursors.set(id, cursor);
    return cursor;
  }

  #firstPosition({ conversation, lastSeq, unreadAfter }: Conversation): bigint {
    if (this.#started || this.start === "beginning") return 0n;
    // What was pushed since the login is news, wherever the device starts.
    const beforePushes = [...(this.#ahead.get(conversation)?.keys() ?? [])].map((seq) => seq - 1n);
    return beforePushes.reduce(min, this.start === "unread" ? min(unreadAfter, lastSeq) : lastSeq);
  }

  #releaseAhead(id: string, cursor: Cursor): void {
    const ahead = this.#ahead.get(id);
    if (!ahead) return;
    for (let next; this.inbox.hasRoom && (next = ahead.get(cursor.position + 1n));) this.#queue(cursor, next);
    for (const seq of ahead.keys()) if (seq <= cursor.position && ahead.delete(seq)) this.#aheadCount--;
    if (ahead.size === 0) this.#ahead.delete(id);
  }

  #queue(cursor: Cursor, event: Event): void {
    const confirm = this.#advance(event.conversation, cursor, event.seq);
    this.inbox.push("event", [event], () => {
      confirm();
      this.events.handed(event);
    });
  }

  /** Moves the position now, and returns what saves it once the app has got that far. */
  #advance(id: string, cursor: Cursor, seq: bigint): () => void {
    cursor.position = seq;
    return () => {
      cursor.handed = seq;
      this.#save(id, cursor);
    };
  }

  #save(id: string, { handed, target }: Cursor): void {
    this.records.put(CURSOR + id, `${handed},${target}`);
  }

  #saveToken(token: string): void {
    this.identity.syncToken = token;
    this.records.put(IDENTITY, JSON.stringify(this.identity));
  }
}
