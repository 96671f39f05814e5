import type { Event } from "@longline/client";
import { useState } from "preact/hooks";
import { formatTime } from "../../shared/format.js";
import { Icon, IconButton } from "../../shared/icon.js";
import { isAdmin, targetOf, whyReadOnly } from "../model/conversations.js";
import { summarize } from "../model/describe.js";
import type { Body } from "../model/timeline.js";
import { AttachmentView } from "./attachment.js";
import { Bubble, Text } from "./bubble.js";
import type { Intent } from "./composer.js";
import type { Scope } from "./scope.js";

interface Props extends Scope {
  event: Event;
  body: Body;
  continues: boolean;
  active: boolean;
  onActivate: () => void;
  onIntent: (intent: Intent) => void;
  onJump: (seq: bigint) => void;
}

const EMOJI = ["👍", "❤️", "😂", "🎉", "👀", "🙏"];
const PROGRESS = { sent: "Sent", delivered: "Delivered", read: "Read" };

export function MessageRow(props: Props) {
  const { chat, conversation, event, body, continues, active, onActivate } = props;
  const mine = event.sender === chat.me;
  const progress = mine && !body.recalled && chat.conversations.progress(event.conversation, event.seq);
  const mentionsMe = !mine && (body.mentionAll || body.mentions.includes(chat.me));
  const meta = (
    <span class="meta" data-progress={progress || undefined}>
      {body.edited && <span>edited</span>}
      <time>{formatTime(event.at)}</time>
      {progress && <Icon name={progress === "sent" ? "check" : "checks"} label={PROGRESS[progress]} />}
    </span>
  );
  return (
    <Bubble
      {...{ chat, conversation, continues }}
      sender={event.sender}
      row={{
        "data-seq": String(event.seq),
        "data-mention": mentionsMe,
        tabIndex: -1,
        onPointerEnter: onActivate,
        onFocusIn: onActivate,
      }}
    >
      {body.replyTo > 0n && !body.recalled && <Quote {...props} />}
      {body.attachments.map((attachment) => (
        <AttachmentView key={attachment.id} chat={chat} attachment={attachment} />
      ))}
      {body.text ? <Text text={body.text} /> : body.attachments.length === 0 && <i class="muted">{summarize(body)}</i>}
      {body.reactions.length === 0 ? (
        meta
      ) : (
        <div class="reactions">
          {body.reactions.map(({ emoji, count, mine }) => (
            <button
              key={emoji}
              aria-pressed={mine}
              tabIndex={active ? 0 : -1}
              onClick={() => toggleReaction(props, emoji)}
            >
              {emoji} {count}
            </button>
          ))}
          {meta}
        </div>
      )}
      {active && !body.recalled && !whyReadOnly(conversation) && <Actions {...props} />}
    </Bubble>
  );
}

function toggleReaction({ chat, conversation, event, body }: Props, emoji: string): void {
  const remove = body.reactions.some((tally) => tally.emoji === emoji && tally.mine);
  chat.attempt(chat.client.react(targetOf(conversation), event.seq, emoji, { remove }));
}

function Quote({ chat, timeline, body, active, onJump }: Props) {
  const quoted = timeline.quoted(body.replyTo);
  const quotedBody = quoted && timeline.body(quoted);
  return (
    <button class="quote" tabIndex={active ? 0 : -1} onClick={() => onJump(body.replyTo)}>
      <bdi class="clip sender">{quoted ? chat.people.name(quoted.sender) : "Reply"}</bdi>
      <span class="clip">{quotedBody ? summarize(quotedBody) : "An earlier message"}</span>
    </button>
  );
}

function Actions(props: Props) {
  const { chat, conversation, event, body, onIntent } = props;
  const [picking, setPicking] = useState(false);
  const mine = event.sender === chat.me;
  const pick = (emoji: string) => {
    setPicking(false);
    toggleReaction(props, emoji);
  };
  const recall = () => chat.attempt(chat.client.recall(targetOf(conversation), event.seq));
  return (
    <div class="actions">
      <IconButton icon="react" label="React" aria-pressed={picking} onClick={() => setPicking(!picking)} />
      {picking ? (
        EMOJI.map((emoji) => (
          <button key={emoji} class="icon-button" onClick={() => pick(emoji)}>
            {emoji}
          </button>
        ))
      ) : (
        <>
          <IconButton icon="reply" label="Reply" onClick={() => onIntent({ to: "reply", event })} />
          {mine && body.text && <IconButton icon="edit" label="Edit" onClick={() => onIntent({ to: "edit", event })} />}
          {(mine || isAdmin(conversation)) && <IconButton icon="recall" label="Recall" onClick={recall} />}
        </>
      )}
    </div>
  );
}
