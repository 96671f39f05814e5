// The calls of the HTTP API that the console makes. /openapi.json describes them all.

export interface Gateway {
  id: string;
  name: string;
  started_at: number;
  connections: number;
  users: number;
  memory_bytes: number;
  draining: boolean;
  /** These two count up from the gateway's start. */
  requests: number;
  messages: number;
  latency_p50_us: number;
  latency_p99_us: number;
}

export interface Cluster {
  gateways: Gateway[];
  exports: { name: string; backlog_events: number; backlog_conversations: number }[];
}

export interface Connection {
  device: string;
  gateway: string;
  since: number;
}

export interface Ban {
  network: string;
  reason: string;
  expires_at: number;
}

export interface Device {
  id: string;
  disabled: boolean;
  created_at: number;
}

export interface Paged<Item> {
  items: Item[];
  next: string;
}

/** Who can be connected: a user over WebSocket, or a device over TCP. */
export interface Principal {
  kind: "users" | "devices";
  id: string;
}

const TIMEOUT_MS = 10_000;
const pathOf = ({ kind, id }: Principal) => `${kind}/${encodeURIComponent(id)}`;

export class Api {
  constructor(private readonly key: string) {}

  cluster(): Promise<Cluster> {
    return this.#call("GET", "cluster");
  }

  async connections(who: Principal): Promise<Connection[]> {
    return (await this.#call<{ connections: Connection[] }>("GET", `${pathOf(who)}/connections`)).connections;
  }

  /** `device` picks one of a user's connections. */
  kick(who: Principal, device?: string): Promise<unknown> {
    return this.#call("POST", `${pathOf(who)}/kick`, { device });
  }

  revoke(user: string, device?: string): Promise<unknown> {
    return this.#call("POST", `${pathOf({ kind: "users", id: user })}/revoke`, { device });
  }

  devices(cursor: string): Promise<Paged<Device>> {
    return this.#page("devices", cursor);
  }

  setDisabled(device: string, disabled: boolean): Promise<unknown> {
    return this.#call("PATCH", pathOf({ kind: "devices", id: device }), { disabled });
  }

  bans(cursor: string): Promise<Paged<Ban>> {
    return this.#page("bans", cursor);
  }

  ban(network: string, reason: string, ttlSeconds?: number): Promise<unknown> {
    return this.#call("POST", "bans", { network, reason, ttl_seconds: ttlSeconds });
  }

  liftBan(network: string): Promise<unknown> {
    return this.#call("DELETE", `bans?network=${encodeURIComponent(network)}`);
  }

  async #page<Item>(list: "bans" | "devices", cursor: string): Promise<Paged<Item>> {
    const path = `${list}?limit=50${cursor && `&cursor=${encodeURIComponent(cursor)}`}`;
    const page = await this.#call<Record<typeof list, Item[]> & { next: string }>("GET", path);
    return { items: page[list], next: page.next };
  }

  async #call<Answer>(method: string, path: string, body?: object): Promise<Answer> {
    const response = await fetch(`../v1/${path}`, {
      method,
      headers: { Authorization: `Bearer ${this.key}`, ...(body && { "Content-Type": "application/json" }) },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    if (response.status === 401) throw new Error("the server does not accept this key");
    if (response.ok) return (await response.json()) as Answer;
    const { message } = (await response.json().catch(() => ({}))) as { message?: string };
    throw new Error(message ?? `the server answered ${response.status}`);
  }
}
