import type { Event } from "@longline/client";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { explain } from "../../shared/format.js";
import { Icon, IconButton } from "../../shared/icon.js";
import { isAdmin, targetOf } from "../model/conversations.js";
import { summarize } from "../model/describe.js";
import type { Scope } from "./scope.js";

/** What the text being written is for, if it is not a plain message. */
export interface Intent {
  to: "reply" | "edit";
  event: Event;
}

interface Props extends Scope {
  intent: Intent | undefined;
  onIntent: (intent: Intent | undefined) => void;
  onSent: () => void;
}

const TYPING_EVERY_MS = 3000;

export function sendFiles({ chat, conversation }: Scope, files: FileList | null): void {
  for (const file of files ?? []) chat.outgoing.send(conversation, {}, file);
}

export function Composer({ intent, onIntent, onSent, ...scope }: Props) {
  const { chat, conversation, timeline } = scope;
  const id = conversation.conversation;
  const input = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  const typedAt = useRef(-Infinity);
  const [isEmpty, setEmpty] = useState(true);
  const editing = intent?.to === "edit" ? intent.event : undefined;
  const subject = intent && timeline.body(intent.event);

  // The field keeps its own value: writing to it on a redraw would break an input method's composition.
  const fit = (text?: string) => {
    const field = input.current;
    if (!field) return;
    if (text !== undefined) field.value = text;
    field.style.height = "auto";
    field.style.height = `${field.scrollHeight}px`;
    setEmpty(field.value.trim() === "");
  };
  useLayoutEffect(() => fit(editing ? subject?.text : (chat.drafts.get(id) ?? "")), [editing]);
  useLayoutEffect(() => {
    // On a phone, opening a conversation must not bring up the keyboard.
    if (intent || matchMedia("(pointer: fine)").matches) input.current?.focus();
  }, [intent]);

  const submit = () => {
    const text = input.current?.value.trim();
    if (!text) return;
    if (editing) {
      chat.client.edit(targetOf(conversation), editing.seq, text).catch((error: unknown) => {
        chat.tell(`Not edited. ${explain(error)}`);
      });
    } else {
      chat.outgoing.send(conversation, { text, replyTo: intent?.event.seq, ...mentionsIn(text, scope) });
      chat.drafts.delete(id);
      typedAt.current = -Infinity;
      fit("");
      onSent();
    }
    onIntent(undefined);
    input.current?.focus();
  };

  const onInput = () => {
    fit();
    if (editing) return;
    chat.drafts.set(id, input.current?.value ?? "");
    if (performance.now() - typedAt.current < TYPING_EVERY_MS) return;
    typedAt.current = performance.now();
    chat.client.typing(targetOf(conversation));
  };

  const onKeyDown = (key: KeyboardEvent) => {
    // These keys belong to the input method. Safari sends the Enter that ends a composition after its end, as 229.
    // eslint-disable-next-line @typescript-eslint/no-deprecated
    if (key.isComposing || key.keyCode === 229) return;
    if (key.key === "Enter" && !key.shiftKey) {
      key.preventDefault();
      submit();
    } else if (key.key === "Escape") {
      onIntent(undefined);
    } else if (key.key === "ArrowUp" && !key.altKey && isEmpty && !intent) {
      const event = timeline.rows.findLast((row) => row.sender === chat.me && timeline.body(row)?.text);
      if (event) onIntent({ to: "edit", event });
      key.preventDefault();
    }
  };

  const attach = (files: FileList | null) => {
    sendFiles(scope, files);
    onSent();
  };
  const onPaste = (paste: ClipboardEvent) => {
    const data = paste.clipboardData;
    // Office programs put a picture of the text beside the text.
    if (!data?.files.length || data.types.includes("text/rtf")) return;
    paste.preventDefault();
    attach(data.files);
  };

  return (
    <footer class="composer">
      {subject && (
        <div class="intent row">
          <Icon name={intent.to} />
          <span class="grow">
            <b class="clip">{editing ? "Editing" : `Replying to ${chat.people.name(intent.event.sender)}`}</b>
            <span class="clip muted">{summarize(subject)}</span>
          </span>
          <IconButton icon="close" label="Cancel" onClick={() => onIntent(undefined)} />
        </div>
      )}
      <div class="row bottom">
        <IconButton icon="attach" label="Attach files" onClick={() => picker.current?.click()} />
        <input
          ref={picker}
          type="file"
          multiple
          hidden
          onChange={({ currentTarget }) => {
            attach(currentTarget.files);
            currentTarget.value = "";
          }}
        />
        <textarea
          ref={input}
          rows={1}
          dir="auto"
          aria-label="Message"
          placeholder="Write a message"
          enterkeyhint="send"
          onInput={onInput}
          onKeyDown={onKeyDown}
          onPaste={onPaste}
        />
        <IconButton
          icon={editing ? "check" : "send"}
          label="Send"
          class="icon-button send"
          disabled={isEmpty}
          onClick={submit}
        />
      </div>
    </footer>
  );
}

/** `@id` mentions a member, and an admin's `@all` everyone. */
function mentionsIn(text: string, { chat, conversation }: Scope) {
  const words = new Set(Array.from(text.matchAll(/(?<!\w)@(\S+?)\p{P}*(?=\s|$)/gu), ([, word]) => word));
  const mentions = chat.roster?.members.map(({ user }) => user).filter((user) => words.has(user));
  return { mentions: mentions?.slice(0, 50), mentionAll: words.has("all") && isAdmin(conversation) };
}
