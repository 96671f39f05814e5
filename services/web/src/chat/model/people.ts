// Names, presence and friends.

import type { Client, Contact, Presence, Profile } from "@longline/client";
import { Batcher } from "./batch.js";

const MAX_WATCHED = 200;

export class People {
  contacts: Contact[] = [];

  readonly #profiles = new Map<string, Profile | undefined>();
  readonly #presence = new Map<string, Presence>();
  #watched = "";
  /** Those whom the server would not let us watch. Hearing from one of them may have changed that. */
  #refused = new Set<string>();
  readonly #unnamed = new Batcher<string>(100, async (users) => {
    for (const { user, profile } of await this.client.profiles(users)) this.#profiles.set(user, profile);
    this.changed();
  });
  readonly #staleContacts = new Batcher<"all">(1, async () => {
    const contacts = [];
    let cursor = "";
    do {
      const page = await this.client.contacts({ cursor, limit: 500 });
      contacts.push(...page.contacts);
      cursor = page.next;
    } while (cursor);
    this.contacts = contacts;
    this.changed();
  });

  constructor(
    private readonly client: Client,
    private readonly changed: () => void,
  ) {
    client.on("connected", () => {
      this.#unnamed.flush();
      this.refreshContacts();
    });
    client.on("disconnected", () => this.#presence.clear());
    client.on("profile", () => this.refresh(client.user));
    client.on("presence", (presence) => {
      this.#presence.set(presence.user, presence);
      changed();
    });
    client.on("event", ({ content, sender }) => {
      if (content?.kind?.$case === "friendship") this.refreshContacts();
      if (this.#refused.size > 0 && (sender === client.user || this.#refused.has(sender))) this.#watched = "";
    });
  }

  /** The id stands in until the profile is loaded, and for a user who has no name. */
  name(user: string): string {
    if (!user) return "System";
    if (!this.#profiles.has(user)) {
      this.#profiles.set(user, undefined);
      this.refresh(user);
    }
    return this.#profiles.get(user)?.name || user;
  }

  /** Profiles are not pushed, so views ask again when the user looks at someone. */
  refresh(user: string): void {
    this.#unnamed.want(user);
  }

  refreshContacts(): void {
    this.#staleContacts.want("all");
  }

  async rename(name: string): Promise<void> {
    const { user } = this.client;
    const [current] = await this.client.profiles([user]);
    await this.client.setProfile({ ...current?.profile, name });
    this.refresh(user);
  }

  presence(user: string): Presence | undefined {
    return this.#presence.get(user);
  }

  /** The most important come first. Asks the server only when the set has changed. */
  watch(wanted: string[]): void {
    const users = [...new Set(wanted)].slice(0, MAX_WATCHED).sort();
    if (users.join("\n") === this.#watched) return;
    this.#watched = users.join("\n");
    this.client.watch(users).then(
      (granted) => (this.#refused = new Set(users.filter((user) => !granted.includes(user)))),
      // Presence is an extra, which a server may have turned off.
      () => undefined,
    );
  }
}
