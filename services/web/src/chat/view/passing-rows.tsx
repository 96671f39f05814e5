// Rows that are not in the log yet.

import { formatBytes } from "../../shared/format.js";
import { Icon, IconButton } from "../../shared/icon.js";
import type { Doing } from "../model/activity.js";
import { summarize } from "../model/describe.js";
import type { Pending } from "../model/outgoing.js";
import { Bubble, Text } from "./bubble.js";
import type { Scope } from "./scope.js";

export function StreamRow({ chat, conversation, doing }: Scope & { doing: Doing }) {
  return (
    <Bubble chat={chat} conversation={conversation} sender={doing.sender} row={{ "aria-busy": true }}>
      <Text text={doing.words.text} />
    </Bubble>
  );
}

export function PendingRow({ chat, conversation, pending }: Scope & { pending: Pending }) {
  const { upload, message, problem } = pending;
  const discard = () => chat.outgoing.discard(pending);
  return (
    <Bubble chat={chat} conversation={conversation} sender={chat.me} continues>
      {upload ? (
        <div class="file">
          <Icon name="file" />
          <span class="grow">
            <bdi class="clip">{upload.file.name}</bdi>
            <progress aria-label="Upload" value={upload.sent} max={upload.file.size} />
            <span class="muted">
              {formatBytes(upload.sent)} of {formatBytes(upload.file.size)}
            </span>
          </span>
          {!message.attachments && !problem && <IconButton icon="close" label="Cancel upload" onClick={discard} />}
        </div>
      ) : (
        <Text text={summarize(message)} />
      )}
      {problem ? (
        <div class="row wrap problem" role="alert">
          <span class="danger">Not sent. {problem}</span>
          <button class="button small" onClick={() => chat.outgoing.retry(pending)}>
            Retry
          </button>
          <button class="button small" onClick={discard}>
            Discard
          </button>
        </div>
      ) : (
        <span class="meta">
          <Icon name="clock" label="Sending" />
        </span>
      )}
    </Bubble>
  );
}
