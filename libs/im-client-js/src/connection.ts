// Staying connected: one link after another, with jittered waits between them.

import { LonglineError, recoveryFrom, type Recovery } from "./errors.js";
import { canInflate } from "./frames.js";
import { CloseReason, ErrorCode, type Close, type Welcome } from "./gen/longline/v1/frames.js";
import { randomId } from "./ids.js";
import { Link, lost, type Push } from "./link.js";
import type { Options } from "./options.js";
import type { Identity } from "./records.js";
import { Alarm, backoff, now } from "./time.js";
import type { Tokens } from "./tokens.js";

const PROTOCOL_VERSION = 1;
/** A link that ends sooner than this counts as a failure, so that a server that drops us at once is spared. */
const STABLE_MS = 2000;

export interface ConnectionEvents {
  connected(link: Link, welcome: Welcome): void;
  pushed(push: Push): void;
  disconnected(close: Close, recovery: Recovery): void;
}

export class Connection {
  readonly #urls: readonly string[];
  readonly #WebSocket: NonNullable<Options["WebSocket"]>;
  readonly #instance = randomId();
  readonly #pause = new Alarm();
  #link: Link | undefined;
  #state: "idle" | "running" | "closed" = "idle";
  /** The server has asked for no attempt before this. */
  #notBefore = 0;
  #stopWatching: (() => void) | undefined;

  constructor(
    private readonly options: Options,
    private readonly identity: Readonly<Identity>,
    private readonly tokens: Tokens,
    private readonly events: ConnectionEvents,
  ) {
    this.#urls = [options.url].flat();
    if (this.#urls.length === 0 || !this.#urls.every((url) => /^wss?:\/\/./.test(url))) {
      throw new LonglineError(ErrorCode.INVALID, `"${this.#urls.join()}" is not a ws:// or wss:// URL`);
    }
    this.#WebSocket = options.WebSocket ?? WebSocket;
    tokens.onChange = (token) => this.#link?.refresh(token);
  }

  connect(): void {
    this.#pause.ring();
    this.#link?.pulse.probe();
    if (this.#state !== "idle") return;
    this.#stopWatching ??= onWaking(() => {
      if (this.#state === "running" && now() >= this.#notBefore) this.connect();
    });
    void this.#run();
  }

  close(): void {
    this.#state = "closed";
    this.#stopWatching?.();
    this.#link?.close(lost("the client has been closed"));
    this.#pause.ring();
  }

  #isRunning(): boolean {
    return this.#state === "running";
  }

  async #run(): Promise<void> {
    this.#state = "running";
    for (let attempt = 0, failures = 0; this.#isRunning(); attempt++) {
      const token = await this.tokens.usable().catch(() => "");
      if (!this.#isRunning()) return;
      const startedAt = now();
      const { close, link } = await this.#hold(this.#urls[attempt % this.#urls.length] ?? "", token);
      if (!this.#isRunning()) return;

      const recovery = recoveryFrom(close);
      this.events.disconnected(close, recovery);
      if (recovery === "stay-away") {
        this.#state = "idle";
        return;
      }
      if (recovery === "new-token") this.tokens.refuse(link?.token ?? token);
      failures = link?.welcome && now() - startedAt > STABLE_MS ? 0 : failures + 1;
      this.#notBefore = now() + close.retryAfterMs;
      await this.#pause.sleep(close.retryAfterMs + backoff(failures));
    }
  }

  /** Makes one link, and resolves when it has ended. */
  #hold(url: string, token: string): Promise<{ close: Close; link?: Link }> {
    const { compression = true, patienceMs = 5000 } = this.options;
    const login = {
      protocolVersion: PROTOCOL_VERSION,
      token,
      device: this.identity.device,
      instance: this.#instance,
      acceptDeflate: compression && canInflate(),
    };
    return new Promise<{ close: Close; link: Link }>((resolve) => {
      const link: Link = new Link(new this.#WebSocket(url), login, patienceMs, {
        welcomed: (welcome, first) => this.#welcomed(link, welcome, first),
        pushed: (push) => this.events.pushed(push),
        closed: (close) => {
          this.#link = undefined;
          this.tokens.stopRenewing();
          const byOurselves = close.reason === CloseReason.REPLACED && close.replacedBy === this.#instance;
          resolve({ close: byOurselves ? lost("an earlier attempt of this client's arrived late") : close, link });
        },
      });
      this.#link = link;
    }).catch((error: unknown) => ({ close: lost(String(error)) }));
  }

  #welcomed(link: Link, welcome: Welcome, first: boolean): void {
    if (this.identity.user && this.identity.user !== welcome.user) {
      // Going on would send one user's messages in another's name.
      return link.close(lost("the token is not for the user whose state this client holds", CloseReason.TOKEN_INVALID));
    }
    // Both times are the server's, so the device's clock may be wrong.
    this.tokens.renewWithin(Number(welcome.tokenExpiresAt - welcome.now));
    if (!first) return;
    if (this.tokens.current) link.refresh(this.tokens.current);
    this.events.connected(link, welcome);
  }
}

/** Calls back when a browser says that the network or the page has changed. Returns how to stop. */
function onWaking(wake: () => void): () => void {
  const scope = globalThis as Partial<EventTarget> & { navigator?: { connection?: Partial<EventTarget> } };
  const stop = new AbortController();
  for (const type of ["online", "offline", "pageshow", "visibilitychange"]) {
    scope.addEventListener?.(type, wake, { signal: stop.signal });
  }
  scope.navigator?.connection?.addEventListener?.("change", wake, { signal: stop.signal });
  return () => stop.abort();
}
