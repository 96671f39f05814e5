import { useEffect, useLayoutEffect, useReducer, useState } from "preact/hooks";
import type { Chat } from "../model/chat.js";
import { targetOf } from "../model/conversations.js";
import { ConnectionBanner } from "./connection-banner.js";
import { Details } from "./details.js";
import { DIALOGS, type DialogName } from "./dialogs.js";
import { Sidebar } from "./sidebar.js";
import { Thread } from "./thread.js";

export function App({ chat }: { chat: Chat }) {
  const [, redraw] = useReducer((count: number, step: number) => count + step, 0);
  const [dialog, setDialog] = useState<DialogName>();
  /** The conversation whose details are shown. */
  const [detailsOf, setDetailsOf] = useState<string>();
  const { open, conversations, people } = chat;
  const list = conversations.sorted;

  useLayoutEffect(() => {
    chat.onChange = () => redraw(1);
    const onKey = (event: KeyboardEvent) => {
      const step = event.altKey && { ArrowUp: -1, ArrowDown: 1 }[event.key];
      const isNewChat = (event.ctrlKey || event.metaKey) && event.key === "k";
      if (step) showNeighbour(chat, step);
      if (isNewChat) setDialog("chat");
      if (step || isNewChat) event.preventDefault();
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, [chat]);

  useEffect(() => {
    const unread = list.reduce((sum, each) => sum + (each.marks?.muted ? 0 : conversations.unread(each)), 0);
    document.title = `${unread ? `(${unread}) ` : ""}${people.name(chat.me)} · Longline`;
    const peers = [open, ...list].flatMap((each) => each?.direct?.peer ?? []);
    const others = [...(chat.roster?.members ?? []), ...people.contacts].map(({ user }) => user);
    people.watch([...peers, ...others].filter((user) => user !== chat.me));
  });

  const OpenDialog = dialog && DIALOGS[dialog];
  const showsDetails = open && open.conversation === detailsOf;
  return (
    <div class="app">
      <ConnectionBanner chat={chat} />
      <div class="panes" data-front={showsDetails ? "details" : open ? "thread" : "list"}>
        <Sidebar chat={chat} list={list} onDialog={setDialog} />
        {open ? (
          <Thread
            key={open.conversation}
            chat={chat}
            conversation={open}
            onDetails={() => setDetailsOf(showsDetails ? undefined : open.conversation)}
          />
        ) : (
          <main class="thread welcome">
            <img src="icon.svg" alt="" width={56} height={56} />
            <h2>Pick a conversation, or start one</h2>
            <p class="muted">Each tab signs in by itself, so you can open another and be someone else.</p>
            <button class="button primary" onClick={() => setDialog("chat")}>
              Start a chat
            </button>
          </main>
        )}
        {showsDetails && <Details chat={chat} conversation={open} onClose={() => setDetailsOf(undefined)} />}
      </div>
      {OpenDialog && <OpenDialog chat={chat} onClose={() => setDialog(undefined)} />}
      <div role="alert">{chat.notice && <p class="toast">{chat.notice}</p>}</div>
    </div>
  );
}

function showNeighbour(chat: Chat, step: number): void {
  const list = chat.conversations.sorted;
  const neighbour = list[list.findIndex((each) => each.conversation === chat.open?.conversation) + step];
  if (neighbour) chat.show(targetOf(neighbour));
}
