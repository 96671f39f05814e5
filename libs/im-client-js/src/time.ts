/** For deadlines: unlike the wall clock, it cannot be wrong or be set back. */
export const now = () => performance.now();

export type Timer = ReturnType<typeof setTimeout>;

/** A longer timeout overflows, and fires at once. */
export const MAX_TIMEOUT_MS = 2 ** 31 - 1;

/** Anywhere up to a ceiling that doubles, so that clients who left together do not return together. */
export function backoff(failures: number): number {
  return Math.min(200 * 2 ** failures, 10_000) * (0.1 + 0.9 * Math.random());
}

/** Sleeps that can be ended early. */
export class Alarm {
  readonly #sleepers = new Set<() => void>();

  /** Resolves to true if the alarm rang before the time was up. */
  sleep(ms = MAX_TIMEOUT_MS): Promise<boolean> {
    return new Promise((resolve) => {
      const wake = (rang = true) => {
        clearTimeout(timer);
        this.#sleepers.delete(wake);
        resolve(rang);
      };
      const timer = setTimeout(() => wake(false), Math.min(ms, MAX_TIMEOUT_MS));
      this.#sleepers.add(wake);
    });
  }

  ring(): void {
    for (const wake of this.#sleepers) wake();
  }
}
