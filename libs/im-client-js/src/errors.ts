import { ErrorCode, type Close } from "./gen/longline/v1/frames.js";

/** What every failed call rejects with. Programs go by `code`; `message` is for people. */
export class LonglineError extends Error {
  override readonly name = "LonglineError";

  constructor(
    readonly code: ErrorCode,
    message: string,
    /** Above 0: the same request may work after this long. */
    readonly retryAfterMs = 0,
  ) {
    super(message);
  }
}

export const unavailable = (message: string, retryAfterMs = 0) =>
  new LonglineError(ErrorCode.UNAVAILABLE, message, retryAfterMs);

export const closedError = () => unavailable("the client has been closed");

/** How long to wait before repeating a request that failed, or `undefined` if that would not help. */
export function retryDelay(error: unknown): number | undefined {
  const ms = error instanceof LonglineError ? error.retryAfterMs : 0;
  return ms > 0 ? ms + (Math.min(ms, 1000) * Math.random()) / 2 : undefined;
}

/** What follows a close: the SDK reconnects, needs another token first, or waits for `Client.connect`. */
export type Recovery = "reconnect" | "new-token" | "stay-away";

/** Goes by the range, so that it also works for reasons that are newer than this SDK. */
export function recoveryFrom(close: Close): Recovery {
  const reason: number = close.reason;
  return reason >= 200 ? "stay-away" : reason >= 100 ? "new-token" : "reconnect";
}
