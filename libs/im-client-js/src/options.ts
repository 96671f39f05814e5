import type { ClientStorage } from "./storage.js";

export interface Options {
  /** `ws://` or `wss://`. Several are tried in turn. */
  url: string | readonly string[];
  /** May be left out if there is `getToken`. */
  token?: string;
  /** Asked before the token expires, and after the server has refused one. If it fails, it is asked again later. */
  getToken?: () => string | Promise<string>;
  /** Keeps positions and unacked sends across restarts. One storage serves one user on one device. */
  storage?: ClientStorage;
  /** Names this installation. Without it, one is made up and kept in the storage. */
  device?: string;
  /** Default: `"beginning"`. */
  start?: Start;
  /** The server's public HTTP address, for attachments. Default: the page's origin. */
  httpUrl?: string;
  /** Default: the global one. Node's cannot drop a dead link's socket, and the one from `ws` can. */
  WebSocket?: new (url: string) => WebSocketLike;
  /** Whether to tell senders that their messages have reached this device. Default: true. */
  deliveryReceipts?: boolean;
  /** Whether the server may compress large frames. Default: true. */
  compression?: boolean;
  /** How long anything but a send waits for its answer. Sends wait while the client lives. Default: 30,000. */
  requestTimeoutMs?: number;
  /** With an answer owed, this much silence gets a ping; twice as much after a ping is a dead link. Default: 5,000. */
  patienceMs?: number;
  /** Past this many unacked sends, further ones fail at once. Default: 10,000. */
  maxUnsent?: number;
}

/** Where a new device begins in the conversations that the user already has. */
export type Start = "beginning" | "unread" | "now";

/** The part of the standard WebSocket that the SDK uses. */
export interface WebSocketLike {
  binaryType: string;
  addEventListener(type: "open" | "close" | "error", listener: () => void): void;
  addEventListener(type: "message", listener: (event: { data: unknown }) => void): void;
  send(data: Uint8Array<ArrayBuffer>): void;
  close(): void;
  /** Drops the connection without a goodbye. `ws` has it; browsers and Node do not. */
  terminate?(): void;
}
