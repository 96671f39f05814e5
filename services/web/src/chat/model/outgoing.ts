// The user's messages that are not in the log yet: uploading, waiting for their ack, or refused.

import {
  directConversation,
  LonglineError,
  randomId,
  type Client,
  type Conversation,
  type MessageInit,
  type Target,
} from "@longline/client";
import { explain, formatBytes } from "../../shared/format.js";
import { targetOf } from "./conversations.js";

export interface Pending {
  clientMsgId: string;
  conversation: string;
  target: Target;
  message: MessageInit;
  upload?: { file: File; sent: number; abort: AbortController } | undefined;
  problem?: string | undefined;
}

export class Outgoing {
  readonly #pending = new Map<string, Pending>();

  constructor(
    private readonly client: Client,
    private readonly maxUploadBytes: number,
    private readonly changed: () => void,
  ) {
    for (const { clientMsgId, to, conversation, content } of client.unsent) {
      if (content?.kind?.$case !== "message") continue;
      this.#pending.set(clientMsgId, {
        clientMsgId,
        conversation: to ? directConversation(client.user, to) : conversation,
        target: to ? { to } : { conversation },
        message: content.kind.value,
      });
    }
    client.on("event", ({ sender, clientMsgId }) => sender === client.user && this.#pending.delete(clientMsgId));
    client.on("restored", ({ clientMsgId }, outcome) => {
      const pending = this.#pending.get(clientMsgId);
      if (pending && outcome instanceof LonglineError) pending.problem = explain(outcome);
      else this.#pending.delete(clientMsgId);
      changed();
    });
  }

  in(conversation: string): Pending[] {
    return [...this.#pending.values()].filter((pending) => pending.conversation === conversation);
  }

  send(to: Conversation, message: MessageInit, file?: File): void {
    const upload = file && { file, sent: 0, abort: new AbortController() };
    const pending = { clientMsgId: randomId(), conversation: to.conversation, target: targetOf(to), message, upload };
    this.#pending.set(pending.clientMsgId, pending);
    this.retry(pending);
  }

  retry(pending: Pending): void {
    pending.problem = undefined;
    this.changed();
    this.#deliver(pending).catch((error: unknown) => {
      pending.problem = explain(error);
      this.changed();
    });
  }

  discard({ clientMsgId, upload }: Pending): void {
    upload?.abort.abort();
    this.#pending.delete(clientMsgId);
    this.changed();
  }

  async #deliver(pending: Pending): Promise<void> {
    const { target, message, upload, clientMsgId } = pending;
    if (upload && !message.attachments) {
      if (upload.file.size > this.maxUploadBytes)
        throw new Error(`a file is at most ${formatBytes(this.maxUploadBytes)}`);
      const onProgress = (sent: number) => {
        upload.sent = sent;
        this.changed();
      };
      message.attachments = [
        await this.client.upload(target, upload.file, { onProgress, signal: upload.abort.signal }),
      ];
    }
    await this.client.send(target, message, { clientMsgId });
  }
}
