// Each tab is a device of its own, with its login and the SDK's state in sessionStorage.

import { Client, webStorage } from "@longline/client";
import { Chat } from "./model/chat.js";

export interface Config {
  ws_url: string;
  dev: boolean;
  max_upload_bytes: number;
}

/** A name works only under `longline dev`. */
export type Credentials = { name: string } | { token: string };

const KEY = "credentials";

async function fetchJson<Answer>(url: string, init?: RequestInit): Promise<Answer> {
  const response = await fetch(url, init);
  if (response.ok) return (await response.json()) as Answer;
  const { message } = (await response.json().catch(() => ({}))) as { message?: string };
  throw new Error(message ?? `the server answered ${response.status}`);
}

export const loadConfig = () => fetchJson<Config>("config.json");

async function devToken(user: string): Promise<string> {
  const init = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify({ user }) };
  return (await fetchJson<{ token: string }>("dev/token", init)).token;
}

async function start(config: Config, credentials: Credentials, token?: string): Promise<Chat> {
  const client = await Client.open({
    url: config.ws_url,
    httpUrl: new URL(".", location.href).href,
    storage: webStorage(sessionStorage, "chat"),
    // What came before is read from history, as the user scrolls to it.
    start: "now",
    ...("name" in credentials ? { token, getToken: () => devToken(credentials.name) } : credentials),
  });
  const chat = new Chat(client, config.max_upload_bytes);
  client.connect();
  return chat;
}

/** Goes on after a reload, also while the gateway cannot be reached. */
export async function resume(config: Config): Promise<Chat | undefined> {
  const saved = JSON.parse(sessionStorage.getItem(KEY) ?? "null") as Credentials | null;
  return saved && (config.dev || "token" in saved) ? start(config, saved) : undefined;
}

/** Fails with the server's reason unless the first login works. */
export async function signIn(config: Config, credentials: Credentials): Promise<Chat> {
  sessionStorage.clear();
  const chat = await start(config, credentials, "name" in credentials ? await devToken(credentials.name) : undefined);
  const refusal = await new Promise<string | undefined>((resolve) => {
    chat.client.on("connected", () => resolve(undefined));
    chat.client.on("disconnected", (close) => resolve(close.message));
  });
  if (refusal !== undefined) {
    await chat.client.close();
    throw new Error(refusal || "the login was refused");
  }
  sessionStorage.setItem(KEY, JSON.stringify(credentials));
  return chat;
}

export function replaceToken(client: Client, token: string): void {
  sessionStorage.setItem(KEY, JSON.stringify({ token }));
  client.setToken(token);
}

export async function signOut(client: Client): Promise<void> {
  await client.close();
  sessionStorage.clear();
  location.replace(location.pathname);
}
