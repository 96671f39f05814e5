/** Gathers keys, and loads them a batch at a time. Those of a batch that failed wait for the next `flush`. */
export class Batcher<Key> {
  readonly #wanted = new Set<Key>();
  #running = false;

  constructor(
    private readonly size: number,
    private readonly load: (keys: Key[]) => Promise<void>,
  ) {}

  want(key: Key): void {
    this.#wanted.add(key);
    this.flush();
  }

  flush(): void {
    if (this.#running) return;
    this.#running = true;
    queueMicrotask(() => void this.#run());
  }

  async #run(): Promise<void> {
    while (this.#wanted.size > 0) {
      const keys = [...this.#wanted].slice(0, this.size);
      for (const key of keys) this.#wanted.delete(key);
      try {
        await this.load(keys);
      } catch {
        for (const key of keys) this.#wanted.add(key);
        break;
      }
    }
    this.#running = false;
  }
}
