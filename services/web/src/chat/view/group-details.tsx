import { Role, type Group, type Member } from "@longline/client";
import { ConfirmButton } from "../../shared/dialog.js";
import { Field, Form } from "../../shared/form.js";
import { plural } from "../../shared/format.js";
import { Icon } from "../../shared/icon.js";
import type { Chat } from "../model/chat.js";
import type { Roster } from "../model/roster.js";
import { Person } from "./avatar.js";
import { splitUsers } from "./dialogs.js";
import { Toggle } from "./toggle.js";

interface Props {
  chat: Chat;
  group: Group;
  roster: Roster;
}

export function GroupDetails(props: Props) {
  const { chat, group, roster } = props;
  const { client } = chat;
  const id = roster.conversation;
  const isAdmin = group.role >= Role.ADMIN;
  return (
    <>
      {roster.requests.length > 0 && <JoinRequests {...props} />}
      <section>
        <h3>{plural(group.memberCount, "member")}</h3>
        {roster.members.map((member) => (
          <MemberRow key={member.user} {...props} member={member} />
        ))}
        {roster.hasMore && (
          <button class="button small" onClick={() => roster.loadMore()}>
            Show more
          </button>
        )}
        {isAdmin && (
          <Form submit="Add" inline action={(field) => client.addMembers(id, splitUsers(field("users")))}>
            <Field label="Add members" name="users" placeholder="dave, erin" required />
          </Form>
        )}
      </section>
      {isAdmin && <Settings {...props} />}
      <section>
        <div>
          {group.role === Role.OWNER ? (
            <ConfirmButton
              label="Dissolve group"
              warning="Nobody can write here again. Its messages stay readable."
              action={() => client.dissolveGroup(id)}
            />
          ) : (
            <ConfirmButton
              label="Leave group"
              warning="Only an admin can bring you back."
              action={() => client.removeMembers(id, [chat.me])}
            />
          )}
        </div>
      </section>
    </>
  );
}

function Settings({ chat, group, roster }: Props) {
  const update = chat.client.updateGroup.bind(chat.client, roster.conversation);
  return (
    <section>
      <Form
        submit="Rename"
        inline
        keep
        action={(field) => update({ profile: { ...group.profile, name: field("name") } })}
      >
        <Field label="Group name" name="name" defaultValue={group.profile?.name} required />
      </Form>
      <Toggle
        label="Only admins can write"
        on={group.silenced}
        set={(silenced) => chat.attempt(update({ silenced }))}
      />
      <Toggle label="Allow join requests" on={group.joinable} set={(joinable) => chat.attempt(update({ joinable }))} />
    </section>
  );
}

function JoinRequests({ chat, roster: { requests, conversation } }: Props) {
  return (
    <section>
      <h3>Asking to join</h3>
      {requests.map(({ user }) => (
        <Person key={user} chat={chat} user={user}>
          <button class="button small" onClick={() => chat.attempt(chat.client.addMembers(conversation, [user]))}>
            Admit
          </button>
          <button class="button small" onClick={() => chat.attempt(chat.client.declineJoin(conversation, [user]))}>
            Decline
          </button>
        </Person>
      ))}
    </section>
  );
}

function MemberRow({ chat, group, roster, member: { user, role, silenced } }: Props & { member: Member }) {
  const { client } = chat;
  const id = roster.conversation;
  const name = chat.people.name(user);
  const mayManage = group.role >= Role.ADMIN && group.role > role;
  const person = (
    <Person chat={chat} user={user}>
      {silenced && <span class="tag">Muted</span>}
      {role >= Role.ADMIN && <span class="tag">{role === Role.OWNER ? "Owner" : "Admin"}</span>}
      {mayManage && <Icon name="down" />}
    </Person>
  );
  if (!mayManage) return person;

  const otherRole = role === Role.ADMIN ? Role.MEMBER : Role.ADMIN;
  return (
    <details name="member">
      <summary aria-label={`Manage ${name}`}>{person}</summary>
      <div class="row wrap">
        <button class="button small" onClick={() => chat.attempt(client.silenceMember(id, user, !silenced))}>
          {silenced ? "Unmute" : "Mute"}
        </button>
        {group.role === Role.OWNER && (
          <>
            <button class="button small" onClick={() => chat.attempt(client.setRole(id, user, otherRole))}>
              {otherRole === Role.ADMIN ? "Make admin" : "Make member"}
            </button>
            <ConfirmButton
              label="Make owner"
              warning={`${name} gets the group, and you become an admin.`}
              action={() => client.setRole(id, user, Role.OWNER)}
            />
          </>
        )}
        <ConfirmButton
          label="Remove"
          warning={`${name} will see nothing that is written from now on.`}
          action={() => client.removeMembers(id, [user])}
        />
      </div>
    </details>
  );
}
