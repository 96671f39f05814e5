import { Relation, type Conversation } from "@longline/client";
import { useEffect, useState } from "preact/hooks";
import { formatDateTime, plural } from "../../shared/format.js";
import { IconButton } from "../../shared/icon.js";
import type { Chat } from "../model/chat.js";
import { whyReadOnly } from "../model/conversations.js";
import { ConversationAvatar } from "./avatar.js";
import { Composer, sendFiles, type Intent } from "./composer.js";
import { FriendButtons } from "./friend-buttons.js";
import { MessageList } from "./message-list.js";

export function Thread({
  chat,
  conversation,
  onDetails,
}: {
  chat: Chat;
  conversation: Conversation;
  onDetails: () => void;
}) {
  const [intent, setIntent] = useState<Intent>();
  /** Counts the user's sends, each of which takes the list to its end. */
  const [sends, setSends] = useState(0);
  const { direct } = conversation;
  const timeline = chat.timeline(conversation);
  const readOnly = whyReadOnly(conversation);
  const scope = { chat, conversation, timeline };
  useEffect(() => direct && chat.people.refresh(direct.peer), [chat, direct?.peer]);

  const onDrop = (event: DragEvent) => {
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    if (!readOnly) sendFiles(scope, event.dataTransfer.files);
    setSends(sends + 1);
  };
  return (
    <main class="thread" onDragOver={(event) => event.preventDefault()} onDrop={onDrop}>
      <header class="bar">
        <IconButton icon="back" label="Back" class="icon-button back" onClick={() => chat.show()} />
        <ConversationAvatar chat={chat} conversation={conversation} />
        <div class="grow">
          <h2 class="clip">
            <bdi>{chat.title(conversation)}</bdi>
          </h2>
          <p class="clip muted">{subtitleOf(chat, conversation)}</p>
        </div>
        <IconButton icon="info" label="Details" onClick={onDetails} />
      </header>
      {direct?.relation === Relation.REQUEST_RECEIVED && (
        <div class="banner request">
          Wants to be your friend
          <FriendButtons chat={chat} user={direct.peer} relation={direct.relation} />
        </div>
      )}
      <MessageList {...scope} sends={sends} onIntent={setIntent} />
      {readOnly ? (
        <p class="read-only muted">{readOnly}</p>
      ) : (
        <Composer {...scope} intent={intent} onIntent={setIntent} onSent={() => setSends(sends + 1)} />
      )}
    </main>
  );
}

function subtitleOf({ activity, people, me }: Chat, { conversation, direct, group }: Conversation): string {
  const typing = activity
    .typing(conversation)
    .filter((user) => user !== me)
    .map((user) => people.name(user));
  if (typing.length > 0) return direct ? "typing…" : `${typing.join(", ")} ${typing.length > 1 ? "are" : "is"} typing…`;
  if (!direct) return group?.memberCount ? plural(group.memberCount, "member") : "";
  const presence = people.presence(direct.peer);
  if (!presence) return "";
  return presence.online ? "Online" : presence.lastSeen ? `Last seen ${formatDateTime(presence.lastSeen)}` : "Offline";
}
