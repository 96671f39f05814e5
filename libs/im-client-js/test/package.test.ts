// The package as an app gets it: packed, and installed in a fresh project outside the checkout.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";
import { Server } from "./support/server.js";

const MAX_GZIPPED_BYTES = 30_000;
const sdk = join(import.meta.dirname, "..");
const project = mkdtempSync(join(tmpdir(), "longline-app-"));

async function run(cwd: string, program: string, ...args: string[]): Promise<string> {
  // npm's own variables would lead it back to the workspace.
  const env = { ...process.env, npm_config_local_prefix: undefined, npm_config_workspace: undefined };
  const failed = (error: unknown) => assert.fail(`${String(error)}\n${(error as { stdout: string }).stdout}`);
  return (await promisify(execFile)(program, args, { cwd, env }).catch(failed)).stdout.trim();
}

before(async () => {
  const tarball = (await run(sdk, "npm", "pack", "--silent", "--pack-destination", project)).split("\n").at(-1) ?? "";
  writeFileSync(join(project, "package.json"), JSON.stringify({ type: "module", private: true }));
  await run(project, "npm", "install", "--prefer-offline", "--no-audit", `./${tarball}`);
});
after(() => rmSync(project, { recursive: true }));

test("an app compiles against it in strict mode, and sends a message", async (t) => {
  const server = await Server.start();
  t.after(() => server.stop());
  const app = `
    import { Client, type Ack } from "@longline/client";
    const client = await Client.open({ url: "${server.wsUrl}", token: "${server.token("alice")}" });
    client.connect();
    const ack: Ack = await client.send({ to: "bob" }, "hello");
    console.log(ack.seq + 1n);
    await client.close();`;
  writeFileSync(join(project, "app.ts"), app);
  const tsc = join(sdk, "../../node_modules/.bin/tsc");
  await run(project, tsc, "--strict", "--module", "nodenext", "--target", "es2022", "app.ts");
  // This also shows that a closed client leaves nothing behind that keeps Node running.
  assert.equal(await run(project, "node", "app.js"), "2n");
});

test("all of it, bundled for a browser with its dependency, is at most 30 KB gzipped", async (t) => {
  const stdin = { contents: 'export * from "@longline/client"', resolveDir: project };
  const { outputFiles } = await build({ stdin, bundle: true, minify: true, format: "esm", write: false });
  const { length } = gzipSync(outputFiles[0]?.contents ?? assert.fail("no bundle"));
  t.diagnostic(`${length} bytes`);
  assert.ok(length <= MAX_GZIPPED_BYTES, `${length} bytes`);
});
