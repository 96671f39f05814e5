// The app's requests other than sends and signals. They wait for a link, and are retried until their time is up.

import { closedError, LonglineError, retryDelay, unavailable } from "./errors.js";
import type { Body } from "./frames.js";
import { ErrorCode } from "./gen/longline/v1/frames.js";
import type { Reply } from "./gen/longline/v1/requests.js";
import type { Link } from "./link.js";
import { now, type Timer } from "./time.js";

const MAX_WAITING = 10_000;

interface Call {
  body: Body;
  deadline: number;
  /** In flight, or waiting to be retried. */
  busy: boolean;
  retry?: Timer;
  settle(outcome: Reply | LonglineError): void;
}

/** A queue of calls, of which the first `width` may be in flight. */
export class Lane {
  readonly #calls = new Set<Call>();
  #link: Link | undefined;
  #closed = false;

  constructor(
    private readonly width: number,
    private readonly timeoutMs: number,
  ) {}

  call(body: Body): Promise<Reply> {
    return new Promise((resolve, reject) => {
      if (this.#closed) throw closedError();
      if (this.#calls.size >= MAX_WAITING) throw new LonglineError(ErrorCode.FULL, "too many requests are waiting");
      const timeout = setTimeout(() => call.settle(unavailable("no answer in time")), this.timeoutMs);
      const call: Call = {
        body,
        deadline: now() + this.timeoutMs,
        busy: false,
        settle: (outcome) => {
          clearTimeout(timeout);
          clearTimeout(call.retry);
          this.#calls.delete(call);
          if (outcome instanceof LonglineError) reject(outcome);
          else resolve(outcome);
          this.#transmit();
        },
      };
      this.#calls.add(call);
      this.#transmit();
    });
  }

  use(link: Link | undefined): void {
    this.#link = link;
    this.#transmit();
  }

  close(): void {
    this.#closed = true;
    this.#link = undefined;
    for (const call of this.#calls) call.settle(closedError());
  }

  #transmit(): void {
    let ahead = 0;
    for (const call of this.#calls) {
      if (!this.#link || ahead++ === this.width) return;
      if (call.busy) continue;
      call.busy = true;
      this.#link.request(call.body).then(
        (reply) => call.settle(reply),
        (error: unknown) => this.#failed(call, error as LonglineError),
      );
    }
  }

  #failed(call: Call, error: LonglineError): void {
    const delay = retryDelay(error);
    if (delay === undefined || now() + delay > call.deadline || !this.#calls.has(call)) return call.settle(error);
    call.retry = setTimeout(() => {
      call.busy = false;
      this.#transmit();
    }, delay);
  }
}
