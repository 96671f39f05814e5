// Tells a quiet link from a dead one. Only an unanswered ping is death, never the time that has passed:
// timers stop while a laptop sleeps, and fire once a minute in a hidden tab.

import { now } from "./time.js";

interface Patient {
  ping(): void;
  dead(): void;
  owesAnswer(): boolean;
}

export class Pulse {
  /** After this much silence the server should have pinged. Unset until the login is answered. */
  pingAfterMs: number | undefined;
  /** How many times the usual wait a pong may take. It can be stuck behind a page on a very slow link. */
  leniency = 1;

  readonly #timer: ReturnType<typeof setInterval>;
  #heardAt = now();
  #lastTick = Date.now();
  #owedSince: number | undefined;
  #pingedAt: number | undefined;
  #hadLastLook = false;

  constructor(
    private readonly patienceMs: number,
    private readonly patient: Patient,
  ) {
    this.#timer = setInterval(() => this.#tick(), patienceMs / 4);
  }

  heard(): void {
    this.#heardAt = now();
    this.#owedSince = this.#pingedAt = undefined;
    this.#hadLastLook = false;
  }

  /** Asks the server for a sign of life now. */
  probe(): void {
    if (this.pingAfterMs === undefined || this.#pingedAt !== undefined) return;
    this.#pingedAt = now();
    this.patient.ping();
  }

  stop(): void {
    clearInterval(this.#timer);
  }

  #tick(): void {
    // Only the wall clock runs during sleep on every platform.
    const overslept = Math.abs(Date.now() - this.#lastTick) > this.patienceMs;
    this.#lastTick = Date.now();
    if (this.pingAfterMs === undefined) return this.#giveUpAt(this.#heardAt + 3 * this.patienceMs);
    if (this.#pingedAt !== undefined) return this.#giveUpAt(this.#pingedAt + 2 * this.leniency * this.patienceMs);

    if (this.patient.owesAnswer()) this.#owedSince ??= now();
    const expectedAt = Math.min(this.#heardAt + this.pingAfterMs, this.#owedSince ?? Infinity);
    if (overslept || now() >= expectedAt + this.patienceMs) this.probe();
  }

  /** Waits one tick more: after a pause, timers run before the frames that came during it. */
  #giveUpAt(deadline: number): void {
    if (now() < deadline) return;
    if (this.#hadLastLook) this.patient.dead();
    this.#hadLastLook = true;
  }
}
