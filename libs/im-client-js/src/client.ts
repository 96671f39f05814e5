// What the app holds. Each method queues its request when it is called, so requests keep the order of the calls.

import { LonglineError } from "./errors.js";
import { command, query, unwrap, type Init, type QueryKind, type ReplyCase, type ReplyOf } from "./frames.js";
import type * as events from "./gen/longline/v1/events.js";
import { ErrorCode } from "./gen/longline/v1/frames.js";
import type * as requests from "./gen/longline/v1/requests.js";
import { Send, type Ack } from "./gen/longline/v1/requests.js";
import type { Conversation, Marks, Signal, UserProfile } from "./gen/longline/v1/state.js";
import { randomId } from "./ids.js";
import type { Listener, Updates } from "./inbox.js";
import type { Options } from "./options.js";
import { Session } from "./session.js";
import { Upload, type UploadOptions } from "./upload.js";

/** The direct conversation with a user, which need not exist yet, or any conversation by its id. */
export type Target = { to: string } | { conversation: string };

type Addressed<Request> = Omit<Init<Request>, "conversation" | "to">;
type ContentKind = NonNullable<Init<events.Content>["kind"]>;
export type MessageInit = Init<events.Message>;

export interface SendOptions {
  /** The same id in the same conversation gives the first ack again. Default: a random one. */
  clientMsgId?: string;
}

export class Client {
  readonly #session: Session;
  readonly #httpUrl: string | undefined;

  private constructor(session: Session, options: Options) {
    this.#session = session;
    this.#httpUrl = options.httpUrl ?? (globalThis as { location?: Location }).location?.origin;
  }

  /** Reads the storage. Add listeners, then call `connect`. */
  static async open(options: Options): Promise<Client> {
    return new Client(new Session(options, new Map(await options.storage?.load())), options);
  }

  /** Empty until the first login with this storage. */
  get user(): string {
    return this.#session.identity.user;
  }

  get device(): string {
    return this.#session.identity.device;
  }

  get online(): boolean {
    return this.#session.link !== undefined;
  }

  /** The sends that have no ack yet, oldest first. After `open`: those restored from storage. */
  get unsent(): Send[] {
    return this.#session.outbox.unsent;
  }

  /**
   * Returns a function that removes the listener. Updates come one at a time, and a listener's promise is awaited.
   * An event counts as handed over once its listeners have finished, so one that is cut short by a crash comes again.
   */
  on<Name extends keyof Updates>(name: Name, listener: Listener<Name>): () => void {
    return this.#session.inbox.on(name, listener);
  }

  /** Connects now, and stays connected. Call it again after a "stay-away" close, or when the network is back. */
  connect(): void {
    this.#session.connection.connect();
  }

  /** Saves and disconnects for good. Unacked sends reject, and stay in the storage. */
  close(): Promise<void> {
    return this.#session.close();
  }

  /** Takes effect on the open connection, or ends the wait for a token. */
  setToken(token: string): void {
    this.#session.tokens.set(token);
  }

  /** While true, the backend is still asked to notify the user of what this device receives. */
  setBackground(background: boolean): void {
    this.#session.receipts.background = background;
  }

  /** Appends any event. It is sent again until the server has stored or refused it. */
  append(target: Target, kind: ContentKind, { clientMsgId }: SendOptions = {}): Promise<Ack> {
    const send = Send.create({ ...addressOf(target), clientMsgId: clientMsgId ?? randomId(), content: { kind } });
    return this.#session.outbox.push(send, clientMsgId !== undefined);
  }

  send(target: Target, message: string | MessageInit, options?: SendOptions): Promise<Ack> {
    const value = typeof message === "string" ? { text: message } : message;
    return this.append(target, { $case: "message", value }, options);
  }

  edit(target: Target, seq: bigint, body: string | Omit<Init<events.Edit>, "target">): Promise<Ack> {
    const value = { ...(typeof body === "string" ? { text: body } : body), target: seq };
    return this.append(target, { $case: "edit", value });
  }

  recall(target: Target, seq: bigint): Promise<Ack> {
    return this.append(target, { $case: "recall", value: { target: seq } });
  }

  react(target: Target, seq: bigint, emoji: string, { remove = false } = {}): Promise<Ack> {
    return this.append(target, { $case: "reaction", value: { target: seq, emoji, remove } });
  }

  friendship(user: string, action: events.FriendAction, note = ""): Promise<Ack> {
    return this.append({ to: user }, { $case: "friendship", value: { action, note } });
  }

  /** The ack names the new conversation. */
  createGroup(group: Init<events.GroupCreated>, options?: SendOptions): Promise<Ack> {
    return this.append({ conversation: "" }, { $case: "groupCreated", value: group }, options);
  }

  updateGroup(conversation: string, changes: Init<events.GroupUpdated>): Promise<Ack> {
    return this.append({ conversation }, { $case: "groupUpdated", value: changes });
  }

  dissolveGroup(conversation: string): Promise<Ack> {
    return this.append({ conversation }, { $case: "groupDissolved", value: {} });
  }

  /** Also grants join requests. */
  addMembers(conversation: string, users: string[]): Promise<Ack> {
    return this.append({ conversation }, { $case: "membersAdded", value: { users } });
  }

  /** Removing oneself is leaving. */
  removeMembers(conversation: string, users: string[]): Promise<Ack> {
    return this.append({ conversation }, { $case: "membersRemoved", value: { users } });
  }

  setRole(conversation: string, user: string, role: events.Role): Promise<Ack> {
    return this.append({ conversation }, { $case: "roleChanged", value: { user, role } });
  }

  silenceMember(conversation: string, user: string, silenced: boolean): Promise<Ack> {
    return this.append({ conversation }, { $case: "memberSilenced", value: { user, silenced } });
  }

  requestJoin(conversation: string, note = ""): Promise<Ack> {
    return this.append({ conversation }, { $case: "joinRequested", value: { note } });
  }

  /** Declining oneself withdraws the request. */
  declineJoin(conversation: string, users: string[]): Promise<Ack> {
    return this.append({ conversation }, { $case: "joinDeclined", value: { users } });
  }

  /** Clears unread up to `seq`, on all of the user's devices. It is kept until the server has it. */
  markRead(conversation: string, seq: bigint): void {
    this.#session.receipts.read(conversation, seq);
  }

  /** Pins, mutes, clears or blocks, or moves a cursor and waits for that. */
  async mark(target: Target, mark: Addressed<requests.Mark>): Promise<Marks> {
    const body = command({ $case: "mark", value: { ...mark, ...addressOf(target) } });
    return unwrap(await this.#session.lanes.commands.call(body), "marks");
  }

  async setProfile(profile: Init<events.Profile>): Promise<void> {
    await this.#session.lanes.commands.call(command({ $case: "setProfile", value: profile }));
  }

  /** Never stored, and not retried: it fails at once while the client is offline. */
  async signal(target: Target, signal: Addressed<Signal>): Promise<void> {
    await this.#session.requestNow({ $case: "signal", value: { ...signal, ...addressOf(target) } });
  }

  /** Receivers show it for 5 s, so call it every 3 s or so. */
  typing(target: Target): void {
    this.signal(target, { type: "typing" }).catch(() => undefined);
  }

  history(conversation: string, range: Addressed<requests.History> = {}): Promise<requests.Page> {
    return this.#query({ $case: "history", value: { ...range, conversation } }, "page");
  }

  /** Newest first. */
  conversations(filter: Init<requests.ListConversations> = {}): Promise<requests.Conversations> {
    return this.#query({ $case: "listConversations", value: filter }, "conversations");
  }

  /** At most 50. Those that the user has no part in are left out. */
  async getConversations(conversations: string[]): Promise<Conversation[]> {
    return (await this.#query({ $case: "getConversations", value: { conversations } }, "conversations")).conversations;
  }

  /** Also who has read a message, and who has asked to join. */
  members(conversation: string, filter: Addressed<requests.ListMembers> = {}): Promise<requests.Members> {
    return this.#query({ $case: "listMembers", value: { ...filter, conversation } }, "members");
  }

  contacts(page: Init<requests.ListContacts> = {}): Promise<requests.Contacts> {
    return this.#query({ $case: "listContacts", value: page }, "contacts");
  }

  /** At most 100. */
  async profiles(users: string[]): Promise<UserProfile[]> {
    return (await this.#query({ $case: "getProfiles", value: { users } }, "profiles")).profiles;
  }

  /** Replaces the users whose presence is reported, across reconnects. Gives those who may be watched. */
  async watch(users: string[]): Promise<string[]> {
    return unwrap(await this.#session.watch([...users]), "watching").users;
  }

  /** Resolves to what goes into the `attachments` of one message to the same target. */
  async upload(target: Target, file: Blob, options: UploadOptions = {}): Promise<{ id: string }> {
    const upload = new Upload(this.#resolve("/files"), this.#session.tokens, file, options);
    return { id: await upload.run(addressOf(target)) };
  }

  /** A short-lived, absolute URL that downloads an attachment. */
  async link(file: string): Promise<requests.Link> {
    const link = await this.#query({ $case: "getLink", value: { file } }, "link");
    return { ...link, url: this.#resolve(link.url).href };
  }

  async #query<Case extends ReplyCase>(kind: QueryKind, expected: Case): Promise<ReplyOf<Case>> {
    return unwrap(await this.#session.lanes.queries.call(query(kind)), expected);
  }

  /** Keeps any path that the public address has, for a server behind a prefix. */
  #resolve(url: string): URL {
    if (!url.startsWith("/")) return new URL(url);
    if (this.#httpUrl) return new URL(this.#httpUrl.replace(/\/$/, "") + url);
    throw new LonglineError(ErrorCode.INVALID, "attachments need the httpUrl option");
  }
}

/** Takes the address alone, so that an event or an ack can serve as a target. */
function addressOf(target: Target): Target {
  return "to" in target && target.to
    ? { to: target.to }
    : { conversation: "conversation" in target ? target.conversation : "" };
}
