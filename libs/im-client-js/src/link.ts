// One WebSocket, from dialling to its close: the login, requests and their answers, and pings.

import { LonglineError, unavailable } from "./errors.js";
import { decode, encode, inflate, type Body } from "./frames.js";
import { CloseReason, Close, ErrorCode, type Login, type ServerFrame, type Welcome } from "./gen/longline/v1/frames.js";
import type { Reply } from "./gen/longline/v1/requests.js";
import type { WebSocketLike } from "./options.js";
import { Pulse } from "./pulse.js";

export type Push = NonNullable<ServerFrame["body"]>;

export interface LinkEvents {
  /** The answer to the login, and later to each refresh that worked. */
  welcomed(welcome: Welcome, first: boolean): void;
  pushed(push: Push): void;
  closed(close: Close): void;
}

export const lost = (message: string, reason = CloseReason.UNSPECIFIED) => Close.create({ reason, message });

export class Link {
  /** The one that the server last accepted, or is being asked to. */
  token: string;
  welcome: Welcome | undefined;
  readonly pulse: Pulse;

  readonly #waiting = new Map<bigint, { resolve(reply: Reply): void; reject(error: LonglineError): void }>();
  #lastId = 0n;
  #offered: { id: bigint; token: string } | undefined;
  /** Inflating is asynchronous, and nothing may overtake it. */
  #received = Promise.resolve();
  #closed = false;

  constructor(
    private readonly socket: WebSocketLike,
    login: Login,
    patienceMs: number,
    private readonly events: LinkEvents,
  ) {
    this.token = login.token;
    this.pulse = new Pulse(patienceMs, {
      ping: () => this.#send({ $case: "ping", value: {} }),
      dead: () => this.drop(lost("the server has gone silent", CloseReason.HEARTBEAT_TIMEOUT)),
      owesAnswer: () => this.#waiting.size > 0,
    });
    socket.binaryType = "arraybuffer";
    socket.addEventListener("open", () => this.#send({ $case: "login", value: login }));
    socket.addEventListener("message", ({ data }) => {
      this.pulse.heard();
      this.#inTurn(async () => {
        const frame = decode(new Uint8Array(data as ArrayBuffer));
        this.#handle(frame.body?.$case === "deflated" ? await inflate(frame.body.value) : frame);
      });
    });
    const ended = () =>
      this.#inTurn(() => this.drop(lost(this.welcome ? "the connection was lost" : "cannot connect")));
    socket.addEventListener("error", ended);
    socket.addEventListener("close", ended);
  }

  /** If the link ends first, this fails with an error that asks for a retry. */
  request(body: Body): Promise<Reply> {
    return new Promise((resolve, reject) => {
      if (this.#closed) throw linkLost();
      this.#waiting.set(this.#send(body), { resolve, reject });
    });
  }

  refresh(token: string): void {
    if (!this.welcome || token === this.token) return;
    this.#offered = { id: this.#send({ $case: "refresh", value: { token } }), token };
  }

  /** Ends the link after what has been sent. */
  close(close: Close): void {
    if (this.#closed) return;
    this.#closed = true;
    this.pulse.stop();
    this.socket.close();
    this.events.closed(close);
    for (const request of this.#waiting.values()) request.reject(linkLost());
  }

  /** Ends a link that is of no more use, without waiting for the server to agree. */
  drop(close: Close): void {
    if (this.#closed) return;
    this.close(close);
    this.socket.terminate?.();
  }

  #send(body: Body): bigint {
    const bytes = encode(++this.#lastId, body);
    // A larger frame would cost the connection, and again after every reconnect.
    const limit = this.welcome?.maxRequestBytes ?? Infinity;
    if (bytes.length > limit) throw new LonglineError(ErrorCode.TOO_LARGE, `a request is at most ${limit} bytes`);
    if (!this.#closed) this.socket.send(bytes);
    return this.#lastId;
  }

  #inTurn(step: () => void | Promise<void>): void {
    this.#received = this.#received.then(step).catch((error: unknown) => {
      this.drop(lost(String(error), CloseReason.PROTOCOL_ERROR));
    });
  }

  #handle({ id, body }: ServerFrame): void {
    if (this.#closed || !body) return;
    const request = this.#waiting.get(id);
    this.#waiting.delete(id);
    switch (body.$case) {
      case "reply":
        return request?.resolve(body.value);
      case "error":
        return request?.reject(new LonglineError(body.value.code, body.value.message, body.value.retryAfterMs));
      case "welcome": {
        const first = !this.welcome;
        if (this.#offered?.id === id) this.token = this.#offered.token;
        this.welcome = body.value;
        this.pulse.pingAfterMs = body.value.pingAfterMs;
        return this.events.welcomed(body.value, first);
      }
      case "ping":
        this.#send({ $case: "pong", value: {} });
        return;
      case "close":
        return this.close(body.value);
      default:
        return this.events.pushed(body);
    }
  }
}

const linkLost = () => unavailable("the connection was lost", 1);
