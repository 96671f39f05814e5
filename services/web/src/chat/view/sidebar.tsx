import { Relation, type Conversation } from "@longline/client";
import { useState } from "preact/hooks";
import { formatRecent } from "../../shared/format.js";
import { Icon, IconButton } from "../../shared/icon.js";
import type { Chat } from "../model/chat.js";
import { targetOf } from "../model/conversations.js";
import { summarize } from "../model/describe.js";
import { ConversationAvatar, UserAvatar } from "./avatar.js";
import type { DialogName } from "./dialogs.js";

interface Props {
  chat: Chat;
  list: Conversation[];
  onDialog: (name: DialogName) => void;
}

export function Sidebar({ chat, list, onDialog }: Props) {
  const [filter, setFilter] = useState("");
  const { conversations, people } = chat;
  const shown = list.filter((each) => chat.title(each).toLowerCase().includes(filter.toLowerCase()));
  const hasRequests = people.contacts.some(({ relation }) => relation === Relation.REQUEST_RECEIVED);
  return (
    <nav class="sidebar" aria-label="Conversations">
      <header class="bar">
        <h1 class="grow">Chats</h1>
        <IconButton icon="friends" label="Friends" data-dot={hasRequests} onClick={() => onDialog("friends")} />
        <IconButton icon="group" label="New group" onClick={() => onDialog("group")} />
        <IconButton icon="plus" label="New chat" onClick={() => onDialog("chat")} />
      </header>
      <div class="filter">
        <input
          type="search"
          placeholder="Filter by name"
          aria-label="Filter by name"
          onInput={(event) => setFilter(event.currentTarget.value)}
        />
      </div>
      <ul>
        {shown.map((conversation) => (
          <li key={conversation.conversation}>
            <Item chat={chat} conversation={conversation} />
          </li>
        ))}
        {shown.length === 0 && conversations.loaded && (
          <li class="empty muted">{filter ? "Nothing has that name." : "No conversations yet. Start one with +."}</li>
        )}
        {conversations.next && (
          <li class="empty">
            <button class="button small" onClick={() => chat.attempt(conversations.loadMore())}>
              Show more
            </button>
          </li>
        )}
      </ul>
      <button class="me row" aria-label="Your profile" onClick={() => onDialog("profile")}>
        <UserAvatar chat={chat} user={chat.me} />
        <bdi class="clip grow">{people.name(chat.me)}</bdi>
        <span class="muted">{chat.client.online ? "Connected" : chat.outage ? "Offline" : "Connecting…"}</span>
      </button>
    </nav>
  );
}

function Item({ chat, conversation }: { chat: Chat; conversation: Conversation }) {
  const { marks, mentioned, activeAt } = conversation;
  const unread = chat.conversations.unread(conversation);
  return (
    <button
      class="conversation"
      aria-current={conversation.conversation === chat.open?.conversation}
      onClick={() => chat.show(targetOf(conversation))}
    >
      <ConversationAvatar chat={chat} conversation={conversation} />
      <span class="grow">
        <span class="row">
          <bdi class="clip grow name">{chat.title(conversation)}</bdi>
          {activeAt > 0n && <time>{formatRecent(activeAt)}</time>}
        </span>
        <span class="row muted">
          <span class="clip grow">{previewOf(chat, conversation)}</span>
          {marks?.muted && <Icon name="muted" label="Muted" />}
          {marks?.pinned && <Icon name="pin" label="Pinned" />}
          {unread > 0 && (
            <span class="unread" data-muted={marks?.muted} role="img" aria-label={`${unread} unread`}>
              {mentioned && "@ "}
              {unread > 999 ? "999+" : unread}
            </span>
          )}
        </span>
      </span>
    </button>
  );
}

function previewOf(chat: Chat, { conversation, preview, group, direct }: Conversation): string {
  if (chat.activity.typing(conversation).length > 0) return "typing…";
  if (direct?.relation === Relation.REQUEST_RECEIVED) return "Wants to be your friend";
  if (preview?.content?.kind?.$case !== "message") return "No messages yet";
  const sender = preview.sender === chat.me ? "You: " : group ? `${chat.people.name(preview.sender)}: ` : "";
  return sender + summarize({ ...preview.content.kind.value, recalled: preview.recalled });
}
