// Sends, from the app's call to their ack.
//
// They are pipelined. Each names the unacked one before it in its conversation, and the server
// refuses it until that one is stored. After a retryable refusal, all start again from the oldest.

import { base64Decode, base64Encode } from "@bufbuild/protobuf/wire";
import { closedError, LonglineError, retryDelay } from "./errors.js";
import { command, orInvalid, unwrap } from "./frames.js";
import { ErrorCode } from "./gen/longline/v1/frames.js";
import { Send, type Ack } from "./gen/longline/v1/requests.js";
import { directConversation, isValidId } from "./ids.js";
import type { Link } from "./link.js";
import { recordsOf, SEND, type Records, type Stored } from "./records.js";
import { now, type Timer } from "./time.js";

/** Both leave the server room to read this client's other requests. */
const WINDOW = 128;
const WINDOW_BYTES = 256 * 1024;

type Outcome = Ack | LonglineError;

interface Queued {
  key: string;
  send: Send;
  size: number;
  /** The app chose its id, so it may have been stored long ago. */
  mayRepeat: boolean;
  /** Worked out when it first goes out, since it depends on who the user is. */
  conversation?: string;
  /** Missing on one that was restored from storage. */
  settle?: (outcome: Outcome) => void;
}

/** The state of sending on one link. */
interface Flight {
  link: Link;
  user: string;
  /** How many at the front of the queue have gone out since the last fresh start. */
  sent: number;
  unanswered: number;
  unansweredBytes: number;
  restartAt?: number | undefined;
  timer?: Timer;
}

export interface OutboxEvents {
  acked(ack: Ack): void;
  restored(send: Send, outcome: Outcome): void;
}

export class Outbox {
  #queue: Queued[] = [];
  #nextNumber = 0;
  #flight: Flight | undefined;
  #closed = false;

  constructor(
    stored: Stored,
    private readonly records: Records,
    private readonly limit: number,
    private readonly events: OutboxEvents,
  ) {
    for (const [number, value] of recordsOf(stored, SEND)) {
      const bytes = base64Decode(value);
      this.#queue.push({ key: SEND + number, send: Send.decode(bytes), size: bytes.length, mayRepeat: true });
      this.#nextNumber = Number(number) + 1;
    }
  }

  get unsent(): Send[] {
    return this.#queue.map(({ send }) => send);
  }

  push(send: Send, mayRepeat: boolean): Promise<Ack> {
    return new Promise((resolve, reject) => {
      if (this.#closed) throw closedError();
      if (this.#queue.length >= this.limit) {
        throw new LonglineError(ErrorCode.FULL, "too many sends are waiting for their ack");
      }
      // The next send would name this id, and be refused for it too.
      if (!isValidId(send.clientMsgId)) {
        throw new LonglineError(ErrorCode.INVALID, "clientMsgId must be 1 to 128 bytes without control characters");
      }
      const bytes = orInvalid(() => Send.encode(send).finish());
      const key = SEND + String(this.#nextNumber++).padStart(16, "0");
      this.records.put(key, base64Encode(bytes));
      this.#queue.push({
        key,
        // A copy, so that the app may reuse its objects.
        send: Send.decode(bytes),
        size: bytes.length,
        mayRepeat,
        settle: (outcome) => (outcome instanceof LonglineError ? reject(outcome) : resolve(outcome)),
      });
      this.#transmit();
    });
  }

  connected(link: Link, user: string): void {
    this.#flight = { link, user, sent: 0, unanswered: 0, unansweredBytes: 0 };
    this.#transmit();
  }

  disconnected(): void {
    clearTimeout(this.#flight?.timer);
    this.#flight = undefined;
  }

  /** Ends the app's waiting. The sends stay in the storage. */
  close(): void {
    this.#closed = true;
    this.disconnected();
    for (const queued of this.#queue.splice(0)) queued.settle?.(closedError());
  }

  #transmit(): void {
    const flight = this.#flight;
    if (!flight) return;
    if (flight.restartAt !== undefined) {
      if (flight.unanswered > 0) return;
      clearTimeout(flight.timer);
      if (now() < flight.restartAt) {
        flight.timer = setTimeout(() => this.#transmit(), flight.restartAt - now());
        return;
      }
      flight.restartAt = undefined;
      flight.sent = 0;
    }
    let next;
    while (flight.sent < WINDOW && flight.unansweredBytes < WINDOW_BYTES && (next = this.#queue[flight.sent])) {
      const [previous, beforeThat] = this.#predecessors(next, flight);
      // That a repeat is stored says nothing about the send before it.
      if (previous?.mayRepeat && beforeThat) return;
      void this.#send(next, previous?.send.clientMsgId, flight);
    }
  }

  /** The unacked sends that have gone to the same conversation, latest first. */
  #predecessors(queued: Queued, flight: Flight): Queued[] {
    const { send } = queued;
    queued.conversation ??= send.to ? directConversation(flight.user, send.to) : send.conversation.toLowerCase();
    const precedes = (other: Queued) =>
      other.conversation === queued.conversation && other.send.clientMsgId !== send.clientMsgId;
    return queued.conversation ? this.#queue.slice(0, flight.sent).filter(precedes).reverse() : [];
  }

  async #send(queued: Queued, previous: string | undefined, flight: Flight): Promise<void> {
    const { send } = queued;
    flight.sent++;
    flight.unanswered++;
    flight.unansweredBytes += queued.size;
    const outcome = await flight.link
      .request(command({ $case: "send", value: { ...send, previous: previous ?? "" } }))
      .then((reply) => unwrap(reply, "ack"))
      .catch((error: unknown) => error as LonglineError);
    flight.unanswered--;
    flight.unansweredBytes -= queued.size;
    // The next link sends it again, and gets the same answer.
    if (flight !== this.#flight) return;

    const delay = retryDelay(outcome);
    if (delay === undefined) {
      flight.sent--;
      this.#conclude(queued, outcome);
    } else {
      flight.restartAt = Math.max(flight.restartAt ?? 0, now() + delay);
    }
    this.#transmit();
  }

  #conclude(queued: Queued, outcome: Outcome): void {
    this.#queue.splice(this.#queue.indexOf(queued), 1);
    this.records.put(queued.key, undefined);
    if (!(outcome instanceof LonglineError)) this.events.acked(outcome);
    if (queued.settle) queued.settle(outcome);
    else this.events.restored(queued.send, outcome);
  }
}
