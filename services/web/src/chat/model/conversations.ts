// The conversation list. Unread counts and previews are the server's: each event has its conversation read again.

import {
  Role,
  Standing,
  type Client,
  type Conversation,
  type Marks,
  type Receipt,
  type Target,
} from "@longline/client";
import { Batcher } from "./batch.js";

export type Progress = "sent" | "delivered" | "read";

/** The least time between two reads of the list's changes, however busy the conversations are. */
const PACE_MS = 100;

export const targetOf = ({ conversation, direct }: Conversation): Target =>
  direct ? { to: direct.peer } : { conversation };

export const isAdmin = ({ group }: Conversation) => (group?.role ?? Role.UNSPECIFIED) >= Role.ADMIN;

/** Why the user cannot write there, if they cannot. */
export function whyReadOnly(conversation: Conversation): string | undefined {
  const { group, marks } = conversation;
  if (marks?.blocked) return "You have blocked this person.";
  if (!group) return undefined;
  if (group.standing === Standing.JOIN_REQUESTED) return "You have asked to join. An admin has yet to answer.";
  if (group.standing !== Standing.MEMBER) return "You are not a member of this group.";
  if (group.dissolved) return "This group has been dissolved.";
  if (group.frozen) return "This group is frozen.";
  if (group.memberSilenced) return "An admin has muted you.";
  return group.silenced && !isAdmin(conversation) ? "Only admins can write here." : undefined;
}

export class Conversations {
  loaded = false;
  /** The cursor of the list's next page, if it has one. */
  next = "";

  readonly #all = new Map<string, Conversation>();
  /** By conversation, then by member. */
  readonly #receipts = new Map<string, Map<string, Receipt>>();
  readonly #readHere = new Map<string, bigint>();
  readonly #stale = new Batcher<string>(50, async (ids) => {
    for (const conversation of await this.client.getConversations(ids)) this.#put(conversation);
    await new Promise((resolve) => setTimeout(resolve, PACE_MS));
  });

  constructor(
    private readonly client: Client,
    private readonly changed: () => void,
  ) {
    client.on("conversation", (conversation) => this.#put(conversation));
    client.on("event", (event) => this.refresh(event.conversation));
    client.on("marks", (marks) => this.#marked(marks));
    client.on("receipt", (receipt) => this.noteReceipt(receipt));
    client.on("connected", () => {
      this.#stale.flush();
      // If this fails, the next connection tries again.
      if (!this.loaded) this.#loadFirst().catch(() => undefined);
    });
  }

  /** Pinned ones first, then the newest. */
  get sorted(): Conversation[] {
    const pinned = (conversation: Conversation) => Number(conversation.marks?.pinned ?? false);
    return [...this.#all.values()].sort((a, b) => pinned(b) - pinned(a) || Number(b.activeAt - a.activeAt));
  }

  get(id: string): Conversation | undefined {
    return this.#all.get(id);
  }

  refresh(id: string): void {
    this.#stale.want(id);
  }

  async loadMore(): Promise<void> {
    const page = await this.client.conversations({ cursor: this.next });
    for (const conversation of page.conversations) this.#put(conversation);
    this.next = page.next;
    this.loaded = true;
    this.changed();
  }

  /** 0 as soon as the user has seen the last message, without waiting for the server to agree. */
  unread({ conversation, unread, preview }: Conversation): number {
    return preview && (this.#readHere.get(conversation) ?? 0n) >= preview.seq ? 0 : Number(unread);
  }

  markRead(id: string, seq: bigint): void {
    if (seq <= (this.#readHere.get(id) ?? this.#all.get(id)?.marks?.read ?? 0n)) return;
    this.#readHere.set(id, seq);
    this.client.markRead(id, seq);
    this.changed();
  }

  /** How far the furthest other member has got with an event. */
  progress(id: string, seq: bigint): Progress {
    const receipts = [...(this.#receipts.get(id)?.values() ?? [])];
    if (receipts.some(({ read }) => read >= seq)) return "read";
    return receipts.some(({ delivered }) => delivered >= seq) ? "delivered" : "sent";
  }

  noteReceipt(receipt: Receipt): void {
    if (receipt.user === this.client.user) return;
    const members = this.#receipts.get(receipt.conversation) ?? new Map<string, Receipt>();
    const known = members.get(receipt.user) ?? receipt;
    const furthest = (cursor: "delivered" | "read") => (known[cursor] > receipt[cursor] ? known : receipt)[cursor];
    members.set(receipt.user, { ...receipt, delivered: furthest("delivered"), read: furthest("read") });
    this.#receipts.set(receipt.conversation, members);
    this.changed();
  }

  async #loadFirst(): Promise<void> {
    const pinned = await this.client.conversations({ pinned: true, limit: 200 });
    for (const conversation of pinned.conversations) this.#put(conversation);
    await this.loadMore();
  }

  #put(fresh: Conversation): void {
    const { conversation, direct } = fresh;
    const known = this.#all.get(conversation);
    // Answers can overtake each other and pushes.
    if (known && (known.lastSeq > fresh.lastSeq || revision(known) > revision(fresh))) this.refresh(conversation);
    this.#all.set(conversation, fresh);
    if (direct)
      this.noteReceipt({ conversation, user: direct.peer, delivered: direct.peerDelivered, read: direct.peerRead });
    this.changed();
  }

  #marked(marks: Marks): void {
    const known = this.#all.get(marks.conversation);
    if (known && revision(known) >= marks.revision) return;
    if (known?.marks?.read !== marks.read || known.marks.cleared !== marks.cleared) this.refresh(marks.conversation);
    if (known) known.marks = marks;
    this.changed();
  }
}

const revision = ({ marks }: Conversation) => marks?.revision ?? 0n;
