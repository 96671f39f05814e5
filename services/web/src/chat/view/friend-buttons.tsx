import { FriendAction, Relation } from "@longline/client";
import type { Chat } from "../model/chat.js";

const CHOICES: Partial<Record<Relation, Record<string, FriendAction>>> = {
  [Relation.FRIEND]: { Unfriend: FriendAction.REMOVE },
  [Relation.REQUEST_SENT]: { "Withdraw request": FriendAction.REMOVE },
  [Relation.REQUEST_RECEIVED]: { Accept: FriendAction.ACCEPT, Decline: FriendAction.DECLINE },
};

/** What the user can do next about a friendship. */
export function FriendButtons({ chat, user, relation }: { chat: Chat; user: string; relation: Relation }) {
  return (
    <>
      {Object.entries(CHOICES[relation] ?? { "Add friend": FriendAction.REQUEST }).map(([label, action]) => (
        <button key={label} class="button small" onClick={() => chat.attempt(chat.client.friendship(user, action))}>
          {label}
        </button>
      ))}
    </>
  );
}
