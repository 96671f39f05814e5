import { ErrorCode, LonglineError, type Client, type Member } from "@longline/client";
import { Batcher } from "./batch.js";
import type { Conversations } from "./conversations.js";

/** A group's members, and for its admins those who have asked to join. */
export class Roster {
  members: Member[] = [];
  requests: Member[] = [];
  hasMore = false;

  #pages = 1;
  readonly #stale = new Batcher<"all">(1, () => this.#load());

  constructor(
    private readonly client: Client,
    readonly conversation: string,
    private readonly conversations: Conversations,
    private readonly changed: () => void,
  ) {
    this.refresh();
  }

  refresh(): void {
    this.#stale.want("all");
  }

  loadMore(): void {
    this.#pages++;
    this.refresh();
  }

  async #load(): Promise<void> {
    const { conversation } = this;
    const members = [];
    let cursor = "";
    for (let pages = 0; pages === 0 || (cursor && pages < this.#pages); pages++) {
      const page = await this.client.members(conversation, { cursor }).catch(noneIfRefused);
      members.push(...page.members);
      cursor = page.next;
    }
    this.requests = (await this.client.members(conversation, { joinRequests: true }).catch(noneIfRefused)).members;
    this.members = members;
    this.hasMore = cursor !== "";
    for (const member of members) this.conversations.noteReceipt({ conversation, ...member });
    this.changed();
  }
}

function noneIfRefused(error: unknown): { members: Member[]; next: string } {
  const refused = error instanceof LonglineError && [ErrorCode.FORBIDDEN, ErrorCode.NOT_A_MEMBER].includes(error.code);
  if (refused) return { members: [], next: "" };
  throw error;
}
