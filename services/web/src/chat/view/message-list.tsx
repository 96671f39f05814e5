import { Fragment } from "preact";
import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { formatDay, isSameDay } from "../../shared/format.js";
import { IconButton } from "../../shared/icon.js";
import { describe } from "../model/describe.js";
import type { Intent } from "./composer.js";
import { MessageRow } from "./message-row.js";
import { PendingRow, StreamRow } from "./passing-rows.js";
import type { Scope } from "./scope.js";
import { useScrollWindow } from "./use-scroll-window.js";

interface Props extends Scope {
  sends: number;
  onIntent: (intent: Intent) => void;
}

/** Messages of one sender that are closer than this are drawn as a run. */
const RUN_MS = 5 * 60_000;

export function MessageList({ sends, onIntent, ...scope }: Props) {
  const { chat, conversation, timeline } = scope;
  const id = conversation.conversation;
  const { ref, start, shown, reachesEnd, following, onScroll, toEnd, jumpTo } = useScrollWindow(timeline);
  /** The row that is hovered or focused. Only it has its buttons in the page. */
  const [active, setActive] = useState<bigint>();

  useLayoutEffect(toEnd, [sends]);
  useEffect(() => {
    if (following && !document.hidden && ref.current?.clientHeight) chat.conversations.markRead(id, timeline.lastSeq);
  });

  const pending = chat.outgoing.in(id).filter(({ clientMsgId }) => !timeline.has(clientMsgId));
  return (
    <div class="messages-frame">
      <div
        class="messages"
        ref={ref}
        role="log"
        aria-label="Messages"
        aria-live={following ? "polite" : "off"}
        tabIndex={0}
        onScroll={onScroll}
        onKeyDown={moveFocus}
      >
        <div class="note start">
          {timeline.failed ? (
            <button class="button small" onClick={() => timeline.retry()}>
              Could not load messages. Try again
            </button>
          ) : timeline.hasOlder || start > 0 ? (
            chat.outage ? (
              "Earlier messages will load when you are back online"
            ) : (
              "Loading…"
            )
          ) : (
            "This is the start of the conversation"
          )}
        </div>
        {shown.map((event, index) => {
          const previous = timeline.rows[start + index - 1];
          const newDay = !previous || !isSameDay(previous.at, event.at);
          const continues =
            !newDay &&
            previous.sender === event.sender &&
            previous.content?.kind?.$case === "message" &&
            event.at - previous.at < RUN_MS;
          const body = timeline.body(event);
          return (
            <Fragment key={event.id}>
              {newDay && <p class="note day">{formatDay(event.at)}</p>}
              {body ? (
                <MessageRow
                  {...{ ...scope, event, body, continues, onIntent }}
                  active={active === event.seq}
                  onActivate={() => setActive(event.seq)}
                  onJump={jumpTo}
                />
              ) : (
                <p class="note" data-seq={String(event.seq)} tabIndex={-1}>
                  {describe(event, (user) => chat.people.name(user))}
                </p>
              )}
            </Fragment>
          );
        })}
        {reachesEnd &&
          chat.activity.streams(id).map((doing) => <StreamRow key={doing.stream} {...scope} doing={doing} />)}
        {reachesEnd && pending.map((each) => <PendingRow key={each.clientMsgId} {...scope} pending={each} />)}
      </div>
      {!following && (
        <IconButton
          icon="down"
          label="Jump to the newest"
          class="icon-button to-end"
          data-dot={chat.conversations.unread(conversation) > 0}
          onClick={toEnd}
        />
      )}
    </div>
  );
}

/** The arrow keys walk the messages, so that Tab has one stop for the list and then the focused message's buttons. */
function moveFocus(event: KeyboardEvent): void {
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!step || event.altKey) return;
  event.preventDefault();
  const rows = [...(event.currentTarget as HTMLElement).querySelectorAll<HTMLElement>("[data-seq]")];
  const index = rows.findIndex((row) => row.contains(document.activeElement));
  rows[index < 0 ? rows.length - 1 : index + step]?.focus();
}
