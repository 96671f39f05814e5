import type { ComponentChildren, ComponentProps } from "preact";
import { UserAvatar } from "./avatar.js";
import type { Scope } from "./scope.js";

interface Props extends Omit<Scope, "timeline"> {
  sender: string;
  /** It follows another from the same sender. */
  continues?: boolean;
  row?: ComponentProps<"article"> & Record<`data-${string}`, unknown>;
  children: ComponentChildren;
}

/** The frame of anything that someone says. */
export function Bubble({ chat, conversation, sender, continues, row, children }: Props) {
  const mine = sender === chat.me;
  const named = !mine && sender !== conversation.direct?.peer;
  return (
    <article class="message" data-mine={mine} data-continues={continues} {...row}>
      {named && <span class="gutter">{!continues && <UserAvatar chat={chat} user={sender} plain />}</span>}
      <div class="bubble">
        {named && !continues && <bdi class="clip sender">{chat.people.name(sender)}</bdi>}
        {children}
      </div>
    </article>
  );
}

/** What a user wrote, as text. Only http and https addresses become links, and each shows where it leads. */
export function Text({ text }: { text: string }) {
  const parts = text.split(/(\bhttps?:\/\/[\w\-.~:/?#@!$&*+,;=%]*[\w/=#-])/);
  return (
    <span class="text" dir="auto">
      {parts.map((part, index) =>
        index % 2 ? (
          <a key={index} href={part} target="_blank" rel="noopener noreferrer">
            {part}
          </a>
        ) : (
          part
        ),
      )}
    </span>
  );
}
