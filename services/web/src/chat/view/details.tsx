import { Standing, type Conversation } from "@longline/client";
import { ConfirmButton } from "../../shared/dialog.js";
import { IconButton } from "../../shared/icon.js";
import type { Chat } from "../model/chat.js";
import { targetOf } from "../model/conversations.js";
import { ConversationAvatar } from "./avatar.js";
import { FriendButtons } from "./friend-buttons.js";
import { GroupDetails } from "./group-details.js";
import { Toggle } from "./toggle.js";

export function Details({
  chat,
  conversation,
  onClose,
}: {
  chat: Chat;
  conversation: Conversation;
  onClose: () => void;
}) {
  const { direct, group, marks, lastSeq, conversation: id } = conversation;
  const mark = async (change: Parameters<Chat["client"]["mark"]>[1]) => {
    await chat.client.mark(targetOf(conversation), change);
    chat.conversations.refresh(id);
    if (change.blocked !== undefined) chat.people.refreshContacts();
  };
  return (
    <aside class="details" aria-label="Details">
      <header class="bar">
        <h2 class="grow">Details</h2>
        <IconButton icon="close" label="Close details" onClick={onClose} />
      </header>
      <div class="sections">
        <section class="identity">
          <ConversationAvatar chat={chat} conversation={conversation} />
          <h2 dir="auto">{chat.title(conversation)}</h2>
          {direct?.peer !== chat.title(conversation) && <code class="muted">{direct?.peer ?? id}</code>}
          <div class="row">
            {direct && <FriendButtons chat={chat} user={direct.peer} relation={direct.relation} />}
            {group?.standing === Standing.JOIN_REQUESTED && (
              <button class="button small" onClick={() => chat.attempt(chat.client.declineJoin(id, [chat.me]))}>
                Withdraw request
              </button>
            )}
          </div>
        </section>
        <section>
          <Toggle label="Pin to the top" on={marks?.pinned} set={(pinned) => chat.attempt(mark({ pinned }))} />
          <Toggle label="Mute" on={marks?.muted} set={(muted) => chat.attempt(mark({ muted }))} />
          {direct && <Toggle label="Block" on={marks?.blocked} set={(blocked) => chat.attempt(mark({ blocked }))} />}
          <div>
            <ConfirmButton
              label="Clear history"
              warning="The messages so far disappear from all your devices. Others keep theirs."
              action={() => mark({ cleared: lastSeq })}
            />
          </div>
        </section>
        {group?.standing === Standing.MEMBER && !group.dissolved && chat.roster && (
          <GroupDetails chat={chat} group={group} roster={chat.roster} />
        )}
      </div>
    </aside>
  );
}
