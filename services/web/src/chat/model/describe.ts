// Events in words.

import { FriendAction, Role, type Event, type GroupUpdated, type MessageInit } from "@longline/client";
import { plural } from "../../shared/format.js";

/** A message in one line, for previews and quotes. */
export function summarize(message: MessageInit & { recalled?: boolean }): string {
  if (message.recalled) return "Message recalled";
  const files = message.attachments?.map(({ name }) => name || "File").join(", ");
  return message.text || files || (message.custom ? `App message (${message.custom.type ?? ""})` : "");
}

const FRIENDSHIP: Partial<Record<FriendAction, string>> = {
  [FriendAction.REQUEST]: "sent a friend request",
  [FriendAction.ACCEPT]: "accepted the friend request",
  [FriendAction.DECLINE]: "declined the friend request",
  [FriendAction.REMOVE]: "ended the friendship or withdrew the request",
};

const ROLES: Partial<Record<Role, string>> = {
  [Role.MEMBER]: "a member",
  [Role.ADMIN]: "an admin",
  [Role.OWNER]: "the owner",
};

function describeUpdate({ profile, silenced, frozen, joinable }: GroupUpdated): string {
  if (profile) return `renamed the group to “${profile.name}”`;
  if (frozen !== undefined) return frozen ? "froze the group" : "unfroze the group";
  if (silenced !== undefined) return silenced ? "let only admins write" : "let everyone write";
  if (joinable !== undefined)
    return joinable ? "opened the group to join requests" : "closed the group to join requests";
  return "changed the group's settings";
}

/** For the events that are not messages. */
export function describe({ sender, content }: Event, name: (user: string) => string): string {
  const who = name(sender);
  const list = (users: string[]) => (users.length > 5 ? plural(users.length, "member") : users.map(name).join(", "));
  const withNote = (text: string, note: string) => (note ? `${text}: “${note}”` : text);
  const kind = content?.kind;
  switch (kind?.$case) {
    case "friendship":
      return withNote(`${who} ${FRIENDSHIP[kind.value.action] ?? "changed the friendship"}`, kind.value.note);
    case "groupCreated":
      return `${who} created the group`;
    case "groupUpdated":
      return `${who} ${describeUpdate(kind.value)}`;
    case "groupDissolved":
      return `${who} dissolved the group`;
    case "membersAdded":
      return `${who} added ${list(kind.value.users)}`;
    case "membersRemoved":
      return kind.value.users[0] === sender ? `${who} left` : `${who} removed ${list(kind.value.users)}`;
    case "roleChanged":
      return `${who} made ${name(kind.value.user)} ${ROLES[kind.value.role] ?? "something new"}`;
    case "memberSilenced":
      return `${who} ${kind.value.silenced ? "muted" : "unmuted"} ${name(kind.value.user)}`;
    case "joinRequested":
      return `${who} asked to join`;
    case "joinDeclined":
      return kind.value.users[0] === sender
        ? `${who} no longer asks to join`
        : `${who} declined ${list(kind.value.users)}`;
    case "userErased":
      return `The account of ${kind.value.user} was deleted`;
    default:
      return "Something happened that this page cannot show";
  }
}
