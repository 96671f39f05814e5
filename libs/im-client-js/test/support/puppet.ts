// A client in a process of its own, which a test can freeze or give a wrong clock.
// Arguments: URL, token, clock error in ms. It appends what it is sent over IPC, and reports its events.

import { Client } from "../../src/index.js";

const [url = "", token, clockErrorMs] = process.argv.slice(2);
const trueNow = Date.now;
Date.now = () => trueNow() + Number(clockErrorMs);

const client = await Client.open({ url, token });
client.on("event", (event) => process.send?.({ event }));
client.on("caughtUp", () => process.send?.({}));
process.on("message", (args: Parameters<Client["append"]>) => void client.append(...args));
client.connect();
