// A real `longline`, on free loopback ports and with its own data folder.

import assert from "node:assert/strict";
import { spawn, type ChildProcess } from "node:child_process";
import { createHmac, randomBytes, randomInt } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { Client, type Recovery } from "../../src/index.js";
import { eventually } from "./wait.js";

const BINARY = resolve(import.meta.dirname, "../../../..", process.env.LONGLINE_BIN ?? "target/debug/longline");

/** Below the range of outgoing connections, so that a port is still free when the server starts again. */
async function freePort(): Promise<number> {
  const port = randomInt(20_000, 32_000);
  const probe = createServer().listen(port, "127.0.0.1");
  try {
    await once(probe, "listening");
  } catch {
    return freePort();
  }
  await once(probe.close(), "close");
  return port;
}

/** A user id that no other test has. */
export const unique = (name: string) => `${name}-${randomBytes(4).toString("hex")}`;

export class Server {
  readonly apiKey = randomBytes(24).toString("hex");
  readonly ports = { ws: 0, tcp: 0, ops: 0, http: 0, api: 0 };

  readonly #secret = randomBytes(24).toString("hex");
  readonly #dataDir = mkdtempSync(join(tmpdir(), "longline-test-"));
  #process: ChildProcess | undefined;

  private constructor(
    /** As in `LONGLINE__…`. */
    readonly settings: Record<string, string>,
    readonly command: "dev" | "serve",
    /** TOML, for the settings that have no variable. */
    readonly file: string,
  ) {}

  static async start(
    settings: Server["settings"] = {},
    command: Server["command"] = "dev",
    file = "",
  ): Promise<Server> {
    const server = new Server(settings, command, file);
    try {
      await server.start();
      return server;
    } catch (error) {
      await server.stop();
      // Another process can take a port between the probe and the server's own bind.
      if (/cannot listen on .*in use/.test(String(error))) return Server.start(settings, command, file);
      throw error;
    }
  }

  get wsUrl(): string {
    return `ws://127.0.0.1:${this.ports.ws}/ws`;
  }

  get httpUrl(): string {
    return `http://127.0.0.1:${this.ports.http}`;
  }

  get apiUrl(): string {
    return `http://127.0.0.1:${this.ports.api}`;
  }

  /** After `kill`, it comes back on the same ports and data. */
  async start(): Promise<void> {
    const { ports } = this;
    for (const name of ["ws", "tcp", "ops", "http", "api"] as const) ports[name] ||= await freePort();
    const settings = {
      DATA_DIR: this.#dataDir,
      AUTH__SECRET: this.#secret,
      API_KEY: this.apiKey,
      LIMITS__EXEMPT: "127.0.0.0/8",
      CONNECT__LISTEN: `127.0.0.1:${ports.ws}`,
      CONNECT__TCP_LISTEN: `127.0.0.1:${ports.tcp}`,
      CONNECT__OPS_LISTEN: `127.0.0.1:${ports.ops}`,
      BUSINESS__HTTP_LISTEN: `127.0.0.1:${ports.http}`,
      BUSINESS__API_LISTEN: `127.0.0.1:${ports.api}`,
      ...this.settings,
    };
    const env = Object.fromEntries(Object.entries(settings).map(([key, value]) => [`LONGLINE__${key}`, value]));
    const config = join(this.#dataDir, "longline.toml");
    writeFileSync(config, this.file);
    const child = (this.#process = spawn(BINARY, [this.command, "--config", config], { env }));
    let output = "";
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (output += String(chunk)));
    await once(child, "spawn");
    await eventually(async () => {
      if (child.exitCode === null) assert.ok((await fetch(`http://127.0.0.1:${ports.ops}/readyz`)).ok, output);
    });
    assert.equal(child.exitCode, null, output);
  }

  /** With no chance to drain. */
  async kill(): Promise<void> {
    if (this.#process?.kill("SIGKILL")) await once(this.#process, "exit");
  }

  /** Kills it, and removes its data. */
  async stop(): Promise<void> {
    await this.kill();
    rmSync(this.#dataDir, { recursive: true, force: true });
  }

  token(user: string, lifetimeSeconds = 3600): string {
    // Not rounded down, which would put a token from just after a revocation before it.
    const iat = Date.now() / 1000;
    const parts = [{ alg: "HS256" }, { sub: user, iat, exp: iat + lifetimeSeconds, jti: unique("token") }];
    const signed = parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
    return `${signed}.${createHmac("sha256", this.#secret).update(signed).digest("base64url")}`;
  }

  /** A plain client that has logged in. `closed` gives what followed its first close. */
  async connect(user: string): Promise<{ client: Client; closed: Promise<Recovery> }> {
    const client = await Client.open({ url: this.wsUrl, httpUrl: this.httpUrl, token: this.token(user) });
    const closed = new Promise<Recovery>((resolve) => client.on("disconnected", (_, recovery) => resolve(recovery)));
    client.connect();
    await eventually(() => assert.ok(client.online));
    return { client, closed };
  }

  async api<Answer>(method: string, path: string, body?: object): Promise<Answer> {
    const headers = { Authorization: `Bearer ${this.apiKey}`, "Content-Type": "application/json" };
    const response = await fetch(this.apiUrl + path, { method, headers, body: JSON.stringify(body) });
    const text = await response.text();
    assert.ok(response.ok, `${method} ${path}: ${text}`);
    return JSON.parse(text) as Answer;
  }
}
