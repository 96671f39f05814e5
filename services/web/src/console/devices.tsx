import { useState } from "preact/hooks";
import { ConfirmButton } from "../shared/dialog.js";
import { Field, Form } from "../shared/form.js";
import { formatDateTime } from "../shared/format.js";
import { Connections, DisableButton, type PageProps } from "./connections.js";
import { Table, usePages } from "./table.js";

export function Devices(props: PageProps) {
  const { api } = props;
  const [chosen, choose] = useState("");
  const { items, reload, footer } = usePages((cursor) => api.devices(cursor));
  return (
    <>
      <section class="card">
        <Form submit="Look up" inline keep action={(field) => choose(field("id"))}>
          <Field label="Device id" name="id" required />
        </Form>
      </section>
      {chosen && <Connections key={chosen} {...props} who={{ kind: "devices", id: chosen }} />}
      <section class="card stack" aria-label="Registered devices">
        <h2>Registered devices</h2>
        <Table
          rows={items}
          keyOf={({ id }) => id}
          empty="No device is registered."
          columns={{
            Id: ({ id }) => <code>{id}</code>,
            State: ({ disabled }) => (
              <span class={disabled ? "tag warning" : "tag"}>{disabled ? "Disabled" : "Enabled"}</span>
            ),
            Registered: ({ created_at }) => formatDateTime(created_at),
          }}
          actions={({ id, disabled }) => (
            <>
              <button
                class="button small"
                onClick={() => {
                  choose(id);
                  scrollTo(0, 0);
                }}
              >
                Connections
              </button>
              {disabled ? (
                <ConfirmButton
                  label="Enable"
                  warning={`${id} can log in again.`}
                  action={() => api.setDisabled(id, false).then(reload)}
                />
              ) : (
                <DisableButton api={api} id={id} onDone={reload} />
              )}
            </>
          )}
        />
        {footer}
      </section>
    </>
  );
}
