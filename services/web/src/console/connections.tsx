import { ConfirmButton } from "../shared/dialog.js";
import { Problem } from "../shared/form.js";
import { formatDateTime } from "../shared/format.js";
import type { Api, Gateway, Principal } from "./api.js";
import { Table } from "./table.js";
import { usePoll } from "./use-poll.js";

export interface PageProps {
  api: Api;
  gateways: Gateway[];
}

/** The connections of one user or device, and the means to end them. */
export function Connections({ api, gateways, who }: PageProps & { who: Principal }) {
  const { value, problem, reload } = usePoll(() => api.connections(who), 2000, []);
  const { id } = who;
  const userButtons = (device?: string) => {
    const [suffix, whom] = device === undefined ? [" all", `${id} on every device`] : ["", `${id} on ${device}`];
    return (
      <>
        <ConfirmButton
          label={`Kick${suffix}`}
          warning={`This disconnects ${whom}. They can log in again.`}
          action={() => api.kick(who, device).then(reload)}
        />
        <ConfirmButton
          label={`Revoke${suffix}`}
          warning={`This disconnects ${whom}, where tokens issued up to now stop working.`}
          action={() => api.revoke(id, device).then(reload)}
        />
      </>
    );
  };
  return (
    <section class="card stack" aria-label="Connections">
      <div class="row">
        <h2 class="grow clip">{id}</h2>
        {who.kind === "users" ? (
          userButtons()
        ) : (
          <>
            <ConfirmButton
              label="Kick"
              warning={`This disconnects ${id}. It can log in again.`}
              action={() => api.kick(who).then(reload)}
            />
            <DisableButton api={api} id={id} onDone={reload} />
          </>
        )}
      </div>
      <Problem text={problem} />
      {(value ?? !problem) && (
        <Table
          rows={value}
          keyOf={({ device }) => device}
          empty="Not connected."
          columns={{
            Device: ({ device }) => <code>{device || id}</code>,
            Gateway: ({ gateway }) => gateways.find((each) => each.id === gateway)?.name || gateway,
            Since: ({ since }) => formatDateTime(since),
          }}
          actions={who.kind === "users" ? ({ device }) => userButtons(device) : undefined}
        />
      )}
    </section>
  );
}

export function DisableButton({ api, id, onDone }: { api: Api; id: string; onDone: () => void }) {
  const warning = `This disconnects ${id}, and refuses its logins until it is enabled again.`;
  return <ConfirmButton label="Disable" warning={warning} action={() => api.setDisabled(id, true).then(onDone)} />;
}
