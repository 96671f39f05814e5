import { CloseReason } from "@longline/client";
import { useState } from "preact/hooks";
import { Dialog } from "../../shared/dialog.js";
import { Field, Form } from "../../shared/form.js";
import { explain } from "../../shared/format.js";
import { replaceToken } from "../login.js";
import type { Chat } from "../model/chat.js";

const REASONS: Partial<Record<CloseReason, string>> = {
  [CloseReason.REPLACED]: "This chat is open in another tab.",
  [CloseReason.KICKED]: "An operator has disconnected you.",
  [CloseReason.TOKEN_EXPIRED]: "Your token has expired.",
  [CloseReason.TOKEN_REVOKED]: "Your token has been revoked.",
  [CloseReason.TOO_MANY_DEVICES]: "You are signed in on too many devices. Close one to go on here.",
  [CloseReason.BANNED]: "The server has banned your network.",
};

export function ConnectionBanner({ chat: { outage, client } }: { chat: Chat }) {
  const [askingForToken, setAskingForToken] = useState(false);
  if (!outage) return <div role="status" />;

  const { close, recovery } = outage;
  const offline = "You are offline. Messages will be sent when the connection is back.";
  const useToken = (field: (name: string) => string) => {
    replaceToken(client, field("token"));
    setAskingForToken(false);
  };
  return (
    <div class="banner" role="status">
      {REASONS[close.reason] ?? (recovery === "reconnect" ? offline : explain(close.message))}
      {recovery === "new-token" ? (
        <button class="button small" onClick={() => setAskingForToken(true)}>
          Enter a new token
        </button>
      ) : (
        <button class="button small" onClick={() => client.connect()}>
          Reconnect
        </button>
      )}
      {askingForToken && (
        <Dialog title="New token" onClose={() => setAskingForToken(false)}>
          <Form submit="Go on" action={useToken}>
            <Field label="Token" name="token" type="password" required />
          </Form>
        </Dialog>
      )}
    </div>
  );
}
