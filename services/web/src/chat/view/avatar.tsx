import type { Conversation } from "@longline/client";
import type { ComponentChildren } from "preact";
import type { Chat } from "../model/chat.js";

interface Props {
  id: string;
  name: string;
  online?: boolean | undefined;
  group?: boolean;
}

/** An initial on a colour that follows from the id. Profiles' pictures are on other origins, which the page never loads. */
function Avatar({ id, name, online, group }: Props) {
  const hue = Array.from(id).reduce((sum, letter) => (sum * 47 + (letter.codePointAt(0) ?? 0) * 13) % 360, 0);
  const initial = /[\p{L}\p{N}\p{Extended_Pictographic}]/u.exec(name)?.[0] ?? "?";
  return (
    <span class={group ? "avatar group" : "avatar"} style={{ "--hue": hue }}>
      <span aria-hidden>{initial.toUpperCase()}</span>
      {online && <span class="online" role="img" aria-label="Online" />}
    </span>
  );
}

export function UserAvatar({ chat: { people }, user, plain }: { chat: Chat; user: string; plain?: boolean }) {
  return <Avatar id={user} name={people.name(user)} online={!plain && people.presence(user)?.online} />;
}

export function ConversationAvatar({ chat, conversation }: { chat: Chat; conversation: Conversation }) {
  if (conversation.direct) return <UserAvatar chat={chat} user={conversation.direct.peer} />;
  return <Avatar id={conversation.conversation} name={chat.title(conversation)} group />;
}

/** A line in a list of people. Anyone can take any name, so the id is shown beside it. */
export function Person({ chat, user, children }: { chat: Chat; user: string; children?: ComponentChildren }) {
  const name = chat.people.name(user);
  return (
    <div class="person row">
      <UserAvatar chat={chat} user={user} />
      <span class="grow">
        <bdi class="clip">{name}</bdi>
        {name !== user && <bdi class="clip muted">{user}</bdi>}
      </span>
      {children}
    </div>
  );
}
