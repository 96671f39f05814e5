import { FriendAction, Relation } from "@longline/client";
import { Dialog } from "../../shared/dialog.js";
import { Field, Form } from "../../shared/form.js";
import { plural } from "../../shared/format.js";
import { signOut } from "../login.js";
import type { Chat } from "../model/chat.js";
import { Person } from "./avatar.js";
import { FriendButtons } from "./friend-buttons.js";

interface Props {
  chat: Chat;
  onClose: () => void;
}

type Fields = (name: string) => string;

/** Also at the commas of Chinese and Japanese keyboards. */
export const splitUsers = (text: string) => text.split(/\s*[,，、]\s*/).filter(Boolean);

function NewChat({ chat, onClose }: Props) {
  const start = (field: Fields) => {
    if (field("user") === chat.me) throw new Error("that is you");
    onClose();
    chat.show({ to: field("user") });
  };
  return (
    <Dialog title="New chat" onClose={onClose}>
      <Form submit="Start chat" action={start}>
        <Field label="User" name="user" placeholder="bob" required />
        <p class="muted">They need not be online: your messages wait for them.</p>
      </Form>
    </Dialog>
  );
}

function NewGroup({ chat, onClose }: Props) {
  const enter = ({ conversation }: { conversation: string }) => {
    onClose();
    chat.show({ conversation });
  };
  const create = (field: Fields) =>
    chat.client.createGroup({ profile: { name: field("name") }, members: splitUsers(field("members")) }).then(enter);
  return (
    <Dialog title="New group" onClose={onClose}>
      <Form submit="Create group" action={create}>
        <Field label="Group name" name="name" required />
        <Field label="Members" name="members" placeholder="bob, carol" />
      </Form>
      <hr />
      <Form submit="Ask to join" inline action={(field) => chat.client.requestJoin(field("id")).then(enter)}>
        <Field label="Or join one by its id" name="id" required />
      </Form>
    </Dialog>
  );
}

function Friends({ chat, onClose }: Props) {
  const { client, people } = chat;
  const write = (to: string) => {
    onClose();
    chat.show({ to });
  };
  return (
    <Dialog title="Friends" onClose={onClose}>
      <Form submit="Send request" inline action={(field) => client.friendship(field("user"), FriendAction.REQUEST)}>
        <Field label="Add a friend" name="user" placeholder="bob" required />
      </Form>
      <ul class="stack">
        {people.contacts.map(({ user, relation, blocked }) => (
          <li key={user}>
            <Person chat={chat} user={user}>
              {blocked ? (
                <span class="tag">Blocked</span>
              ) : (
                <FriendButtons chat={chat} user={user} relation={relation} />
              )}
              {(blocked || relation === Relation.FRIEND) && (
                <button class="button small" onClick={() => write(user)}>
                  Open chat
                </button>
              )}
            </Person>
          </li>
        ))}
        {people.contacts.length === 0 && <li class="muted">No friends or requests yet.</li>}
      </ul>
    </Dialog>
  );
}

function Profile({ chat, onClose }: Props) {
  const unsent = chat.client.unsent.length;
  return (
    <Dialog title="Your profile" onClose={onClose}>
      <Form submit="Save" action={(field) => chat.people.rename(field("name")).then(onClose)}>
        <Field label="Display name" name="name" defaultValue={chat.people.name(chat.me)} />
        <p class="muted">
          Others reach you as <code>{chat.me}</code>.
        </p>
      </Form>
      <button class="button danger" onClick={() => chat.attempt(signOut(chat.client))}>
        {unsent > 0 ? `Sign out and lose ${plural(unsent, "unsent message")}` : "Sign out"}
      </button>
    </Dialog>
  );
}

export const DIALOGS = { chat: NewChat, group: NewGroup, friends: Friends, profile: Profile };
export type DialogName = keyof typeof DIALOGS;
