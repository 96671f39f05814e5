// Frames to and from bytes.

import { ErrorCode, ClientFrame, ServerFrame } from "./gen/longline/v1/frames.js";
import { LonglineError } from "./errors.js";
import type { Command, Query, Reply } from "./gen/longline/v1/requests.js";

/** A message of which any field, at any depth, may be left out. */
export type Init<T> = T extends string | number | bigint | boolean | Uint8Array | undefined
  ? T
  : T extends (infer Item)[]
    ? Init<Item>[]
    : T extends { $case: string; value: unknown }
      ? { $case: T["$case"]; value: Init<T["value"]> }
      : { [Key in keyof T]?: Init<T[Key]> };

export type Body = NonNullable<Init<ClientFrame>["body"]>;
export type QueryKind = NonNullable<Init<Query>["kind"]>;
export type CommandKind = NonNullable<Init<Command>["kind"]>;

export const query = (kind: QueryKind): Body => ({ $case: "query", value: { kind } });
export const command = (kind: CommandKind): Body => ({ $case: "command", value: { kind } });

export type ReplyCase = NonNullable<Reply["kind"]>["$case"];
export type ReplyOf<Case extends ReplyCase> = Extract<Reply["kind"], { $case: Case }>["value"];

export function unwrap<Case extends ReplyCase>(reply: Reply, expected: Case): ReplyOf<Case> {
  if (reply.kind?.$case === expected) return reply.kind.value as ReplyOf<Case>;
  throw new LonglineError(ErrorCode.UNSPECIFIED, `the server's reply has no ${expected}`);
}

/** A value that its field cannot hold, such as a negative seq, is the caller's mistake. */
export function orInvalid<T>(encode: () => T): T {
  try {
    return encode();
  } catch (error) {
    throw new LonglineError(ErrorCode.INVALID, String(error));
  }
}

export const encode = (id: bigint, body: Body) =>
  orInvalid(() => ClientFrame.encode(ClientFrame.fromPartial({ id, body })).finish());

export const decode = (bytes: Uint8Array) => ServerFrame.decode(bytes);

const MAX_INFLATED_BYTES = 4 * 1024 * 1024;

export function canInflate(): boolean {
  try {
    return Boolean(new DecompressionStream("deflate-raw"));
  } catch {
    return false;
  }
}

export async function inflate(deflated: Uint8Array): Promise<ServerFrame> {
  let size = 0;
  const capped = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, output) {
      if ((size += chunk.length) > MAX_INFLATED_BYTES) throw new Error("a compressed frame is too large");
      output.enqueue(chunk);
    },
  });
  const stream = new Blob([deflated.slice()]).stream().pipeThrough(new DecompressionStream("deflate-raw"));
  return decode(new Uint8Array(await new Response(stream.pipeThrough(capped)).arrayBuffer()));
}
