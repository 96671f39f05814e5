import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { test } from "node:test";
import { directConversation } from "../src/index.js";
import { sha256 } from "../src/sha256.js";

test("SHA-256 agrees with Node's at every length around the block size", () => {
  for (let length = 0; length < 300; length++) {
    const input = randomBytes(length);
    assert.deepEqual(Buffer.from(sha256(input)), createHash("sha256").update(input).digest());
  }
});

test("a direct conversation's id is the one in the protocol", () => {
  assert.equal(directConversation("bob", "alice"), "633b607f9b50eb62f93c234f6217f02a");
});

test("users are ordered by their UTF-8 bytes, not by UTF-16", () => {
  const input = "\0\0\0\x06direct\0\0\0\x03～\0\0\0\x04😀";
  assert.equal(directConversation("😀", "～"), createHash("sha256").update(input).digest("hex").slice(0, 32));
});
