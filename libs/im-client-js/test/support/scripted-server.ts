// A server that a test plays by hand, for what a healthy one cannot be made to do.

import assert from "node:assert/strict";
import { once } from "node:events";
import type { AddressInfo } from "node:net";
import type { TestContext } from "node:test";
import { WebSocketServer, type WebSocket } from "ws";
import { ClientFrame, ServerFrame, type Event, type Init, type Reply } from "../../src/index.js";
import { eventually } from "./wait.js";

export const CONVERSATION = "c".repeat(32);

export const message = (seq: bigint): Init<Event> => ({
  conversation: CONVERSATION,
  seq,
  sender: "bob",
  content: { kind: { $case: "message", value: { text: `m${seq}` } } },
});

export class ScriptedServer {
  readonly #listener = new WebSocketServer({ host: "127.0.0.1", port: 0 });
  readonly #requests: ClientFrame[] = [];
  #socket: WebSocket | undefined;

  /** It answers logins by itself. */
  static async start(t: TestContext): Promise<ScriptedServer> {
    const server = new ScriptedServer();
    server.#listener.on("connection", (socket) => {
      server.#socket = socket;
      socket.on("message", (bytes: Buffer) => server.#receive(ClientFrame.decode(bytes)));
    });
    await once(server.#listener, "listening");
    t.after(() => server.#listener.close());
    return server;
  }

  get url(): string {
    return `ws://127.0.0.1:${(this.#listener.address() as AddressInfo).port}`;
  }

  sendBytes(bytes: Uint8Array): void {
    this.#socket?.send(bytes);
  }

  send(body: Init<ServerFrame>["body"], id = 0n): void {
    this.sendBytes(ServerFrame.encode(ServerFrame.create({ id, body })).finish());
  }

  /** Waits for the next command or query of this kind. */
  async take(name: string) {
    const kindOf = ({ body }: ClientFrame) =>
      body?.$case === "command" || body?.$case === "query" ? body.value.kind : undefined;
    const frame = await eventually(
      () => this.#requests.find((request) => kindOf(request)?.$case === name) ?? assert.fail(`no ${name} came`),
    );
    this.#requests.splice(this.#requests.indexOf(frame), 1);
    return {
      id: frame.id,
      value: kindOf(frame)?.value as unknown as Record<string, unknown>,
      reply: (kind: Init<Reply>["kind"]) => this.send({ $case: "reply", value: { kind } }, frame.id),
    };
  }

  #receive(frame: ClientFrame): void {
    if (frame.body?.$case !== "login") return void this.#requests.push(frame);
    const value = { user: "alice", tokenExpiresAt: 3_600_000n, pingAfterMs: 30_000, maxRequestBytes: 40_000 };
    this.send({ $case: "welcome", value }, frame.id);
  }
}
