import { ConfirmButton } from "../shared/dialog.js";
import { Field, Form } from "../shared/form.js";
import { formatDateTime } from "../shared/format.js";
import type { Api } from "./api.js";
import { Table, usePages } from "./table.js";

const SECONDS = { "An hour": 3600, "A day": 86_400, "A week": 604_800, "Until lifted": 0 };

export function Bans({ api }: { api: Api }) {
  const { items, reload, footer } = usePages((cursor) => api.bans(cursor));
  const ban = (field: (name: string) => string) =>
    api.ban(field("network"), field("reason"), Number(field("seconds")) || undefined).then(reload);
  return (
    <>
      <section class="card">
        <Form submit="Ban" inline action={ban}>
          <Field label="Address or network" name="network" placeholder="203.0.113.0/24" required />
          <Field label="Reason" name="reason" />
          <label class="field">
            <span>For</span>
            <select name="seconds">
              {Object.entries(SECONDS).map(([label, seconds]) => (
                <option key={label} value={seconds}>
                  {label}
                </option>
              ))}
            </select>
          </label>
        </Form>
      </section>
      <section class="card stack" aria-label="Banned networks">
        <h2>Banned networks</h2>
        <Table
          rows={items}
          keyOf={({ network }) => network}
          empty="No network is banned."
          columns={{
            Network: ({ network }) => <code>{network}</code>,
            Reason: ({ reason }) => reason || "–",
            Until: ({ expires_at }) => (expires_at ? formatDateTime(expires_at) : "No end"),
          }}
          actions={({ network }) => (
            <ConfirmButton
              label="Lift"
              warning={`${network} can connect again.`}
              action={() => api.liftBan(network).then(reload)}
            />
          )}
        />
        {footer}
      </section>
    </>
  );
}
