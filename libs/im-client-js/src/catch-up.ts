// Asks one link for what pushes did not bring: sync finds the conversations that moved, and fetch reads them.

import { Errand } from "./errand.js";
import { query, unwrap } from "./frames.js";
import type { Inbox } from "./inbox.js";
import type { Link } from "./link.js";
import type { Log } from "./log.js";
import { now } from "./time.js";

/** A push that has overtaken another is given this long, before the gap is fetched. */
const GAP_GRACE_MS = 20;
/** The least time between two syncs that the server asks for. */
const SYNC_PACE_MS = 100;
const POSITIONS_PER_FETCH = 16;

export class CatchUp {
  readonly #sync: Errand;
  readonly #fetch: Errand;
  #syncedAt = -Infinity;
  #caughtUp = false;
  #wantsEverything = false;
  /** Until the first sync has answered, the positions may be those of another database. */
  #verified = false;
  #resets = 0;

  constructor(
    private readonly link: Link,
    private readonly log: Log,
    private readonly inbox: Inbox,
    private readonly onReset: () => void,
    private readonly onCaughtUp: () => void,
  ) {
    const report = () => this.#reportCaughtUp();
    const mayFetch = () => inbox.hasRoom && this.#verified;
    this.#fetch = new Errand(() => this.#fetchOnce(), mayFetch, report);
    const maySync = () => inbox.hasRoom;
    this.#sync = new Errand(() => this.#syncOnce(), maySync, report);
    this.#sync.want();
  }

  wantSync(): void {
    this.#sync.want(this.#syncedAt + SYNC_PACE_MS - now());
  }

  wantFetch(): void {
    this.#fetch.want(GAP_GRACE_MS);
  }

  /** Has every conversation's state sent again. */
  wantEverything(): void {
    this.#wantsEverything = true;
    this.#sync.want();
  }

  /** The inbox has room again. */
  resume(): void {
    this.#sync.resume();
    this.#fetch.resume();
  }

  stop(): void {
    this.#sync.stop();
    this.#fetch.stop();
  }

  async #syncOnce(): Promise<void> {
    if (this.#wantsEverything && this.#verified) {
      this.#wantsEverything = false;
      this.log.syncToken = "";
    }
    this.#syncedAt = now();
    const reply = await this.link.request(query({ $case: "sync", value: { token: this.log.syncToken } }));
    const changes = unwrap(reply, "changes");
    if (changes.reset) {
      this.#resets++;
      this.log.reset();
      this.onReset();
    }
    this.#verified = true;
    this.log.synced(changes);
    this.#fetch.want();
    if (changes.more || this.#wantsEverything) this.#sync.want();
  }

  async #fetchOnce(): Promise<void> {
    const gaps = this.log.gaps(POSITIONS_PER_FETCH);
    if (gaps.length === 0) return;
    const resets = this.#resets;
    const reply = await this.link.request(query({ $case: "fetch", value: { positions: gaps } }));
    for (const [index, page] of unwrap(reply, "pages").pages.entries()) {
      const gap = gaps[index];
      if (gap && resets === this.#resets) this.log.fetched(gap, page);
    }
    this.#fetch.want();
  }

  #reportCaughtUp(): void {
    if (this.#caughtUp || !this.#sync.idle || this.log.gaps(1).length > 0) return;
    this.#caughtUp = true;
    this.onCaughtUp();
    this.inbox.push("caughtUp", []);
  }
}
