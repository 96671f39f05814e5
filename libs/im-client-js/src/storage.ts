/** Where a client keeps its positions and unacked sends. Keys and values are short opaque strings. */
export interface ClientStorage {
  /** Everything that has been saved. Called once, by `Client.open`. */
  load(): Iterable<[string, string]> | Promise<Iterable<[string, string]>>;
  /** Applies the changes, in order or all at once; `undefined` removes a key. Calls never overlap. */
  save(changes: ReadonlyMap<string, string | undefined>): void | Promise<void>;
}

/** Outlives a client, but not the process. */
export function memoryStorage(): ClientStorage {
  const entries = new Map<string, string>();
  return {
    load: () => entries,
    save(changes) {
      for (const [key, value] of changes) {
        if (value === undefined) entries.delete(key);
        else entries.set(key, value);
      }
    },
  };
}

interface WebStorageArea {
  readonly length: number;
  key(index: number): string | null;
  getItem(key: string): string | null;
  setItem(key: string, value: string): void;
  removeItem(key: string): void;
}

/** In `sessionStorage` (a device for each tab) or `localStorage` (one for the browser), under a name for the user. */
export function webStorage(area: WebStorageArea, name: string): ClientStorage {
  const prefix = `longline/${encodeURIComponent(name)}/`;
  return {
    load: () =>
      Array.from({ length: area.length }, (_, index) => area.key(index) ?? "")
        .filter((key) => key.startsWith(prefix))
        .map((key): [string, string] => [key.slice(prefix.length), area.getItem(key) ?? ""]),
    save(changes) {
      for (const [key, value] of changes) {
        if (value === undefined) area.removeItem(prefix + key);
        else area.setItem(prefix + key, value);
      }
    },
  };
}
