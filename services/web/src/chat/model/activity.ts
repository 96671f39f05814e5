// What others are doing right now: typing, and a bot's reply as it is written.

import { StreamedText, type Event, type Signal } from "@longline/client";

const TYPING_MS = 5000;
/** A reply that has been silent this long has been given up. */
const STREAM_MS = 30_000;
const MAX_ENTRIES = 200;

export interface Doing {
  conversation: string;
  sender: string;
  /** Empty for typing. */
  stream: string;
  words: StreamedText;
  timer?: number;
}

const keyOf = (conversation: string, sender: string, stream: string) => JSON.stringify([conversation, sender, stream]);

export class Activity {
  readonly #doing = new Map<string, Doing>();

  constructor(private readonly changed: () => void) {}

  typing(conversation: string): string[] {
    return this.#in(conversation).flatMap(({ sender, stream }) => (stream ? [] : [sender]));
  }

  streams(conversation: string): Doing[] {
    return this.#in(conversation).filter(({ stream, words }) => stream && words.text);
  }

  add(signal: Signal): void {
    if (signal.type !== "typing" && signal.type !== "stream") return;
    const { conversation, sender } = signal;
    const stream = signal.type === "stream" ? signal.stream : "";
    const key = keyOf(conversation, sender, stream);
    if (!this.#doing.has(key) && this.#doing.size >= MAX_ENTRIES) return;
    const doing: Doing = this.#doing.get(key) ?? { conversation, sender, stream, words: new StreamedText() };
    if (stream) doing.words.add(signal);
    clearTimeout(doing.timer);
    doing.timer = window.setTimeout(() => this.#remove(key), stream ? STREAM_MS : TYPING_MS);
    this.#doing.set(key, doing);
    this.changed();
  }

  /** A message ends its sender's typing, and the stream that it completes. */
  end({ conversation, sender, content }: Event): void {
    if (content?.kind?.$case !== "message") return;
    for (const stream of ["", content.kind.value.stream]) this.#remove(keyOf(conversation, sender, stream));
  }

  #in(conversation: string): Doing[] {
    return [...this.#doing.values()].filter((doing) => doing.conversation === conversation);
  }

  #remove(key: string): void {
    clearTimeout(this.#doing.get(key)?.timer);
    if (this.#doing.delete(key)) this.changed();
  }
}
