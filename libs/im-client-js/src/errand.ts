import { retryDelay } from "./errors.js";
import type { Timer } from "./time.js";

/** For an error that does not say when to try again. Catching up is never given up. */
const FALLBACK_DELAY_MS = 5000;

/** A task that runs one at a time, once more if it is wanted meanwhile, and again if it fails. */
export class Errand {
  #timer: Timer | undefined;
  #due = false;
  #running = false;
  #backingOff = false;
  #stopped = false;

  constructor(
    private readonly task: () => Promise<void>,
    private readonly mayRun: () => boolean,
    private readonly onDone: () => void,
  ) {}

  get idle(): boolean {
    return !this.#due && !this.#running && this.#timer === undefined;
  }

  /** Without a delay no timer is used, since those of a hidden tab can take a minute. */
  want(delayMs = 0): void {
    if (this.#stopped || this.#backingOff) return;
    if (delayMs > 0) {
      if (!this.#due) this.#timer ??= setTimeout(() => this.#becomeDue(), delayMs);
    } else {
      this.#becomeDue();
    }
  }

  /** Call this when `mayRun` may have become true. */
  resume(): void {
    if (this.#due && !this.#running && !this.#stopped && this.mayRun()) void this.#run();
  }

  stop(): void {
    this.#stopped = true;
    clearTimeout(this.#timer);
  }

  #becomeDue(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#backingOff = false;
    this.#due = true;
    this.resume();
  }

  async #run(): Promise<void> {
    this.#due = false;
    this.#running = true;
    try {
      await this.task();
    } catch (error) {
      clearTimeout(this.#timer);
      this.#timer = undefined;
      this.#due = false;
      this.want(retryDelay(error) ?? FALLBACK_DELAY_MS);
      this.#backingOff = true;
    }
    this.#running = false;
    if (!this.#stopped) this.onDone();
    this.resume();
  }
}
