// One conversation's log as the user sees it: an unbroken stretch that ends at the newest event, and grows
// backwards from history and forwards from the SDK. Edits, recalls and reactions are laid over their messages.

import {
  ErrorCode,
  LonglineError,
  type Client,
  type Event,
  type Message,
  type Page,
  type Tally,
} from "@longline/client";
import { Batcher } from "./batch.js";

const PAGE_SIZE = 100;

/** A message as it is now. */
export interface Body extends Message {
  edited: boolean;
  recalled: boolean;
  reactions: Tally[];
}

export class Timeline {
  /** Messages and notes, in the order of seq. */
  readonly rows: Event[] = [];
  /** Of any event, also one that has no row. */
  lastSeq = 0n;
  hasOlder = true;
  failed = false;

  /** Where the loaded stretch begins. Unset until the first page has come. */
  #firstSeq: bigint | undefined;
  #loading: Promise<void> | undefined;
  /** Live events that came before the first page. */
  #early: Event[] = [];
  readonly #ownIds = new Set<string>();
  readonly #edits = new Map<bigint, { seq: bigint; text: string }>();
  readonly #recalled = new Set<bigint>();
  readonly #erasedAt = new Map<string, bigint>();
  readonly #tallies = new Map<bigint, Tally[]>();
  readonly #quoted = new Map<bigint, Event | undefined>();
  // A page does not say which reaction events its tallies include, so counting on from them could count one twice.
  readonly #stale = new Batcher<bigint>(1, async ([seq = 0n]) => {
    await this.#loading;
    if (seq < (this.#firstSeq ?? 0n) && !this.#quoted.has(seq)) return;
    const page = await this.client.history(this.conversation, { after: seq - 1n, limit: 1 });
    this.#tallies.delete(seq);
    this.#overlay(page);
    if (this.#quoted.has(seq) && page.events[0]?.seq === seq) this.#quoted.set(seq, page.events[0]);
    this.changed();
  });

  constructor(
    private readonly client: Client,
    readonly conversation: string,
    readonly cleared: bigint,
    private readonly changed: () => void,
  ) {
    this.loadOlder();
  }

  get loaded(): boolean {
    return this.#firstSeq !== undefined;
  }

  loadOlder(): void {
    if (this.hasOlder && !this.failed) this.#loading ??= this.#load();
  }

  retry(): void {
    this.#stale.flush();
    if (!this.failed) return;
    this.failed = false;
    this.loadOlder();
    this.changed();
  }

  /** Takes a live event. */
  add(event: Event): void {
    const kind = event.content?.kind;
    if (kind?.$case === "reaction") this.#stale.want(kind.value.target);
    this.#note(event);
    if (!this.loaded) this.#early.push(event);
    else this.#append(event);
  }

  /** Whether the user's message with this id has a row. */
  has(clientMsgId: string): boolean {
    return this.#ownIds.has(clientMsgId);
  }

  /** The index of the first row at or after `seq`. */
  indexOf(seq: bigint): number {
    let [low, high] = [0, this.rows.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((this.rows[middle]?.seq ?? 0n) < seq) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** The message that a reply quotes. One from before the loaded stretch is fetched. */
  quoted(seq: bigint): Event | undefined {
    const row = this.rows[this.indexOf(seq)];
    if (row?.seq === seq) return row;
    if (!this.#quoted.has(seq)) {
      this.#quoted.set(seq, undefined);
      this.#stale.want(seq);
    }
    return this.#quoted.get(seq);
  }

  /** `undefined` if the event is not a message. */
  body(event: Event): Body | undefined {
    const { seq, sender, content } = event;
    if (content?.kind?.$case !== "message") return undefined;
    const message = content.kind.value;
    const recalled = event.recalled || this.#recalled.has(seq) || seq < (this.#erasedAt.get(sender) ?? 0n);
    if (recalled) return { ...message, text: "", attachments: [], reactions: [], edited: false, recalled };
    const edit = this.#edits.get(seq);
    const edited = edit !== undefined || event.replacedBy > 0n;
    return { ...message, text: edit?.text ?? message.text, reactions: this.#tallies.get(seq) ?? [], edited, recalled };
  }

  async #load(): Promise<void> {
    try {
      this.#prepend(await this.client.history(this.conversation, { before: this.#firstSeq, limit: PAGE_SIZE }));
    } catch (error) {
      // A direct conversation does not exist before its first message.
      const isEmpty = error instanceof LonglineError && error.code === ErrorCode.NOT_A_MEMBER;
      if (isEmpty) [this.#firstSeq, this.hasOlder] = [1n, false];
      else this.failed = true;
    }
    if (this.loaded) for (const event of this.#early.splice(0)) this.#append(event);
    this.#loading = undefined;
    this.changed();
  }

  #prepend(page: Page): void {
    this.#overlay(page);
    this.rows.unshift(...page.events.filter((event) => this.#admit(event)));
    if (!this.loaded) this.lastSeq = page.lastSeq;
    this.#firstSeq = page.firstSeq;
    this.hasOlder = page.moreBefore;
  }

  #append(event: Event): void {
    if (event.seq <= this.lastSeq) return;
    this.lastSeq = event.seq;
    if (this.#admit(event)) this.rows.push(event);
  }

  /** Whether the event gets a row. */
  #admit({ content, sender, clientMsgId }: Event): boolean {
    if (sender === this.client.user) this.#ownIds.add(clientMsgId);
    return content?.kind !== undefined && !["edit", "recall", "reaction"].includes(content.kind.$case);
  }

  #overlay({ events, edits, reactions }: Page): void {
    for (const event of [...events, ...edits]) this.#note(event);
    for (const { target } of reactions) this.#tallies.set(target, []);
    for (const tally of reactions) this.#tallies.get(tally.target)?.push(tally);
  }

  #note({ seq, content, replacedBy }: Event): void {
    const kind = content?.kind;
    if (kind?.$case === "recall") this.#recalled.add(kind.value.target);
    if (kind?.$case === "userErased") this.#erasedAt.set(kind.value.user, seq);
    if (kind?.$case === "edit" && !replacedBy && seq > (this.#edits.get(kind.value.target)?.seq ?? 0n)) {
      this.#edits.set(kind.value.target, { seq, text: kind.value.text });
    }
  }
}
