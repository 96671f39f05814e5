// Uploads over tus 1.0.0: in chunks, going on from the server's offset after a failure.

import { base64Encode } from "@bufbuild/protobuf/wire";
import { LonglineError, retryDelay, unavailable } from "./errors.js";
import { ErrorCode } from "./gen/longline/v1/frames.js";
import { utf8 } from "./ids.js";
import { Alarm, backoff, now } from "./time.js";
import type { Tokens } from "./tokens.js";

export interface UploadOptions {
  /** Default: the name of the `File`. */
  name?: string;
  /** Called after each chunk, with the bytes that the server has. */
  onProgress?: (sent: number, total: number) => void;
  /** Aborting also removes what was uploaded. */
  signal?: AbortSignal;
}

/** Chunks grow and shrink to take about a second, so that progress shows on any network. */
const MIN_CHUNK_BYTES = 128 * 1024;
const MAX_CHUNK_BYTES = 8 * 1024 * 1024;
const REQUEST_TIMEOUT_MS = 60_000;
/** Failures in a row, which with their waits take about a minute. */
const MAX_FAILURES = 15;

export class Upload {
  constructor(
    private readonly endpoint: URL,
    private readonly tokens: Tokens,
    private readonly file: Blob,
    private readonly options: UploadOptions,
  ) {}

  /** Resolves to the attachment's id. */
  async run(target: Record<string, string>): Promise<string> {
    const url = await this.#retrying(() => this.#create(target));
    try {
      await this.#transfer(url);
    } catch (error) {
      // If this fails too, the server sweeps the upload later.
      fetch(url, { method: "DELETE", headers: headersWith(this.tokens.current) }).catch(() => undefined);
      throw error;
    }
    return url.pathname.slice(url.pathname.lastIndexOf("/") + 1);
  }

  async #create(target: Record<string, string>): Promise<URL> {
    const filename = this.options.name ?? (this.file as Partial<File>).name ?? "";
    const metadata = Object.entries({ ...target, filename, filetype: this.file.type })
      .filter(([, value]) => value)
      .map(([key, value]) => `${key} ${base64Encode(utf8(value))}`);
    const headers = { "Upload-Length": String(this.file.size), "Upload-Metadata": metadata.join() };
    const answer = await this.#request("POST", this.endpoint, headers);
    return new URL(answer.get("Location") ?? "", this.endpoint);
  }

  async #transfer(url: URL): Promise<void> {
    let offset = 0;
    let chunkBytes = MIN_CHUNK_BYTES;
    while (offset < this.file.size) {
      const startedAt = now();
      offset = await this.#retrying(async (isRetry) => {
        const from = isRetry ? offsetIn(await this.#request("HEAD", url, {})) : offset;
        if (from > offset) return from;
        const headers = { "Upload-Offset": String(from), "Content-Type": "application/offset+octet-stream" };
        return offsetIn(await this.#request("PATCH", url, headers, this.file.slice(from, from + chunkBytes)));
      });
      const scale = now() - startedAt < 1000 ? 2 : 0.5;
      chunkBytes = Math.min(Math.max(chunkBytes * scale, MIN_CHUNK_BYTES), MAX_CHUNK_BYTES);
      this.options.onProgress?.(offset, this.file.size);
    }
  }

  async #retrying<T>(attempt: (isRetry: boolean) => Promise<T>): Promise<T> {
    const { signal } = this.options;
    for (let failures = 0; ; failures++) {
      try {
        return await attempt(failures > 0);
      } catch (error) {
        signal?.throwIfAborted();
        const delay = retryDelay(error);
        if (delay === undefined || failures === MAX_FAILURES) throw error;
        const pause = new Alarm();
        signal?.addEventListener("abort", () => pause.ring());
        await pause.sleep(Math.max(delay, backoff(failures)));
      }
    }
  }

  async #request(method: string, url: URL, headers: Record<string, string>, body?: Blob): Promise<Headers> {
    if (!this.tokens.current) await this.tokens.ask();
    const token = this.tokens.current;
    const signal = AbortSignal.any([AbortSignal.timeout(REQUEST_TIMEOUT_MS), this.options.signal ?? []].flat());
    const init = { method, headers: { ...headers, ...headersWith(token) }, body: body ?? null, signal };
    const response = await fetch(url, init).catch(() => Promise.reject(unavailable("the upload was cut off", 1)));
    if (response.ok) return response.headers;

    if (response.status === 401) await this.tokens.ask();
    // 409 and 423 mean that an earlier request got further than we know, or is still running.
    const mayPass = [408, 409, 423, 429].includes(response.status) || response.status >= 500;
    throw await errorIn(response, mayPass || this.tokens.current !== token);
  }
}

const headersWith = (token: string) => ({ Authorization: `Bearer ${token}`, "Tus-Resumable": "1.0.0" });

function offsetIn(headers: Headers): number {
  const offset = headers.get("Upload-Offset");
  if (offset === null) throw unavailable("the answer has no Upload-Offset");
  return Number(offset);
}

async function errorIn(response: Response, retry: boolean): Promise<LonglineError> {
  const body = (await response.json().catch(() => ({}))) as {
    code?: string;
    message?: string;
    retry_after_ms?: number;
  };
  const code = (ErrorCode as Record<string, unknown>)[String(body.code).toUpperCase()] as ErrorCode | undefined;
  return new LonglineError(
    code ?? ErrorCode.UNAVAILABLE,
    body.message ?? `the server answered ${response.status}`,
    Math.max(body.retry_after_ms ?? 0, Number(retry)),
  );
}
