// All that the page knows. The SDK's updates come in here; views read it, and are redrawn when it changes.

import { Conversation, directConversation, type Client, type Close, type Event, type Recovery } from "@longline/client";
import { explain } from "../../shared/format.js";
import { Activity } from "./activity.js";
import { Conversations } from "./conversations.js";
import { Outgoing } from "./outgoing.js";
import { People } from "./people.js";
import { Roster } from "./roster.js";
import { Timeline } from "./timeline.js";

/** How many conversations keep their messages in memory. */
const KEPT_TIMELINES = 20;
const FRAME_MS = 16;
const NOTICE_MS = 6000;

export class Chat {
  /** Set by the root view. */
  onChange: (() => void) | undefined;
  /** Why there is no connection. */
  outage: { close: Close; recovery: Recovery } | undefined;
  /** A passing line for the user: an action that failed, or a notice from the backend. */
  notice = "";
  /** What has been typed but not sent, by conversation. */
  readonly drafts = new Map<string, string>();

  readonly conversations: Conversations;
  readonly people: People;
  readonly activity: Activity;
  readonly outgoing: Outgoing;
  /** Of the open group. */
  roster: Roster | undefined;

  readonly #timelines = new Map<string, Timeline>();
  /** Stands for the open conversation while the server has not described it, or it does not exist yet. */
  #placeholder: Conversation | undefined;
  #redrawIsDue = false;
  #noticeTimer: number | undefined;

  constructor(
    readonly client: Client,
    maxUploadBytes: number,
  ) {
    this.conversations = new Conversations(client, this.changed);
    this.people = new People(client, this.changed);
    this.activity = new Activity(this.changed);
    this.outgoing = new Outgoing(client, maxUploadBytes, this.changed);

    client.on("connected", () => this.#connected());
    client.on("disconnected", (close, recovery) => {
      this.outage = { close, recovery };
      this.changed();
    });
    client.on("event", (event) => this.#apply(event));
    client.on("signal", (signal) => (signal.conversation ? this.activity.add(signal) : this.tell(signal.text)));
    client.on("reset", () => location.reload());

    const followVisibility = () => {
      client.setBackground(document.hidden);
      this.changed();
    };
    document.addEventListener("visibilitychange", followVisibility);
    addEventListener("hashchange", () => this.#followAddress());
    followVisibility();
    this.#followAddress();
  }

  /** Many changes make one redraw. Not on an animation frame: a hidden tab has none, and its title counts unread. */
  readonly changed = (): void => {
    if (this.#redrawIsDue) return;
    this.#redrawIsDue = true;
    setTimeout(() => {
      this.#redrawIsDue = false;
      this.onChange?.();
    }, FRAME_MS);
  };

  get me(): string {
    return this.client.user;
  }

  get open(): Conversation | undefined {
    return this.#placeholder && (this.conversations.get(this.#placeholder.conversation) ?? this.#placeholder);
  }

  /** The address holds the open conversation, so that reloading and going back work. */
  show(place?: { to: string } | { conversation: string }): void {
    location.hash = !place ? "" : "to" in place ? `@${encodeURIComponent(place.to)}` : place.conversation;
    this.#followAddress();
  }

  /** Starts loading it if need be. Clearing a conversation starts a new one. */
  timeline({ conversation: id, marks }: Conversation): Timeline {
    const cleared = marks?.cleared ?? 0n;
    const kept = this.#timelines.get(id);
    const timeline = kept?.cleared === cleared ? kept : new Timeline(this.client, id, cleared, this.changed);
    this.#timelines.delete(id);
    this.#timelines.set(id, timeline);
    for (const oldest of [...this.#timelines.keys()].slice(0, -KEPT_TIMELINES)) this.#timelines.delete(oldest);
    return timeline;
  }

  title({ direct, group }: Conversation): string {
    return direct ? this.people.name(direct.peer) : group?.profile?.name || "Group";
  }

  tell(notice: string): void {
    this.notice = notice;
    clearTimeout(this.#noticeTimer);
    if (notice) this.#noticeTimer = window.setTimeout(() => this.tell(""), NOTICE_MS);
    this.changed();
  }

  /** For an action whose success shows by itself. */
  attempt(action: Promise<unknown>): void {
    action.catch((error: unknown) => this.tell(explain(error)));
  }

  #followAddress(): void {
    const place = location.hash.slice(1);
    const peer = place.startsWith("@") && this.me ? new URLSearchParams(`peer=${place.slice(1)}`).get("peer") : null;
    const conversation = peer ? directConversation(this.me, peer) : /^[0-9a-f]{32}$/.exec(place)?.[0];
    if (conversation === this.#placeholder?.conversation) return;
    this.#placeholder = conversation
      ? Conversation.create({ conversation, direct: peer ? { peer } : undefined })
      : undefined;
    this.roster =
      conversation && !peer ? new Roster(this.client, conversation, this.conversations, this.changed) : undefined;
    if (conversation) this.conversations.refresh(conversation);
    this.onChange?.();
  }

  #connected(): void {
    this.outage = undefined;
    this.roster?.refresh();
    this.#followAddress();
    for (const timeline of this.#timelines.values()) timeline.retry();
    this.changed();
  }

  #apply(event: Event): void {
    const kind = event.content?.kind;
    // Joining again can uncover events that were withheld.
    if (kind?.$case === "membersAdded" && kind.value.users.includes(this.me))
      this.#timelines.delete(event.conversation);
    this.#timelines.get(event.conversation)?.add(event);
    this.activity.end(event);
    const isTalk = ["message", "edit", "recall", "reaction"].includes(kind?.$case ?? "");
    if (!isTalk && event.conversation === this.roster?.conversation) this.roster.refresh();
    this.changed();
  }
}
