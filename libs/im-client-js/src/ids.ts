import { sha256 } from "./sha256.js";

export const utf8 = (text: string) => new TextEncoder().encode(text);

const hex = (bytes: Uint8Array) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");

/** Fit for a `clientMsgId`, a device or a stream. */
export const randomId = () => hex(crypto.getRandomValues(new Uint8Array(12)));

/** The rule for every id that an app chooses. */
export const isValidId = (id: string) => id !== "" && utf8(id).length <= 128 && !/\p{Cc}/u.test(id);

/** The id of the one direct conversation of two users, in either order. It need not exist yet. */
export function directConversation(one: string, other: string): string {
  // Hex sorts as the bytes do. JavaScript's own order of strings is that of UTF-16, which differs.
  const pair = hex(utf8(one)) < hex(utf8(other)) ? [one, other] : [other, one];
  const input = ["direct", ...pair]
    .map(utf8)
    .flatMap((part) => [...[24, 16, 8, 0].map((shift) => part.length >>> shift), ...part]);
  return hex(sha256(Uint8Array.from(input)).subarray(0, 16));
}

export const max = (a: bigint, b: bigint) => (a > b ? a : b);
export const min = (a: bigint, b: bigint) => (a < b ? a : b);
