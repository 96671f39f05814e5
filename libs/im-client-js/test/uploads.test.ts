import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { after, test } from "node:test";
import { Upload, type UploadOptions } from "tus-js-client";
import { ErrorCode } from "../src/index.js";
import { App } from "./support/app.js";
import { Proxy } from "./support/proxy.js";
import { Server, unique } from "./support/server.js";
import { eventually } from "./support/wait.js";

const MAX_BYTES = 2_000_000;
const server = await Server.start({ ATTACHMENTS__MAX_BYTES: String(MAX_BYTES) });
after(() => server.stop());

const bytes = randomBytes(1_000_000);

async function assertDownloads(app: App, id: string, expected: Buffer): Promise<void> {
  const response = await fetch((await app.client.link(id)).url);
  assert.ok(Buffer.from(await response.arrayBuffer()).equals(expected));
}

test("an upload goes on after its link was cut, and only members get the same bytes", async (t) => {
  const proxy = await Proxy.start(server.ports.http);
  t.after(() => proxy.stop());
  const alice = await App.logIn(t, server, unique("alice"), { httpUrl: `http://${proxy.address}` });
  const [bob, carol] = [await App.logIn(t, server, unique("bob")), await App.logIn(t, server, unique("carol"))];
  const progress: number[] = [];
  const onProgress = (sent: number) => {
    if (progress.push(sent) > 1) return;
    proxy.set("cut");
    setTimeout(() => proxy.set("up"), 300);
  };
  const file = new File([bytes], "報告.bin", { type: "application/octet-stream" });
  const { id } = await alice.client.upload({ to: bob.user }, file, { onProgress });
  assert.ok(progress.length > 1 && progress.at(-1) === bytes.length);
  await alice.client.send({ to: bob.user }, { attachments: [{ id }] });

  const kind = await eventually(() => bob.events[0]?.content?.kind ?? assert.fail("no message"));
  assert.ok(kind.$case === "message");
  assert.deepEqual(kind.value.attachments, [
    { id, name: file.name, contentType: file.type, size: 1_000_000n, sha256: "" },
  ]);
  await assertDownloads(bob, id, bytes);
  await assert.rejects(carol.client.link(id), { name: "LonglineError" });
});

test("an upload that is too large or aborted fails", async (t) => {
  const { client } = await App.logIn(t, server, unique("alice"));
  const tooLarge = new Blob([Buffer.alloc(MAX_BYTES + 1)]);
  await assert.rejects(client.upload({ to: "bob" }, tooLarge), { code: ErrorCode.TOO_LARGE });
  const abort = new AbortController();
  const options = { signal: abort.signal, onProgress: () => abort.abort() };
  await assert.rejects(client.upload({ to: "bob" }, new Blob([bytes]), options), { name: "AbortError" });
});

test("the stock tus client, interrupted and resumed, uploads the same bytes", async (t) => {
  const [alice, bob] = [await App.logIn(t, server, unique("alice")), await App.logIn(t, server, unique("bob"))];
  const options: UploadOptions = {
    endpoint: `${server.httpUrl}/files`,
    headers: { Authorization: `Bearer ${server.token(alice.user)}` },
    metadata: { to: bob.user, filename: "data.bin" },
    chunkSize: 300_000,
  };
  const uploadUrl = await new Promise<string>((resolve, onError) => {
    const onChunkComplete = () => void upload.abort().then(() => resolve(upload.url ?? ""));
    const upload: Upload = new Upload(bytes, { ...options, onChunkComplete, onError });
    upload.start();
  });
  const accepted: number[] = [];
  await new Promise((onSuccess, onError) => {
    const onChunkComplete = (_: number, total: number) => accepted.push(total);
    new Upload(bytes, { ...options, uploadUrl, onChunkComplete, onSuccess, onError }).start();
  });
  assert.deepEqual(accepted, [600_000, 900_000, 1_000_000]);

  const id = uploadUrl.split("/").at(-1) ?? "";
  await alice.client.send({ to: bob.user }, { attachments: [{ id }] });
  await assertDownloads(bob, id, bytes);
});
