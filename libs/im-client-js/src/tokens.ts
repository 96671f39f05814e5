// The user's token. One that the server has refused is never tried again.

import { closedError } from "./errors.js";
import type { Options } from "./options.js";
import { Alarm, backoff, now } from "./time.js";

const CALLBACK_TIMEOUT_MS = 10_000;

export class Tokens {
  onChange: ((token: string) => void) | undefined;

  readonly #changed = new Alarm();
  readonly #renewal = new Alarm();
  readonly #callback: Options["getToken"];
  #current: string;
  #refused = "";
  #closed = false;

  constructor(
    options: Options,
    private readonly onError: (error: unknown) => void,
  ) {
    this.#current = options.token ?? "";
    this.#callback = options.getToken;
  }

  get current(): string {
    return this.#current;
  }

  set(token: string): void {
    if (!token || token === this.#refused) return;
    this.#current = token;
    this.#changed.ring();
    this.onChange?.(token);
  }

  refuse(token: string): void {
    this.#refused = token;
    if (this.#current === token) this.#current = "";
  }

  /** Waits for a token that is worth trying: from the callback, or set by hand. */
  async usable(): Promise<string> {
    for (let failures = 0; !this.#current; failures++) {
      if (this.#closed) throw closedError();
      if (this.#callback && failures === 0) await this.ask();
      else if (!(await this.#changed.sleep(this.#callback && backoff(failures)))) await this.ask();
    }
    return this.#current;
  }

  /** Gives the callback one try. A late answer still counts. */
  async ask(): Promise<void> {
    if (!this.#callback || this.#closed) return;
    const waiting = this.#changed.sleep(CALLBACK_TIMEOUT_MS);
    const answered = Promise.resolve()
      .then(this.#callback)
      .then((token) => this.set(token), this.onError);
    await Promise.race([waiting, answered]);
    this.#changed.ring();
  }

  /** Asks for a new token well before the old one expires, and goes on asking until `stopRenewing`. */
  renewWithin(lifetimeMs: number): void {
    this.stopRenewing();
    if (!this.#callback) return;
    const expiresAt = now() + lifetimeMs;
    const after = async (ms: number) => {
      if (await this.#renewal.sleep(Math.max(ms, 200))) return;
      void after(Math.min((expiresAt - now()) / 3, 30_000));
      await this.ask();
    };
    void after(lifetimeMs * (0.6 + 0.2 * Math.random()));
  }

  stopRenewing(): void {
    this.#renewal.ring();
  }

  close(): void {
    this.#closed = true;
    this.stopRenewing();
    this.#changed.ring();
  }
}
