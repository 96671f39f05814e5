// A TCP proxy whose link can fail in the ways that tests/scenarios/README.md describes.

import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";

export type LinkState = "up" | "cut" | "frozen" | "deaf";

interface Pipe {
  state: LinkState;
  sockets: Socket[];
}

export class Proxy {
  /** How many connections it has let through. */
  accepted = 0;
  /** If set, a connection that is silent for this long is closed. */
  idleMs = 0;

  readonly #listener = createServer((client) => this.#accept(client));
  readonly #pipes = new Set<Pipe>();
  #state: LinkState = "up";

  private constructor(public targetPort: number) {}

  static async start(targetPort = 0): Promise<Proxy> {
    const proxy = new Proxy(targetPort);
    await once(proxy.#listener.listen(0, "127.0.0.1"), "listening");
    return proxy;
  }

  get address(): string {
    return `127.0.0.1:${(this.#listener.address() as AddressInfo).port}`;
  }

  get wsUrl(): string {
    return `ws://${this.address}/ws`;
  }

  set(state: LinkState): void {
    this.#state = state;
    if (state === "up") return;
    for (const pipe of this.#pipes) {
      pipe.state = state;
      if (state === "cut") for (const socket of pipe.sockets) socket.destroy();
    }
  }

  stop(): void {
    this.set("cut");
    this.#listener.close();
  }

  #accept(client: Socket): void {
    if (this.#state !== "up") return void client.destroy();
    this.accepted++;
    const server = connect(this.targetPort, "127.0.0.1");
    const pipe: Pipe = { state: "up", sockets: [client, server] };
    this.#pipes.add(pipe);
    client.setTimeout(this.idleMs, () => client.destroy());
    const forward = (from: Socket, to: Socket, passes: LinkState[]) => {
      from.setNoDelay();
      from.on("data", (bytes) => passes.includes(pipe.state) && to.write(bytes));
      from.on("error", () => from.destroy());
      from.on("close", () => pipe.state === "up" && to.end());
    };
    forward(client, server, ["up", "deaf"]);
    forward(server, client, ["up"]);
  }
}
