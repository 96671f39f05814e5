import type { Signal } from "./gen/longline/v1/state.js";
import { utf8 } from "./ids.js";

/** More than any message can hold. */
const MAX_BYTES = 128 * 1024;

/** Puts together the "stream" signals of one reply. Signals can be lost, so it stops at the first hole. */
export class StreamedText {
  #bytes = new Uint8Array();

  get text(): string {
    return new TextDecoder().decode(this.#bytes);
  }

  /** Text at an earlier offset replaces all that followed it. */
  add({ offset, text }: Pick<Signal, "offset" | "text">): void {
    const piece = utf8(text);
    if (offset > this.#bytes.length || offset + piece.length > MAX_BYTES) return;
    const bytes = new Uint8Array(offset + piece.length);
    bytes.set(this.#bytes.subarray(0, offset));
    bytes.set(piece, offset);
    this.#bytes = bytes;
  }
}
